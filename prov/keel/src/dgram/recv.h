/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A datagram endpoint's receive queue, with the checksum totals and events. Each receive is
 * scattered: the GRH and any headers to a buffer of keel's, the payload to the caller's, and any
 * excess to a spill buffer. keel_dgram_recv() takes the domain's lock; other callers hold it.
 */
#ifndef KEEL_DGRAM_RECV_H
#define KEEL_DGRAM_RECV_H

#include "dgram/ep.h"

int keel_dgram_rx_open(struct keel_dgram *dgram);

/* The general form, for struct keel_ep_class. */
ssize_t keel_dgram_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);

/* Posts every receive again, after a restart of the QP. */
void keel_dgram_rx_resume(struct keel_dgram *dgram);
/* Fails every receive. The QP has been destroyed. */
void keel_dgram_rx_fail(struct keel_dgram *dgram, int cause);

#endif
