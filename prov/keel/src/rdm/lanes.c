/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/lanes.h"

#include <stdlib.h>

#include "rdm/lane.h"

/* With less, transfers go in small pieces, and buffers on another adapter would take too much. */
#define LEAST_ALLOWANCE (8 * KEEL_MIB)

enum {
	/* So many transfers at once fill a rail through their primary channels too. */
	PEERS_ON_ONE_LANE = 64,
	ATTEMPTS_AT_ONCE = 16,
};

struct keel_lanes {
	struct keel_lane *lane[2 * KEEL_MAX_LANES]; /* this side's own, and then the peer's */
	struct keel_path rail[KEEL_MAX_RAILS];
	size_t rails; /* 0 until they are listed */
	/* What they were listed for. */
	uint32_t connections_ended;
	size_t spare_names;
};

/* The first lane from `*index` on, or NULL. It moves the index past that. */
static struct keel_lane *next_lane(const struct keel_peer *peer, size_t *index)
{
	struct keel_lane *lane = NULL;

	while (peer->lanes && !lane && *index < KEEL_ARRAY_SIZE(peer->lanes->lane))
		lane = peer->lanes->lane[(*index)++];
	return lane;
}

static bool may_have_lanes(const struct keel_peer *peer)
{
	const struct keel_worker *worker = peer->rdm->ep.worker;

	return worker->reg_ctx.allowance >= LEAST_ALLOWANCE && !peer->remote.is_self &&
	       !keel_link_is_shm(&peer->remote.link) &&
	       !keel_nic_has_quirk(&worker->nic, KEEL_QUIRK_CONNECT_BLOCKS) &&
	       !keel_ep_is_closing(&peer->rdm->ep);
}

static bool can_spare_qp(const struct keel_peer *peer)
{
	return keel_qp_budget_is_ample(&keel_rdm_admission(peer->rdm)->budget);
}

static struct keel_lanes *lanes_of(struct keel_peer *peer)
{
	if (!peer->lanes)
		peer->lanes = calloc(1, sizeof(*peer->lanes));
	return peer->lanes;
}

static struct keel_lane **slot_of(struct keel_lanes *lanes, size_t number, bool is_own)
{
	return &lanes->lane[number - 1 + (is_own ? 0 : KEEL_MAX_LANES)];
}

/* NULL without memory. */
static struct keel_lane *get_lane(struct keel_peer *peer, size_t number, bool is_own)
{
	struct keel_lane **slot = lanes_of(peer) ? slot_of(peer->lanes, number, is_own) : NULL;

	if (slot && !*slot)
		*slot = keel_lane_create(peer, number, is_own);
	return slot ? *slot : NULL;
}

static void list_rails(struct keel_lanes *lanes, const struct keel_peer *peer)
{
	if (lanes->rails && lanes->connections_ended == peer->remote.connections_ended &&
	    lanes->spare_names == peer->spare_names.count)
		return;
	lanes->rails = keel_path_list_striped(peer, lanes->rail);
	lanes->connections_ended = peer->remote.connections_ended;
	lanes->spare_names = peer->spare_names.count;
}

/* Only a second rail is worth a QP for any number of peers. */
static bool may_connect(const struct keel_peer *peer)
{
	const struct keel_rdm *rdm = peer->rdm;

	return rdm->lanes.connecting < ATTEMPTS_AT_ONCE && can_spare_qp(peer) &&
	       (peer->lanes->rails > 1 ||
		rdm->lanes.open < PEERS_ON_ONE_LANE * rdm->ep.domain->settings.qps_per_rail);
}

size_t keel_lanes_get(struct keel_remote *remote, size_t fewest,
		      struct keel_remote *found[KEEL_MAX_LANES])
{
	struct keel_peer *peer = keel_container_of(remote, struct keel_peer, remote);
	struct keel_lanes *lanes =
		keel_peer_is_up(peer) && may_have_lanes(peer) ? lanes_of(peer) : NULL;
	size_t planned, count = 0;

	if (!lanes)
		return 0;
	list_rails(lanes, peer);
	planned = keel_min(lanes->rails * peer->rdm->ep.domain->settings.qps_per_rail,
			   KEEL_MAX_LANES);
	for (size_t i = 0; i < planned && planned >= fewest; i++) {
		struct keel_lane *lane = get_lane(peer, i + 1, true);

		if (lane && keel_lane_use(lane, &lanes->rail[i % lanes->rails], may_connect(peer)))
			found[count++] = &lane->remote;
	}
	return count;
}

/* Writes have to be settled, whatever this side is short of. */
static bool may_accept(struct keel_peer *peer, const struct keel_hello *hello)
{
	const struct keel_lane *lane =
		peer->lanes ? *slot_of(peer->lanes, hello->lane, false) : NULL;

	return keel_lane_hello_is_current(peer, hello) &&
	       ((lane && keel_lane_is_resumed_by(lane, hello)) ||
		(may_have_lanes(peer) && can_spare_qp(peer)));
}

void keel_lanes_handle_request(struct keel_peer *peer, struct keel_cm_id *request,
			       const struct keel_hello *hello, struct keel_path path)
{
	struct keel_lane *lane =
		may_accept(peer, hello) ? get_lane(peer, hello->lane, false) : NULL;

	if (lane)
		keel_lane_handle_request(lane, request, hello, path);
	else
		keel_cm_reject(request, KEEL_REJECT_BUSY);
}

void keel_lanes_leave(struct keel_peer *peer, const struct keel_rdm_listener *listener, int cause)
{
	struct keel_lane *lane;

	for (size_t i = 0; (lane = next_lane(peer, &i));) {
		if (lane->cm_id && lane->path.listener == listener)
			keel_lane_disconnect(lane, cause);
	}
}

void keel_lanes_sweep(struct keel_peer *peer)
{
	struct keel_lane *lane;

	for (size_t i = 0; (lane = next_lane(peer, &i));)
		keel_lane_sweep(lane);
}

void keel_lanes_destroy(struct keel_peer *peer)
{
	struct keel_lane *lane;

	for (size_t i = 0; (lane = next_lane(peer, &i));)
		keel_lane_destroy(lane);
}

void keel_lanes_free(struct keel_peer *peer)
{
	struct keel_lane *lane;

	for (size_t i = 0; (lane = next_lane(peer, &i));)
		free(lane);
	free(peer->lanes);
}
