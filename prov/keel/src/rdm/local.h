/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When a peer's connection is made in shared memory, and when the adapter has to do. rdm/cm.c
 * carries the handshake out, as for a QP.
 */
#ifndef KEEL_RDM_LOCAL_H
#define KEEL_RDM_LOCAL_H

#include "rdm/ep.h"

struct keel_local {
	struct keel_shm_conn *request; /* the peer's, to be accepted when the old channel is gone */
	unsigned int failures;	       /* attempts in a row that may be repeated */
	bool is_refused;	       /* so this side asks no more in this session */
	bool in_use; /* in this session, so writes and reads take the peer's companion */
};

/* Logs, once for each reason, that local traffic goes through the adapter. */
void keel_local_explain(struct keel_rdm *rdm, int error);

/*
 * For a peer with no channel: opens one to the peer's socket. False if the adapter is to be used.
 */
bool keel_local_connect(struct keel_peer *peer);
/* Keeps a request for keel_local_open_request(). False, with the request closed, if it cannot. */
bool keel_local_keep_request(struct keel_peer *peer, struct keel_shm_conn *request);
void keel_local_open_request(struct keel_peer *peer);
/* Tells the peer to ask again. Both take NULL. */
void keel_local_defer(struct keel_shm_conn *request);
void keel_local_defer_kept(struct keel_local *local);

/* An attempt has failed, with a negative errno. */
void keel_local_note_failure(struct keel_peer *peer, int error);
/* How long the next attempt is to wait; 0 unless it repeats one in shared memory. */
uint64_t keel_local_backoff(struct keel_peer *peer);
void keel_local_end_session(struct keel_peer *peer);

#endif
