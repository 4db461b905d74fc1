/* SPDX-License-Identifier: BSD-2-Clause */
/* The protocol's state for one peer: its link, and the operations that are under way with it. */
#ifndef KEEL_PROTO_REMOTE_H
#define KEEL_PROTO_REMOTE_H

#include "link/park.h"
#include "link/session.h"
#include "proto/engine.h"
#include "proto/wire.h"

/* One packet, one ACK in reserve, and one packet that makes the receiver send its own ack. */
#define KEEL_MIN_CREDITS 3

/* What each side says in the handshake. */
struct keel_conn_params {
	struct keel_link_params link;
	bool counts_rma;
	bool has_hmem;	      /* so a message that it has acknowledged may have stalled */
	bool translates_keys; /* its keys hold no rkey for this connection: proto/rkey.h */
};

static inline bool keel_conn_params_are_valid(const struct keel_conn_params *params)
{
	return !params->link.credits || params->link.credits >= KEEL_MIN_CREDITS;
}

/* proto/op.h owns it. */
struct keel_op_list {
	struct keel_list list;	       /* oldest first */
	uint64_t submitted, completed; /* counts of the application's transmit operations */
	size_t answers;		       /* to the peer's requests, which had to be queued */
	size_t open_atomics;	       /* proto/atomic.c: posted, and not answered */
	size_t atomics, receives;      /* in the list */
	/* proto/rma.c: writes and reads so far, and how many of them the peer's memory has seen. */
	uint64_t rma_started, rma_flushed;
};

/*
 * Eager messages whose payloads wait here, as the peer takes only envelopes. proto/send.c owns it.
 */
struct keel_held {
	size_t bytes;
	size_t limit;	/* at which more are refused while the peer works through its backlog */
	size_t awaited; /* those whose completion is reported, which a fence waits for */
	uint32_t taken; /* a count of those that have ended */
	uint32_t progress_seen; /* the peer's, when the limit was last reached */
	uint64_t progress_seen_at;
};

/* proto/closing.c owns it. */
struct keel_closing {
	uint64_t progress; /* when the wait last began anew */
	uint64_t last_step, waited;
	uint64_t request_seq, requested_at; /* of the last request for an ack */
	bool gave_up;
};

/* proto/order.c owns it. */
struct keel_order {
	bool has_new_rma;   /* on the companion, since the last fence of a message or an atomic */
	bool has_new_fence; /* on this link, since the last write or read */
};

struct keel_rkeys;

struct keel_remote {
	struct keel_link link;
	struct keel_engine *engine;
	struct keel_source *source; /* its owner's; it outlives the remote */
	struct keel_remote *parent; /* for a lane, the remote whose transfers it carries */
	struct keel_op_list ops;
	struct keel_conn_params params;	  /* the peer's, for the present connection */
	size_t eager_size;		  /* for messages to the peer */
	struct keel_rkeys *rkeys;	  /* proto/rkey.h; NULL until a key is translated */
	struct keel_number_format format; /* the peer's */
	bool is_told;			  /* it is in its source's `told`; proto/unexpected.c */
	struct keel_remote *next_told;
	struct keel_held held;
	struct keel_order order;
	uint64_t drained_seq; /* proto/submit.c: none of this connection's packets up to it has
				 stalled */
	struct keel_closing closing;
	bool is_self; /* either end of the endpoint's link to itself */
	/* An unexpected RTS compares these, to learn whether its session and rkey still hold. */
	uint32_t sessions_ended, connections_ended;
	int end_cause; /* of the last session */
};

/* All that is left of a remote whose link is parked, or has no session. */
struct keel_remote_state {
	struct keel_link_state link;
	size_t eager_size;
};

void keel_remote_init(struct keel_remote *remote, struct keel_engine *engine,
		      const struct keel_link_cm_ops *cm_ops, struct keel_source *source);
/* A lane is a further link to the parent's peer, which carries only fragments and their keys. */
void keel_remote_init_lane(struct keel_remote *remote, struct keel_remote *parent,
			   const struct keel_link_cm_ops *cm_ops);
/* Destroys any QP at once, and ends all work. */
void keel_remote_destroy(struct keel_remote *remote);

/* As keel_link_save() and keel_link_restore(). A remote that was saved may be destroyed. */
bool keel_remote_save(const struct keel_remote *remote, struct keel_remote_state *state);
void keel_remote_restore(struct keel_remote *remote, const struct keel_remote_state *state);

/* What to say in the handshake, once the channel is open. */
struct keel_conn_params keel_remote_own_params(const struct keel_remote *remote);
/* As keel_link_start(). It also puts SETUP in front of all that is queued. */
int keel_remote_start(struct keel_remote *remote, const struct keel_conn_params *params);
/*
 * Ends the session, and fails its work with `cause`. No work may be on the channel. With
 * `keep_unsent`, operations of which the peer has seen nothing stay queued for the next session.
 */
void keel_remote_reset(struct keel_remote *remote, int cause, bool keep_unsent);

static inline struct keel_remote *keel_remote_of(struct keel_link *link)
{
	return keel_container_of(link, struct keel_remote, link);
}

/* As keel_link_has_work() and keel_link_awaits_peer(), with the operations. */
static inline bool keel_remote_has_work(const struct keel_remote *remote)
{
	return !keel_list_empty(&remote->ops.list) || keel_link_has_work(&remote->link);
}

static inline bool keel_remote_awaits_peer(const struct keel_remote *remote)
{
	return !keel_list_empty(&remote->ops.list) || keel_link_awaits_peer(&remote->link) ||
	       remote->closing.request_seq;
}

#endif
