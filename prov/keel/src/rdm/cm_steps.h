/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps from one state of a peer's connection to the next. rdm/cm.c decides which to take. */
#ifndef KEEL_RDM_CM_STEPS_H
#define KEEL_RDM_CM_STEPS_H

#include "rdm/peer.h"

/* CLOSED -> CONNECTING, on the adapter: by the peer's request if one waits, else by this side's. */
void keel_cm_make_attempt(struct keel_peer *peer);
/* The same in shared memory. False if the peer is not local. */
bool keel_cm_send_local_request(struct keel_peer *peer);
void keel_cm_accept_local_request(struct keel_peer *peer);
/* CONNECTING -> READY. */
void keel_cm_start_link(struct keel_peer *peer);
/* Any state -> DRAINING. */
void keel_cm_drain(struct keel_peer *peer, bool answered);

void keel_cm_reject_waiting_request(struct keel_cm *cm);

static inline struct keel_peer *keel_peer_of_link(struct keel_link *link)
{
	return keel_container_of(link, struct keel_peer, remote.link);
}

static inline void keel_cm_set_timer(struct keel_peer *peer, uint64_t delay)
{
	keel_timer_start(&peer->cm.timer, &peer->rdm->ep.worker->reactor, delay);
}

/* The two ways of being CONNECTING: this side has accepted the peer's request, or makes its own. */
static inline bool keel_cm_is_accepting(const struct keel_peer *peer)
{
	return keel_peer_state(peer) == KEEL_CHANNEL_CONNECTING &&
	       (keel_peer_is_shm(peer) ? peer->remote.link.shm.accepted
				       : peer->cm.cm_id && peer->cm.cm_id->accepted);
}

static inline bool keel_cm_is_requesting(const struct keel_peer *peer)
{
	return keel_peer_state(peer) == KEEL_CHANNEL_CONNECTING && !keel_cm_is_accepting(peer);
}

/* When requests cross, both sides must pick the same one. That side also probes the first path. */
static inline bool keel_cm_takes_precedence(const struct keel_peer *peer)
{
	int order = keel_name_compare(&peer->rdm->name, &peer->name);

	if (!order)
		order = peer->rdm->context - peer->context;
	return order ? order > 0 : !(peer->role & KEEL_ROLE_LOOPBACK);
}

#endif
