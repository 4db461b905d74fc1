/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/reconnect.h"

#include "rdm/peer.h"
#include "util/log.h"

/* rdma_cm repeats a request every four or five seconds, for over a minute. */
#define LONGEST_ATTEMPT (10 * KEEL_SECOND)
#define SHORTEST_ATTEMPT KEEL_SECOND
#define SLOW_ATTEMPT KEEL_SECOND
/* A listener is also absent for a moment while its endpoint restarts, or its address moves. */
#define REFUSAL_LIMIT (4 * KEEL_SECOND)
/* For a peer that has failed: enough to find it restarted, by any path. */
#define FAILED_PEER_LIMIT (2 * KEEL_SECOND)
#define FIRST_BACKOFF (2 * KEEL_MILLISECOND)
#define LONGEST_BACKOFF KEEL_SECOND
/* A connection that lasted this long has worked, even if no work got done on it. */
#define PROVEN_AFTER (30 * KEEL_SECOND)

/* The first leaves time to replace a QP on a path that works. The second is for job start. */
#define PROBE_DELAY (600 * KEEL_MILLISECOND)
#define LONG_PROBE_DELAY (3 * KEEL_SECOND)
/* A first path that fails again soon after the return is left alone for twice as long. */
#define FIRST_RETURN_DELAY (2 * KEEL_SECOND)
#define LONGEST_RETURN_DELAY (64 * KEEL_SECOND)
#define RELAPSE_WITHIN (30 * KEEL_SECOND)

static uint64_t peer_timeout(const struct keel_peer *peer)
{
	return peer->rdm->ep.domain->settings.peer_timeout;
}

static uint64_t time_limit(const struct keel_peer *peer)
{
	return keel_peer_has_failed(peer) ? keel_min(FAILED_PEER_LIMIT, peer_timeout(peer))
					  : peer_timeout(peer);
}

static uint64_t deadline_of(const struct keel_peer *peer)
{
	return keel_max(peer->reconnect.since, peer->reconnect.host_seen_at) + time_limit(peer);
}

static bool was_stopped_in_last_attempt(const struct keel_reconnect *reconnect)
{
	return reconnect->host_seen_at > reconnect->attempt_began;
}

void keel_reconnect_reset(struct keel_reconnect *reconnect)
{
	reconnect->host_seen_at = 0;
	reconnect->since = 0;
	reconnect->refused_since = 0;
	reconnect->attempts = 0;
	reconnect->had_turn = false;
}

bool keel_reconnect_is_urgent(const struct keel_peer *peer)
{
	return !peer->reconnect.attempts ||
	       (peer->reconnect.cause == KEEL_CAUSE_REJECTED && !peer->reconnect.inconclusive);
}

/* The peer's clock starts at its first turn, and runs later only while no peer answers. */
void keel_reconnect_note_wait(struct keel_peer *peer, uint64_t excused)
{
	struct keel_reconnect *reconnect = &peer->reconnect;
	uint64_t now = keel_peer_now(peer);

	if (!reconnect->had_turn) {
		reconnect->since = now;
		return;
	}
	reconnect->since = keel_min(reconnect->since + excused, now);
	if (reconnect->host_seen_at)
		reconnect->host_seen_at = keel_min(reconnect->host_seen_at + excused, now - 1);
}

/* It doubles, so that attempts still finish on a network that answers all of them slowly. */
uint64_t keel_reconnect_protection(const struct keel_peer *peer)
{
	if (keel_peer_now(peer) + SHORTEST_ATTEMPT >= deadline_of(peer))
		return UINT64_MAX;
	return SLOW_ATTEMPT / 8 << keel_min(peer->reconnect.attempts, 8);
}

uint64_t keel_reconnect_begin_attempt(struct keel_peer *peer)
{
	struct keel_reconnect *reconnect = &peer->reconnect;
	uint64_t now = keel_peer_now(peer);

	reconnect->attempts++;
	reconnect->had_turn = true;
	reconnect->inconclusive = false;
	reconnect->attempt_began = now;
	if (!reconnect->since)
		reconnect->since = now;
	return keel_min(keel_max(deadline_of(peer), now + SHORTEST_ATTEMPT) - now, LONGEST_ATTEMPT);
}

void keel_reconnect_note_failure(struct keel_peer *peer, int cause)
{
	struct keel_reconnect *reconnect = &peer->reconnect;
	uint64_t now = keel_peer_now(peer);

	reconnect->cause = cause;
	/* A kernel may end a request that a stopped process has left unanswered for long. */
	if (cause != KEEL_CAUSE_NO_LISTENER || was_stopped_in_last_attempt(reconnect))
		reconnect->refused_since = 0;
	else if (!reconnect->refused_since)
		reconnect->refused_since = now;
	if (!keel_peer_is_up(peer))
		return;
	/* Connections that keep failing with nothing done are one outage, so that it ends. */
	if (peer->remote.link.progress_count != reconnect->progress_when_up ||
	    now - reconnect->up_since >= keel_min(PROVEN_AFTER, peer_timeout(peer) / 2))
		keel_reconnect_reset(reconnect);
	if (!reconnect->since)
		reconnect->since = now;
	reconnect->found_lost = !peer->cm.request;
	reconnect->receives_then = keel_directed_mark(&peer->rdm->engine);
}

