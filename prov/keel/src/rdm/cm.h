/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state machine of a peer's connection: connecting on demand, crossing requests, replacing a
 * failed QP, changing paths, and giving up. The state is keel_peer_state(), and docs/protocol.md
 * draws it. rdm/reconnect.h decides the times.
 */
#ifndef KEEL_RDM_CM_H
#define KEEL_RDM_CM_H

#include "rdm/path.h"

struct keel_cm {
	struct keel_cm_id *cm_id;   /* while the state is CONNECTING or READY */
	struct keel_path path;	    /* of the connection, or of the next attempt */
	struct keel_cm_id *request; /* the peer's, to be accepted when the old QP is gone */
	struct keel_path request_path;
	struct keel_conn_params params; /* from the peer's hello */
	/* While CLOSED it starts the next attempt. Otherwise it ends the present one. */
	struct keel_timer timer;
	struct keel_turn turn; /* of the attempt, or for which the next one waits */
	uint32_t epoch;
	bool parked;	  /* the last connection ended by agreement, and this side asks for none */
	int fatal_cause;  /* ends the session when the QP is gone */
	bool want_conn;	  /* even with no work: to connect, or to find that the peer has failed */
	bool report_loss; /* once the QP is gone, unless the drain turns up the peer's CLOSE */
};

/*
 * Initialises the rest of a zeroed peer that has its entry and its name, from what the entry has
 * saved, if anything.
 */
void keel_cm_init(struct keel_peer *peer, struct keel_source *source);
/* False if the peer has more than its entry can save. Otherwise it may be destroyed. */
bool keel_cm_save(struct keel_peer *peer);
/* Drops the connection and all work, at once. */
void keel_cm_destroy(struct keel_peer *peer);

/* Connects although there may be no work, to find out whether the peer is there. */
void keel_cm_want_connection(struct keel_peer *peer);
/* The request is accepted, now or later, or rejected. */
void keel_cm_handle_request(struct keel_peer *peer, struct keel_cm_id *request,
			    const struct keel_hello *hello, struct keel_path path);
void keel_cm_handle_local_request(struct keel_peer *peer, struct keel_shm_conn *request,
				  const struct keel_hello *hello);
/* Before work is submitted, which has to know its way: connects an idle peer, if it is local. */
void keel_cm_try_local(struct keel_peer *peer);
void keel_cm_reject(struct keel_cm_id *request, enum keel_rejection rejection);

/* Ends the present connection or attempt, so that another can follow. It fails no work. */
void keel_cm_disconnect(struct keel_peer *peer, int cause);
/* Ends the session, and fails all work for the peer, as soon as its QP is gone. */
void keel_cm_give_up(struct keel_peer *peer, int cause);

/* For a closing endpoint, repeatedly: sends CLOSE in due course. True once all is sent. */
bool keel_cm_close(struct keel_peer *peer);

#endif
