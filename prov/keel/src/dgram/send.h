/* SPDX-License-Identifier: BSD-2-Clause */
/* A datagram endpoint's send queue. keel_dgram_send() takes the worker's lock; others hold it. */
#ifndef KEEL_DGRAM_SEND_H
#define KEEL_DGRAM_SEND_H

#include "core/ep.h"
#include "core/linger.h"
#include "dgram/peer.h"

/* Also initialises the peers. Call keel_dgram_peers_destroy() even if this fails. */
int keel_dgram_tx_init(struct keel_dgram *dgram);
int keel_dgram_tx_open(struct keel_dgram *dgram);

/* The general form, for struct keel_ep_class. */
ssize_t keel_dgram_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);

/* Posts the ready sends, after a restart of the QP. */
void keel_dgram_tx_resume(struct keel_dgram *dgram);
/* Fails the ready and posted sends. The QP has been destroyed. */
void keel_dgram_tx_fail(struct keel_dgram *dgram, int cause);

keel_linger_fn keel_dgram_has_sends;

#endif