void keel_reconnect_note_connection(struct keel_peer *peer)
{
	peer->reconnect.up_since = keel_peer_now(peer);
	peer->reconnect.progress_when_up = peer->remote.link.progress_count;
	peer->reconnect.refused_since = 0;
	if (!keel_link_backlog(&peer->remote.link))
		keel_reconnect_reset(&peer->reconnect);
}

void keel_reconnect_note_return(struct keel_peer *peer)
{
	peer->reconnect.returned_at = keel_peer_now(peer);
}

void keel_reconnect_note_stopped(struct keel_peer *peer)
{
	if (!peer->reconnect.host_seen_at && keel_remote_has_work(&peer->remote))
		keel_warn(
			EP_CTRL,
			"peer %s does not answer, although its host does; its work waits until it "
			"continues or ends",
			keel_peer_text(peer).text);
	peer->reconnect.host_seen_at = keel_peer_now(peer);
}

bool keel_reconnect_is_overdue(const struct keel_peer *peer)
{
	return peer->reconnect.since && keel_peer_now(peer) >= deadline_of(peer) &&
	       !was_stopped_in_last_attempt(&peer->reconnect);
}

bool keel_reconnect_is_recent(const struct keel_peer *peer)
{
	const struct keel_reconnect *reconnect = &peer->reconnect;

	return !reconnect->refused_since &&
	       (!reconnect->since || keel_peer_now(peer) - reconnect->since < SLOW_ATTEMPT);
}

/* A companion may not have heard of an end that the link in shared memory has seen. */
static const struct keel_session *best_informed(const struct keel_peer *peer)
{
	return keel_peer_is_companion(peer) && peer->sibling && peer->sibling->session->gone_cause
		       ? peer->sibling->session
		       : peer->session;
}

static bool refusal_shows_exit(const struct keel_peer *peer)
{
	const struct keel_session *session = best_informed(peer);
	uint64_t since = peer->reconnect.refused_since;

	if (!since || !keel_session_has_heard(session))
		return false;
	return session->gone_cause || keel_peer_now(peer) - since >= REFUSAL_LIMIT;
}

int keel_reconnect_verdict(const struct keel_peer *peer)
{
	int cause = peer->reconnect.cause;

	if (!peer->reconnect.attempts || peer->reconnect.inconclusive)
		return KEEL_CAUSE_NONE;
	if (cause == KEEL_CAUSE_VERSION || cause == KEEL_CAUSE_FOREIGN ||
	    cause == KEEL_CAUSE_NO_CONTEXT)
		return cause;
	if (refusal_shows_exit(peer))
		return best_informed(peer)->gone_cause == KEEL_CAUSE_PEER_CLOSED
			       ? KEEL_CAUSE_PEER_CLOSED
			       : cause;
	return keel_reconnect_is_overdue(peer) ? cause : KEEL_CAUSE_NONE;
}

/* The first attempt is at once, and the last is when the time is up. */
uint64_t keel_reconnect_backoff(struct keel_peer *peer)
{
	const struct keel_reconnect *reconnect = &peer->reconnect;
	uint64_t span =
		keel_min(FIRST_BACKOFF << keel_min(reconnect->attempts, 16), LONGEST_BACKOFF);
	uint64_t now = keel_peer_now(peer), deadline = deadline_of(peer);

	if (!reconnect->attempts)
		return 0;
	return keel_min(keel_rdm_jitter(peer->rdm, span), keel_max(deadline, now) - now);
}

bool keel_reconnect_attempt_is_slow(const struct keel_peer *peer)
{
	return keel_peer_now(peer) - peer->reconnect.attempt_began >= SLOW_ATTEMPT;
}

uint64_t keel_reconnect_probe_delay(const struct keel_peer *peer)
{
	bool first_contact = !peer->session->peer_id && !peer->session->gone_cause;
	/* It left a spare path for one that had just answered. */
	bool returning = keel_path_is_first(peer, &peer->cm.path) && !peer->peer_event.state &&
			 !keel_path_is_first(peer, &peer->peer_event.path);

	return keel_min(first_contact || returning ? LONG_PROBE_DELAY : PROBE_DELAY,
			peer_timeout(peer) / 2);
}

uint64_t keel_reconnect_return_delay(struct keel_peer *peer, bool just_left)
{
	struct keel_reconnect *reconnect = &peer->reconnect;
	uint64_t now = keel_peer_now(peer);

	if (just_left || reconnect->returned_at) {
		bool relapsed =
			reconnect->returned_at && now - reconnect->returned_at < RELAPSE_WITHIN;

		reconnect->return_delay =
			relapsed ? keel_min(2 * reconnect->return_delay, LONGEST_RETURN_DELAY)
				 : FIRST_RETURN_DELAY;
		reconnect->return_due = now + reconnect->return_delay;
		reconnect->returned_at = 0;
	}
	return keel_max(reconnect->return_due, now) - now;
}
