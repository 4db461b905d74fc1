/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lane: a further connection to a peer, on any rail, which carries only the fragments of large
 * transfers. The side that posts them opens it, and the other only accepts. Its failure is no
 * event: its fragments go back to their transfers. Only writes that may have landed make it connect
 * again, on the peer's own path, to be settled as those of any link are.
 */
#ifndef KEEL_RDM_LANE_H
#define KEEL_RDM_LANE_H

#include "rdm/peer.h"

/* When an own lane is worth another attempt. */
struct keel_lane_retry {
	struct keel_path path; /* that the rest is about */
	uint64_t up_since, due;
	unsigned int attempts; /* that have failed in a row */
	unsigned int losses;   /* of connections that had not lasted, with their path */
};

/* For writes that a lost connection has left unsettled. */
struct keel_lane_resume {
	bool is_due;
	unsigned int attempts;
	uint64_t since;		    /* for which the peer's primary channel has been up */
	uint32_t connections_ended; /* of that channel, by then */
};

struct keel_lane {
	struct keel_remote remote;
	struct keel_peer *peer;
	uint8_t number; /* from 1, among those that the same side has opened */
	bool is_own;
	bool is_open, is_connecting;  /* as struct keel_lane_totals counts it */
	uint32_t epoch;		      /* names its session; 0 if it has none */
	uint32_t peer_sessions_ended; /* when that began: it ends with the peer's */

	struct keel_cm_id *cm_id;
	struct keel_path path;
	struct keel_cm_id *request; /* to be accepted when the old QP is gone */
	struct keel_path request_path;
	struct keel_conn_params params;
	/* While CLOSED it starts the next attempt. Otherwise it ends the present one. */
	struct keel_timer timer;
	int cause;     /* for which the connection has ended */
	bool is_fatal; /* so its session ends too */

	struct keel_lane_retry retry;
	struct keel_lane_resume resume;
	struct keel_qp_user qp_user;
	struct keel_keepalive keepalive;
};

/* NULL without memory. */
struct keel_lane *keel_lane_create(struct keel_peer *peer, uint8_t number, bool is_own);
/* Destroys any QP at once. It polls, so it is not for handlers. free() follows. */
void keel_lane_destroy(struct keel_lane *lane);

/* For an own lane: whether it is up or connecting on `path`. It may begin to open or close. */
bool keel_lane_use(struct keel_lane *lane, const struct keel_path *path, bool may_connect);
/* Whether the hello belongs to the peer's present session. */
bool keel_lane_hello_is_current(const struct keel_peer *peer, const struct keel_hello *hello);
/* Whether the hello asks to go on with a session of the lane's. */
bool keel_lane_is_resumed_by(const struct keel_lane *lane, const struct keel_hello *hello);
/* The request is accepted, now or later, or rejected. */
void keel_lane_handle_request(struct keel_lane *lane, struct keel_cm_id *request,
			      const struct keel_hello *hello, struct keel_path path);

void keel_lane_disconnect(struct keel_lane *lane, int cause);
/* Once in each sweep: checks a silent lane, and closes one that is no longer used. */
void keel_lane_sweep(struct keel_lane *lane);

#endif
