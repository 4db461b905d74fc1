/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The policy for a peer that has no connection: when to try again, for how long, and when to give
 * up. An outage lasts from the loss, or the first attempt, until a connection has proved to work.
 * Times are by keel_peer_now(), which leaves out those in which this process is stopped.
 */
#ifndef KEEL_RDM_RECONNECT_H
#define KEEL_RDM_RECONNECT_H

#include "nic/cause.h"
#include "proto/recv.h"
#include "util/clock.h"

struct keel_peer;

struct keel_reconnect {
	uint64_t since;		/* when the outage began; 0 if there is none */
	uint64_t refused_since; /* 0 unless the last attempts found no listener */
	uint64_t host_seen_at;	/* when the peer was last found stopped, on a host that answers */
	uint64_t attempt_began;
	unsigned int attempts;
	bool had_turn;	   /* in this outage */
	bool inconclusive; /* the last attempt was preempted, or had an old path record */
	int cause;	   /* of the last failure */

	/* About the last connection. */
	uint64_t up_since, progress_when_up;
	bool found_lost; /* this side saw it fail, before any new request of the peer's */
	struct keel_recv_mark receives_then; /* those that had been posted when it ended */

	/* About the return to the first path. */
	uint64_t returned_at, return_delay;
	uint64_t return_due; /* from then on this side probes it, however often the spare path
				breaks */
};

/* Ends the outage. */
void keel_reconnect_reset(struct keel_reconnect *reconnect);

/* Whether the next attempt is likely to be answered, so that it passes others that wait. */
bool keel_reconnect_is_urgent(const struct keel_peer *peer);
/* An attempt has had to wait for its turn. `excused` is as in struct keel_turn_ops. */
void keel_reconnect_note_wait(struct keel_peer *peer, uint64_t excused);
/* For an attempt that has begun: how long it need not give way to others that are repeated. */
uint64_t keel_reconnect_protection(const struct keel_peer *peer);

static inline void keel_reconnect_note_inconclusive(struct keel_reconnect *reconnect)
{
	reconnect->inconclusive = true;
}

/* The connection has ended by agreement. */
static inline void keel_reconnect_note_parked(struct keel_reconnect *reconnect)
{
	*reconnect = (struct keel_reconnect){ 0 };
}

/* An attempt begins. Returns how long it may take. */
uint64_t keel_reconnect_begin_attempt(struct keel_peer *peer);
/* The connection or the attempt ends. The peer's state is still what it was. */
void keel_reconnect_note_failure(struct keel_peer *peer, int cause);
void keel_reconnect_note_connection(struct keel_peer *peer);

/* The completion that says why a QP failed may come after the event that says that it did. */
static inline void keel_reconnect_refine_cause(struct keel_reconnect *reconnect, int cause)
{
	if (reconnect->cause == KEEL_CAUSE_QP_FAILED)
		reconnect->cause = cause;
}

/* The next attempt is on a path that has just answered a probe. */
static inline void keel_reconnect_note_new_path(struct keel_reconnect *reconnect)
{
	reconnect->attempts = 0;
	reconnect->refused_since = 0;
}

/* The first path has answered this side's probe. */
void keel_reconnect_note_return(struct keel_peer *peer);
/* The peer's host has refused a request for a closed port, while one for the peer is unanswered. */
void keel_reconnect_note_stopped(struct keel_peer *peer);

/* The cause for which the peer is not worth another attempt, if there is one. */
int keel_reconnect_verdict(const struct keel_peer *peer);
bool keel_reconnect_is_overdue(const struct keel_peer *peer);
/* Whether the connection is so newly lost that it is probably about to be back. */
bool keel_reconnect_is_recent(const struct keel_peer *peer);
uint64_t keel_reconnect_backoff(struct keel_peer *peer);
/* Whether the attempt has had all the time that a working path needs. */
bool keel_reconnect_attempt_is_slow(const struct keel_peer *peer);

/* How long to wait before looking for another path; and, on a spare one, for the first. */
uint64_t keel_reconnect_probe_delay(const struct keel_peer *peer);
uint64_t keel_reconnect_return_delay(struct keel_peer *peer, bool just_left);

#endif
