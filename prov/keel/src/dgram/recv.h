/* SPDX-License-Identifier: BSD-2-Clause */
/* Datagram receives, of an endpoint or a shared context. Callers hold the worker's lock. */
#ifndef KEEL_DGRAM_RECV_H
#define KEEL_DGRAM_RECV_H

#include "dgram/ep.h"

/* The caller has set `ep`, the depth and the sizes. Close it even if this fails. */
int keel_dgram_rx_open(struct keel_dgram_rx *rx);
void keel_dgram_rx_close(struct keel_dgram_rx *rx);

/* After an endpoint's QP has restarted: posts every receive again. */
void keel_dgram_rx_resume(struct keel_dgram_rx *rx);
/* Fails every receive, and reports that to `ep`. The adapter must have none. */
void keel_dgram_rx_fail(struct keel_dgram_rx *rx, struct keel_ep *ep, int cause);

/* A whole call, which takes the lock. */
ssize_t keel_dgram_rx_post(struct keel_dgram_rx *rx, const struct fi_msg_tagged *msg,
			   uint64_t flags);

#endif
