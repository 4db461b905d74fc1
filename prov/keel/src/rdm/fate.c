/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/fate.h"

#include "proto/unexpected.h"
#include "util/log.h"

uint64_t keel_fate_draw_session(struct keel_rdm *rdm)
{
	return (uint64_t)rdm->incarnation << KEEL_INCARNATION_SHIFT |
	       keel_rdm_random(rdm) >> KEEL_INCARNATION_SHIFT;
}

/* A job that computes right through a long outage need not be harmed by it. */
static bool can_keep_session(const struct keel_peer *peer, int cause)
{
	return (keel_cause_is_path(cause) || cause == KEEL_CAUSE_ADDRESS) &&
	       !keel_session_has_work(&peer->link);
}

void keel_fate_give_up(struct keel_peer *peer, int cause)
{
	struct keel_link *link = &peer->link;
	bool lost_receives = false;

	if (cause == KEEL_CAUSE_PEER_CLOSED) {
		keel_info(EP_CTRL, "peer %s has closed", keel_peer_text(peer).text);
		peer->news.trouble = 0;
	} else {
		keel_news_failed(peer, cause);
		lost_receives = keel_directed_fail(link, keel_directed_now(link->engine), cause);
	}
	if (lost_receives || !can_keep_session(peer, cause)) {
		keel_session_end(link, cause, false);
		/* A new name, so that a peer that comes back cannot resume the old session. */
		peer->session = keel_fate_draw_session(peer->rdm);
		peer->its_session = 0;
		peer->knows_doors = false;
	}
	peer->gone_cause = cause;
	peer->path = keel_path_first(peer);
}

/*
 * Receives that were posted after the connection was found lost may be meant for the new session,
 * like work that was never posted. So may all, if a restart comes as a surprise.
 */
static struct keel_recv_moment end_of_old_receives(struct keel_peer *peer, bool restarted)
{
	if (peer->outage.found_lost)
		return peer->outage.receives_then;
	return restarted ? (struct keel_recv_moment){ { 0 } }
			 : keel_directed_now(peer->link.engine);
}

void keel_fate_follow_hello(struct keel_peer *peer, const struct keel_hello *hello)
{
	uint32_t incarnation = hello->terms.moves ? hello->session >> KEEL_INCARNATION_SHIFT : 0;
	bool restarted = peer->incarnation && peer->incarnation != incarnation;
	struct keel_link *link = &peer->link;
	size_t dropped;

	peer->incarnation = incarnation;
	if (peer->its_session && peer->its_session != hello->session) {
		keel_news_failed(peer, KEEL_CAUSE_PEER_RESTARTED);
		keel_directed_fail(link, end_of_old_receives(peer, restarted),
				   KEEL_CAUSE_PEER_RESTARTED);
		keel_session_end(link, KEEL_CAUSE_PEER_RESTARTED, true);
		peer->knows_doors = false;
	}
	if (!restarted)
		return;
	peer->spare_door_count = 0;
	dropped = keel_unexpected_drop_link(link);
	if (dropped)
		keel_warn(EP_CTRL,
			  "%zu messages from before the restart of peer %s had no receive, and are "
			  "dropped",
			  dropped, keel_peer_text(peer).text);
}
