/* SPDX-License-Identifier: BSD-2-Clause */
/* A datagram endpoint's send queue. */
#ifndef KEEL_DGRAM_SEND_H
#define KEEL_DGRAM_SEND_H

#include "core/linger.h"
#include "dgram/ep.h"

int keel_dgram_tx_open(struct keel_dgram *dgram);

/* The general form, for struct keel_ep_class. */
ssize_t keel_dgram_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);

/* The task `doorbell`: posts what is ready, or leaves it with a peer that has no route yet. */
void keel_dgram_tx_post(struct keel_task *doorbell);
/* Ends every send on a list. */
void keel_dgram_tx_fail(struct keel_dgram *dgram, struct keel_list *sends, int cause);
keel_linger_fn keel_dgram_has_sends;

#endif
