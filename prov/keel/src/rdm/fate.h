/* SPDX-License-Identifier: BSD-2-Clause */
/* How a session with a peer ends, and what ends with it. The peer has no work on a QP. */
#ifndef KEEL_RDM_FATE_H
#define KEEL_RDM_FATE_H

#include "rdm/peer.h"

/* A name for this side of a new session. */
uint64_t keel_fate_draw_session(struct keel_rdm *rdm);

/* This side gives the peer up, or has had its goodbye. */
void keel_fate_give_up(struct keel_peer *peer, int cause);
/* Ends what is left of the last session, if the hello begins another. */
void keel_fate_follow_hello(struct keel_peer *peer, const struct keel_hello *hello);

#endif
