/* SPDX-License-Identifier: BSD-2-Clause */
/* The lanes of one peer: which there are to be, and whether the endpoint can afford them. */
#ifndef KEEL_RDM_LANES_H
#define KEEL_RDM_LANES_H

#include "rdm/peer.h"

keel_get_lanes_fn keel_lanes_get;

/* For a hello that names a lane. The request is accepted, now or later, or rejected. */
void keel_lanes_handle_request(struct keel_peer *peer, struct keel_cm_id *request,
			       const struct keel_hello *hello, struct keel_path path);
/* Ends the connections of those that are on this listener's rail. */
void keel_lanes_leave(struct keel_peer *peer, const struct keel_rdm_listener *listener, int cause);
void keel_lanes_sweep(struct keel_peer *peer);

/* After keel_cm_destroy(). The first polls, and a completion may name any lane until the second. */
void keel_lanes_destroy(struct keel_peer *peer);
void keel_lanes_free(struct keel_peer *peer);

#endif
