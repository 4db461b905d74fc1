/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/parking.h"

#include "rdm/peer.h"

/* A closing endpoint needs its connections for CLOSE, and a receive that on which it has asked. */
bool keel_parking_is_allowed(const struct keel_peer *peer)
{
	return !keel_ep_is_closing(&peer->rdm->ep) && !peer->cm.fatal_cause &&
	       !peer->remote.ops.receives;
}

static bool park(struct keel_peer *peer)
{
	return keel_parking_is_allowed(peer) && keel_link_park(&peer->remote.link);
}

/* It samples the link's counters, so the data path keeps no account. Keepalives are no use. */
static bool park_if_unused(struct keel_peer *peer)
{
	const struct keel_link *link = &peer->remote.link;
	uint64_t before = peer->parking.activity;

	peer->parking.activity =
		link->tx_seq + link->rx_seq + link->progress_count - link->keepalives;
	return peer->parking.activity == before && park(peer);
}

static bool park_for_budget(struct keel_qp_user *user)
{
	return park_if_unused(keel_container_of(user, struct keel_peer, parking.qp_user));
}

void keel_parking_init(struct keel_peer *peer)
{
	keel_qp_user_init(&peer->parking.qp_user, park_for_budget);
}

void keel_parking_want(struct keel_peer *peer, bool wanted)
{
	peer->parking.wanted = wanted;
	if (wanted)
		park(peer);
}

void keel_parking_retry(struct keel_peer *peer)
{
	if (peer->parking.wanted)
		park_if_unused(peer);
}
