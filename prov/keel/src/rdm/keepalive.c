/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/keepalive.h"

#include "nic/tuning.h"
#include "rdm/peer.h"
#include "util/clock.h"

#define SHORTEST_INTERVAL (10 * KEEL_MILLISECOND)

/* A peer that a receive waits for usually connects by itself. */
enum {
	INTERVALS_BEFORE_FIRST_CONTACT = 5
};

uint64_t keel_keepalive_interval(const struct keel_rdm *rdm)
{
	return keel_max(keel_min(rdm->ep.domain->settings.peer_timeout / 4, KEEL_SECOND),
			SHORTEST_INTERVAL);
}

/* How long nothing has been sent, received or completed, as far as the checks can tell. */
static uint64_t idle_time(struct keel_peer *peer)
{
	const struct keel_link *link = &peer->remote.link;
	uint64_t activity = link->tx_seq + link->rx_seq + link->progress_count,
		 now = keel_peer_now(peer);

	if (activity != peer->keepalive.activity || !peer->keepalive.idle_since)
		peer->keepalive = (struct keel_keepalive){ activity, now };
	return now - peer->keepalive.idle_since;
}

static void check_connected(struct keel_peer *peer, bool awaited)
{
	struct keel_link *link = &peer->remote.link;
	const struct keel_nic *nic = link->rc.qp.nic;
	uint64_t idle = idle_time(peer);

	if (!idle || peer->cm.fatal_cause)
		return;
	if (link->keepalive_out) {
		/* On iWARP the adapter leaves the timeout to TCP, which takes many minutes. */
		if (nic->caps.iwarp && idle > keel_tuning_retry_time(nic))
			keel_cm_disconnect(peer, KEEL_CAUSE_RETRIES_EXCEEDED);
	} else if (awaited || keel_remote_awaits_peer(&peer->remote)) {
		keel_link_keepalive(link);
		peer->rdm->totals.probes++;
		peer->keepalive.idle_since += idle;
	}
}

void keel_keepalive_check(struct keel_peer *peer, bool named, bool all_awaited)
{
	uint64_t interval = keel_keepalive_interval(peer->rdm);

	if (keel_peer_is_up(peer))
		check_connected(peer, named || all_awaited);
	else if (!named || !keel_peer_is_idle(peer))
		peer->keepalive.idle_since = 0;
	else if (!peer->session.gone_cause &&
		 idle_time(peer) >= INTERVALS_BEFORE_FIRST_CONTACT * interval)
		keel_cm_want_connection(peer);
}
