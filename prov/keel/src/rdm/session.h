/* SPDX-License-Identifier: BSD-2-Clause */
/* Which session a peer is in, how one ends, and what ends with it. No work may be on a QP. */
#ifndef KEEL_RDM_SESSION_H
#define KEEL_RDM_SESSION_H

#include "rdm/ep.h"
#include "rdm/hello.h"

struct keel_session {
	uint64_t own_id;
	uint64_t peer_id;	   /* 0 until the peer's hello has come */
	uint32_t peer_incarnation; /* from its last hello */
	bool heard;		   /* there has been one, in any session */
	bool sibling_heard;  /* on a peer's context 0: there has been one from another context */
	bool rails_sent;     /* in this session, and since it was last parked */
	uint16_t gone_cause; /* why the peer was last given up; 0 once it is back */
};

void keel_session_init(struct keel_session *session, struct keel_rdm *rdm);
/* This side gives the peer up, or the peer has closed. */
void keel_session_give_up(struct keel_peer *peer, int cause);
/* Ends what is left of the last session, if the hello begins another. */
void keel_session_apply_hello(struct keel_peer *peer, const struct keel_hello *hello);

/* A peer that was never heard from may be yet to start, so nothing shows that it has gone. */
static inline bool keel_session_has_heard(const struct keel_session *session)
{
	return session->heard || session->sibling_heard;
}

static inline bool keel_session_has_failed(const struct keel_session *session)
{
	return session->gone_cause && session->gone_cause != KEEL_CAUSE_PEER_CLOSED;
}

static inline void keel_session_note_connected(struct keel_session *session)
{
	session->gone_cause = 0;
}

#endif
