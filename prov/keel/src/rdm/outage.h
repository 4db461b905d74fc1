/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The account of the time for which a peer has had no connection, and the judgements that follow
 * from it: when to try again, for how long, and when to give up.
 */
#ifndef KEEL_RDM_OUTAGE_H
#define KEEL_RDM_OUTAGE_H

#include "proto/directed.h"

struct keel_peer;

struct keel_outage {
	uint64_t since;		/* 0 if there is none */
	uint64_t refused_since; /* 0 unless the last attempts found no listener */
	uint64_t attempt_began;
	unsigned int attempts;
	int cause; /* the last */

	/* About the last connection. */
	uint64_t up_since, headway_when_up;
	bool found_lost; /* by this side; and by then these receives had been posted */
	struct keel_recv_moment receives_then;

	/* About the return to the first path. */
	uint64_t recalled_at; /* when the peer last knocked there */
	uint64_t returned_at, return_delay;
	uint64_t return_due; /* from then on it knocks, however often the spare path breaks */
};

void keel_outage_forget(struct keel_outage *outage);

/* An attempt begins. Returns how long it may take. */
uint64_t keel_outage_begin_attempt(struct keel_peer *peer);
/* The connection or the attempt ends. The peer's state is still what it was. */
void keel_outage_note_failure(struct keel_peer *peer, int cause);
void keel_outage_note_connection(struct keel_peer *peer);

/* The cause for which the peer is not worth another attempt, if there is one. */
int keel_outage_judge(const struct keel_peer *peer);
bool keel_outage_is_overdue(const struct keel_peer *peer);
/* Whether the connection is so newly lost that it is probably about to be back. */
bool keel_outage_is_young(const struct keel_outage *outage);
uint64_t keel_outage_backoff(struct keel_peer *peer);
/* Whether the attempt has had all the time that a working path needs. */
bool keel_outage_attempt_is_slow(const struct keel_outage *outage);
/* Whether the peer is about to end the connection, in order to return to the first path. */
bool keel_outage_expects_return(const struct keel_outage *outage);

/* How long to wait before looking for another path; and, on a spare one, for the first. */
uint64_t keel_outage_scout_delay(const struct keel_peer *peer);
uint64_t keel_outage_return_delay(struct keel_outage *outage, bool just_left);

#endif
