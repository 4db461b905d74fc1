/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A link's life. A session is the span over which both sides count messages. Within it QPs come
 * and go: attach, start, stop; and each start replays what the peer has not received.
 */
#ifndef KEEL_PROTO_SESSION_H
#define KEEL_PROTO_SESSION_H

#include "proto/link.h"

/* What the peer said in the handshake. */
struct keel_terms {
	uint32_t received;
	uint32_t window;
	size_t buffer_size;
	bool counts_rma;
	bool moves;	       /* it knows of spare paths, and lets windows lapse with their QP */
	bool holds;	       /* it holds its messages back when asked to */
	bool on_spare_adapter; /* so the rkeys in its keys do not hold */
};

/* One message, one count in reserve, and one that makes the receiver send its own. */
#define KEEL_SMALLEST_WINDOW 3

static inline bool keel_terms_can_work(const struct keel_terms *terms)
{
	return terms->buffer_size >= KEEL_INJECT_SIZE &&
	       (!terms->window || terms->window >= KEEL_SMALLEST_WINDOW);
}

void keel_session_init(struct keel_link *link, struct keel_engine *engine,
		       const struct keel_link_ops *ops);
/* Destroys any QP at once, and ends all work. */
void keel_session_destroy(struct keel_link *link);

/* What to say in the handshake. */
struct keel_terms keel_session_terms(const struct keel_link *link);

/* Gives the link a new QP, which may receive. Success or not, keel_session_stop() undoes it. */
int keel_session_attach(struct keel_link *link, const struct keel_rail *rail);
/* Takes what holds as soon as the peer may send, which can be before the start. */
void keel_session_agree(struct keel_link *link, const struct keel_terms *terms);
/* The QP is connected. Returns an enum keel_cause if the peer's count cannot be right. */
int keel_session_start(struct keel_link *link, const struct keel_terms *terms);
/* Retires the QP. `stopped` follows, unless there was no QP, which gives false. */
bool keel_session_stop(struct keel_link *link);
/* Takes in no more messages from the present QP. */
void keel_session_deafen(struct keel_link *link);

/*
 * Ends the session's work with `cause`, and starts counting anew. No work may be on a QP. With
 * `spare_unsent`, operations of which the peer has seen nothing stay queued for the next session.
 */
void keel_session_end(struct keel_link *link, int cause, bool spare_unsent);

/* Whether anything needs the peer, so that a lost connection is worth making again. */
bool keel_session_has_work(const struct keel_link *link);
/* Whether anything would wait for ever if the peer fell silent. */
bool keel_session_awaits_peer(const struct keel_link *link);
bool keel_session_has_said_goodbye(struct keel_link *link);
/* For a link that is up, again and again: says goodbye behind all other work. True once said. */
bool keel_session_say_goodbye(struct keel_link *link);

#endif
