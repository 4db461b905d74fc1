/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/patrol.h"

#include "nic/cause.h"
#include "nic/tuning.h"
#include "rdm/connect.h"
#include "util/clock.h"

#define SHORTEST_INTERVAL (10 * KEEL_MILLISECOND)

/* A peer that a receive waits for usually connects by itself. */
enum {
	INTERVALS_BEFORE_FIRST_CONTACT = 5
};

static uint64_t interval(const struct keel_rdm *rdm)
{
	return keel_max(keel_min(rdm->ep.domain->settings.peer_timeout / 4, KEEL_SECOND),
			SHORTEST_INTERVAL);
}

/* How long nothing has been sent, received or completed, as far as the looks can tell. */
static uint64_t take_pulse(struct keel_peer *peer, uint64_t now)
{
	const struct keel_link *link = &peer->link;
	uint64_t activity = link->sent + link->received + link->headway;

	if (activity != peer->pulse.activity || !peer->pulse.unchanged_since)
		peer->pulse = (struct keel_pulse){ activity, now };
	return now - peer->pulse.unchanged_since;
}

static void check_connected(struct keel_peer *peer, bool awaited, uint64_t now)
{
	struct keel_link *link = &peer->link;

	if (!take_pulse(peer, now) || peer->fatal_cause)
		return;
	if (link->probing) {
		/* On iWARP the adapter leaves it to TCP, which takes many minutes. */
		if (link->qp.nic->caps.iwarp &&
		    now - peer->pulse.unchanged_since > keel_tuning_retry_time(link->qp.nic))
			keel_connect_drop(peer, IBV_WC_RETRY_EXC_ERR);
	} else if ((awaited || keel_session_awaits_peer(link)) && keel_link_probe(link)) {
		peer->rdm->totals.probes++;
		peer->pulse.unchanged_since = now;
	}
}

/* The peer may rely on a live session's counts. One that was given up is kept only in the AV. */
static bool can_be_forgotten(const struct keel_peer *peer)
{
	const struct keel_link *link = &peer->link;

	return (!peer->its_session || peer->gone_cause) && link->addr == FI_ADDR_NOTAVAIL &&
	       !link->kept_bytes && !keel_peer_is_self(peer) && !keel_session_has_work(link);
}

static void check_idle(struct keel_peer *peer, uint64_t now)
{
	if (peer->link.awaited) {
		if (!peer->gone_cause &&
		    take_pulse(peer, now) >= INTERVALS_BEFORE_FIRST_CONTACT * interval(peer->rdm))
			keel_connect_seek(peer);
	} else if (can_be_forgotten(peer)) {
		keel_connect_abandon(peer);
		keel_peer_destroy(peer);
	} else {
		peer->pulse.unchanged_since = 0;
	}
}

static void patrol(struct keel_timer *timer)
{
	struct keel_rdm *rdm = keel_container_of(timer, struct keel_rdm, patrol);
	/* Most programs always have such a receive, so only a subscriber makes it count. */
	bool all_awaited = keel_directed_mark_awaited(&rdm->engine) &&
			   keel_news_is_wanted(rdm, FI_KEEL_PEER_FAILED);
	struct keel_peer *peer, *next;
	uint64_t now = keel_now();

	keel_list_for_each_safe(peer, next, &rdm->peers, node) {
		bool awaited = peer->link.awaited || all_awaited;

		if (peer->state == KEEL_PEER_UP && !keel_peer_is_self(peer))
			check_connected(peer, awaited, now);
		else if (peer->state != KEEL_PEER_IDLE)
			peer->pulse.unchanged_since = 0;
		else if (!keel_peer_is_self(peer))
			check_idle(peer, now);
	}
	keel_list_for_each(peer, &rdm->peers, node)
		peer->link.awaited = false;
	keel_engine_close_idle_lanes(&rdm->engine);
	keel_poller_run_tasks(rdm->engine.poller);
	if (!keel_list_empty(&rdm->peers))
		keel_patrol_start(rdm);
}

void keel_patrol_init(struct keel_rdm *rdm)
{
	keel_timer_init(&rdm->patrol, patrol);
}

void keel_patrol_start(struct keel_rdm *rdm)
{
	if (!keel_timer_running(&rdm->patrol))
		keel_timer_start(&rdm->patrol, &rdm->ep.domain->reactor, interval(rdm));
}
