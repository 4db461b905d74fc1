/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/sweep.h"

#include "rdm/lanes.h"
#include "rdm/peer_table.h"
#include "transport/shm/iface.h"

/* To visit a peer is to connect to it with no work, to find out whether it is there. */
enum {
	/* A peer that something waits for usually connects by itself. */
	SWEEPS_BEFORE_VISIT = 5,
	/* Nothing else would free a parked peer that is not in the AV, and has died. */
	SWEEPS_BEFORE_RARE_VISIT = 600,
	/* Each may cost another connection its QP, and all ranks of a host do the same. */
	VISITS_TO_PARKED = 8,
	DORMANT_PER_SWEEP = 4096,
};

struct sweep {
	struct keel_rdm *rdm;
	uint64_t now, interval;
	bool all_awaited;
	unsigned int visits_left;
};

static bool is_parked(const struct keel_peer_entry *entry)
{
	return entry->peer ? entry->peer->cm.parked : entry->saved.parked;
}

static bool is_self(const struct keel_rdm *rdm, const struct keel_peer_entry *entry)
{
	return keel_rdm_is(rdm, &entry->name, entry->context);
}

/* The peer may rely on a live session's sequence numbers. The AV keeps one that was given up. */
static bool can_be_freed(const struct keel_peer_entry *entry)
{
	const struct keel_source *source = &entry->origin->source;
	const struct keel_peer *peer = entry->peer;

	return (!entry->session.peer_id || entry->session.gone_cause) && !entry->is_in_av &&
	       !entry->dependents && !source->unexpected_bytes && !keel_source_is_awaited(source) &&
	       (!peer || (keel_peer_is_idle(peer) && !keel_remote_has_work(&peer->remote)));
}

/* For a peer that has no connection and no attempt. 0 if it needs no visit. */
static unsigned int sweeps_before_visit(const struct sweep *sweep,
					const struct keel_peer_entry *entry)
{
	if (entry->session.gone_cause)
		return 0;
	if (keel_source_is_awaited(&entry->source))
		return SWEEPS_BEFORE_VISIT;
	if (!is_parked(entry))
		return 0;
	if (sweep->all_awaited || (entry->peer && keel_remote_has_work(&entry->peer->remote)))
		return SWEEPS_BEFORE_VISIT;
	return entry->is_in_av ? 0 : SWEEPS_BEFORE_RARE_VISIT;
}

static bool is_due(const struct sweep *sweep, struct keel_peer_entry *entry)
{
	uint64_t delay = sweeps_before_visit(sweep, entry) * sweep->interval;

	if (!delay)
		entry->visit_due = 0;
	else if (!entry->visit_due || entry->visit_due > sweep->now + delay)
		entry->visit_due = sweep->now + delay;
	return delay && entry->visit_due <= sweep->now + sweep->interval / 2;
}

/* False if it has to wait for the next sweep. */
static bool visit(struct sweep *sweep, struct keel_peer_entry *entry)
{
	bool parked = is_parked(entry);
	struct keel_peer *peer;

	if (parked && !sweep->visits_left)
		return false;
	sweep->visits_left -= parked;
	entry->visit_due = 0;
	peer = keel_peer_wake(sweep->rdm, entry);
	if (!peer)
		return false;
	keel_cm_want_connection(peer);
	keel_parking_want(peer, parked && !entry->is_in_av);
	return true;
}

static void check_connection(struct sweep *sweep, struct keel_peer *peer)
{
	bool awaited = sweep->all_awaited || keel_source_is_awaited(peer->remote.source);

	keel_parking_retry(peer);
	/*
	 * Any local peer can clear the doorbell's bits, which must not hold the others up for ever.
	 */
	if (keel_peer_is_shm(peer))
		keel_shm_visit(&peer->remote.link.shm);
	else if (!peer->cm.fatal_cause)
		sweep->rdm->totals.probes +=
			keel_keepalive_check(&peer->keepalive, &peer->remote, awaited);
}

static void sweep_peer(struct sweep *sweep, struct keel_peer *peer)
{
	struct keel_peer_entry *entry = peer->entry;

	if (keel_peer_is_up(peer))
		check_connection(sweep, peer);
	else
		peer->keepalive.idle_since = 0;
	if (!keel_peer_is_idle(peer)) {
		entry->visit_due = 0;
	} else if (can_be_freed(entry)) {
		keel_peer_entry_free(sweep->rdm, entry);
	} else if (keel_cm_save(peer)) {
		keel_peer_free(peer);
	} else if (is_due(sweep, entry) && visit(sweep, entry)) {
		/* So that the others come first in the next sweeps. */
		keel_list_move(&sweep->rdm->peers.list, &peer->node);
	}
}

/* They take turns, so one sweep's time is bounded, and each gets its visit in the end. */
static void sweep_dormant(struct sweep *sweep)
{
	struct keel_peer_table *peers = &sweep->rdm->peers;

	for (size_t left = keel_min(peers->dormant_count, DORMANT_PER_SWEEP); left; left--) {
		struct keel_peer_entry *entry = keel_container_of(
			peers->dormant.next, struct keel_peer_entry, dormant_node);

		if (!is_self(sweep->rdm, entry) && can_be_freed(entry))
			keel_peer_entry_free(sweep->rdm, entry);
		else if (is_self(sweep->rdm, entry) || !is_due(sweep, entry))
			keel_list_move(&peers->dormant, &entry->dormant_node);
		else if (!visit(sweep, entry))
			break;
	}
}

void keel_sweep(struct keel_timer *timer)
{
	struct keel_rdm *rdm = keel_container_of(timer, struct keel_rdm, peers.sweep);
	struct sweep sweep = {
		.rdm = rdm,
		.now = keel_reactor_now(&rdm->ep.worker->reactor),
		.interval = keel_keepalive_interval(rdm->ep.domain),
		.visits_left = VISITS_TO_PARKED / 2,
	};
	struct keel_peer *peer, *next;

	keel_posted_hash_all(rdm->engine.queue);
	/* Most programs always have a receive for any source, so a subscription decides. */
	sweep.all_awaited = keel_recv_awaits_any(&rdm->engine) &&
			    keel_peer_event_is_wanted(rdm, FI_KEEL_PEER_FAILED);
	keel_list_for_each_safe(peer, next, &rdm->peers.list, node) {
		keel_lanes_sweep(peer);
		if (!keel_peer_is_self(peer) && !keel_ep_is_closing(&rdm->ep))
			sweep_peer(&sweep, peer);
		else if (!keel_peer_is_self(peer) && keel_peer_is_up(peer))
			check_connection(&sweep, peer);
	}
	sweep.visits_left += VISITS_TO_PARKED / 2;
	if (!keel_ep_is_closing(&rdm->ep))
		sweep_dormant(&sweep);
	keel_qp_budget_trim(&keel_rdm_admission(rdm)->budget);
	keel_engine_trim(&rdm->engine);
	keel_rc_close_idle_ifaces(&rdm->engine.links.rc);
	keel_rdm_run_tasks(rdm);
	keel_peer_table_schedule_sweep(rdm);
}

void keel_sweep_wake_parked(struct keel_rdm *rdm)
{
	struct keel_peer_entry *entry, *next;

	keel_list_for_each_safe(entry, next, &rdm->peers.dormant, dormant_node) {
		if (entry->saved.parked)
			keel_peer_wake(rdm, entry);
	}
}
