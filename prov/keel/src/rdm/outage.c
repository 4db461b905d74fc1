/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/outage.h"

#include "nic/cause.h"
#include "rdm/peer.h"
#include "util/clock.h"

/* rdma_cm repeats a request every four or five seconds, for over a minute. */
#define LONGEST_ATTEMPT (10 * KEEL_SECOND)
#define SHORTEST_ATTEMPT KEEL_SECOND
#define SLOW_ATTEMPT KEEL_SECOND
/* A listener is also absent for a moment while its endpoint starts, or its address moves. */
#define REFUSAL_LIMIT (4 * KEEL_SECOND)
/* For a peer that has failed: enough to find it restarted, by any path. */
#define SECOND_CHANCE (2 * KEEL_SECOND)
#define FIRST_BACKOFF (2 * KEEL_MILLISECOND)
#define LONGEST_BACKOFF KEEL_SECOND
/* A connection that lasted this long has worked, even if no work got done on it. */
#define PROVEN_AFTER (30 * KEEL_SECOND)

/* A QP that failed on a working path is replaced sooner. When a job starts, connecting is slow. */
#define SCOUT_DELAY (600 * KEEL_MILLISECOND)
#define PATIENT_SCOUT_DELAY (3 * KEEL_SECOND)
#define RECALL_LASTS (2 * KEEL_SECOND)
/* A first path that fails again soon after the return is left alone for twice as long. */
#define FIRST_RETURN_DELAY (2 * KEEL_SECOND)
#define LONGEST_RETURN_DELAY (64 * KEEL_SECOND)
#define RELAPSE_WITHIN (30 * KEEL_SECOND)

static uint64_t peer_timeout(const struct keel_peer *peer)
{
	return peer->rdm->ep.domain->settings.peer_timeout;
}

static uint64_t patience(const struct keel_peer *peer)
{
	return keel_peer_has_failed(peer) ? keel_min(SECOND_CHANCE, peer_timeout(peer))
					  : peer_timeout(peer);
}

void keel_outage_forget(struct keel_outage *outage)
{
	outage->since = 0;
	outage->refused_since = 0;
	outage->attempts = 0;
}

uint64_t keel_outage_begin_attempt(struct keel_peer *peer)
{
	struct keel_outage *outage = &peer->outage;
	uint64_t now = keel_now();

	outage->attempts++;
	outage->attempt_began = now;
	if (!outage->since)
		outage->since = now;
	return keel_min(keel_max(outage->since + patience(peer), now + SHORTEST_ATTEMPT) - now,
			LONGEST_ATTEMPT);
}

void keel_outage_note_failure(struct keel_peer *peer, int cause)
{
	struct keel_outage *outage = &peer->outage;
	uint64_t now = keel_now();

	outage->cause = cause;
	if (cause != KEEL_CAUSE_NO_LISTENER)
		outage->refused_since = 0;
	else if (!outage->refused_since)
		outage->refused_since = now;
	if (peer->state != KEEL_PEER_UP)
		return;
	/* Connections that keep failing with nothing done are one outage, so that it ends. */
	if (peer->link.headway != outage->headway_when_up ||
	    now - outage->up_since >= keel_min(PROVEN_AFTER, peer_timeout(peer) / 2))
		keel_outage_forget(outage);
	if (!outage->since)
		outage->since = now;
	outage->found_lost = !peer->request;
	outage->receives_then = keel_directed_now(&peer->rdm->engine);
}

void keel_outage_note_connection(struct keel_peer *peer)
{
	peer->outage.up_since = keel_now();
	peer->outage.headway_when_up = peer->link.headway;
	peer->outage.refused_since = 0;
	if (!peer->link.queued_count)
		keel_outage_forget(&peer->outage);
}

bool keel_outage_is_overdue(const struct keel_peer *peer)
{
	return peer->outage.since && keel_now() - peer->outage.since >= patience(peer);
}

bool keel_outage_is_young(const struct keel_outage *outage)
{
	return !outage->refused_since &&
	       (!outage->since || keel_now() - outage->since < SLOW_ATTEMPT);
}

/* A peer that only a receive asks for, and that was never heard from, may be yet to start. */
static bool refusal_shows_exit(const struct keel_peer *peer, bool has_work)
{
	const struct keel_outage *outage = &peer->outage;

	if (!outage->refused_since)
		return false;
	return peer->gone_cause || ((has_work || peer->its_session) &&
				    keel_now() - outage->refused_since >= REFUSAL_LIMIT);
}

int keel_outage_judge(const struct keel_peer *peer)
{
	int cause = peer->outage.cause;

	if (!peer->outage.attempts)
		return KEEL_CAUSE_NONE;
	if (cause == KEEL_CAUSE_VERSION || cause == KEEL_CAUSE_FOREIGN)
		return cause;
	if (refusal_shows_exit(peer, keel_session_has_work(&peer->link)))
		return peer->gone_cause == KEEL_CAUSE_PEER_CLOSED ? KEEL_CAUSE_PEER_CLOSED : cause;
	return keel_outage_is_overdue(peer) ? cause : KEEL_CAUSE_NONE;
}

/* The first attempt is at once, and the last is when the time is up. */
uint64_t keel_outage_backoff(struct keel_peer *peer)
{
	const struct keel_outage *outage = &peer->outage;
	uint64_t span = keel_min(FIRST_BACKOFF << keel_min(outage->attempts, 16), LONGEST_BACKOFF);
	uint64_t now = keel_now(), deadline = outage->since + patience(peer);

	if (!outage->attempts)
		return 0;
	return keel_min(keel_rdm_jitter(peer->rdm, span), keel_max(deadline, now) - now);
}

bool keel_outage_attempt_is_slow(const struct keel_outage *outage)
{
	return keel_now() - outage->attempt_began >= SLOW_ATTEMPT;
}

bool keel_outage_expects_return(const struct keel_outage *outage)
{
	return outage->recalled_at && keel_now() - outage->recalled_at < RECALL_LASTS;
}

uint64_t keel_outage_scout_delay(const struct keel_peer *peer)
{
	bool first_contact = !peer->its_session && !peer->gone_cause;
	/* It left a spare path for one that had just answered. */
	bool returning = keel_path_is_first(peer, &peer->path) && !peer->news.trouble &&
			 !keel_path_is_first(peer, &peer->news.path);

	return keel_min(first_contact || returning ? PATIENT_SCOUT_DELAY : SCOUT_DELAY,
			peer_timeout(peer) / 2);
}

uint64_t keel_outage_return_delay(struct keel_outage *outage, bool just_left)
{
	uint64_t now = keel_now();

	if (just_left || outage->returned_at) {
		bool relapsed = outage->returned_at && now - outage->returned_at < RELAPSE_WITHIN;

		outage->return_delay =
			relapsed ? keel_min(2 * outage->return_delay, LONGEST_RETURN_DELAY)
				 : FIRST_RETURN_DELAY;
		outage->return_due = now + outage->return_delay;
		outage->returned_at = 0;
	}
	return keel_max(outage->return_due, now) - now;
}
