/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeping a peer connected: connecting on demand, crossing requests, replacing a failed QP,
 * changing paths, and giving up. docs/protocol.md has the state machine.
 */
#ifndef KEEL_RDM_CONNECT_H
#define KEEL_RDM_CONNECT_H

#include "rdm/peer.h"

void keel_connect_init(struct keel_peer *peer);

/* Connects although there may be no work, to find out whether the peer is there. */
void keel_connect_seek(struct keel_peer *peer);
/* The request is answered, now or later, or rejected. */
void keel_connect_take_request(struct keel_peer *peer, struct keel_cm_id *request,
			       const struct keel_hello *hello, struct keel_path path);
void keel_connect_reject(struct keel_cm_id *request, enum keel_rejection rejection);
/* A scout has found the peer at the end of this path. */
void keel_connect_take_path(struct keel_peer *peer, const struct keel_path *path);

/* Gives up the present connection or attempt, for another. It ends no work. */
void keel_connect_drop(struct keel_peer *peer, int cause);
/* Ends the session, and fails all work for the peer, as soon as its QP is gone. */
void keel_connect_give_up(struct keel_peer *peer, int cause);

/* For a closing endpoint, again and again: says goodbye in due course. True when all is said. */
bool keel_connect_take_leave(struct keel_peer *peer);
/* Then: drops the connection and all work, at once. */
void keel_connect_abandon(struct keel_peer *peer);

#endif
