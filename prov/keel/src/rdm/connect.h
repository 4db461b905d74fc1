/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeping a peer connected for as long as there is work for it: connecting on demand, crossing
 * requests, replacing a failed QP, and giving up. docs/protocol.md has the state machine.
 */
#ifndef KEEL_RDM_CONNECT_H
#define KEEL_RDM_CONNECT_H

#include "rdm/peer.h"

void keel_connect_init(struct keel_peer *peer);
int keel_connect_listen(struct keel_rdm *rdm, int backlog);

/* Ends the session, and fails all work for the peer, as soon as its QP is gone. */
void keel_connect_give_up(struct keel_peer *peer, int cause);

/* For a closing endpoint, again and again: says goodbye in due course. True when all is said. */
bool keel_connect_take_leave(struct keel_peer *peer);
/* Then: drops the connection and all work, at once. */
void keel_connect_abandon(struct keel_peer *peer);

#endif
