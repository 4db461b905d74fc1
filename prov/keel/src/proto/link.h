/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An ordered stream of work to one peer, which outlives the QPs that carry it. Work passes through
 * three lists, in order: queued, posted, and held for the peer's count. link.c posts it, and
 * retire.c retires it; proto/session.h gives the link its QPs, and replays.
 */
#ifndef KEEL_PROTO_LINK_H
#define KEEL_PROTO_LINK_H

#include "proto/tx.h"

/* With the retirement marker and a driver's spare slot, 64. A QP is most of what a peer costs. */
#define KEEL_LINK_DEPTH 62
static_assert(KEEL_LINK_DEPTH <= KEEL_DEEP_READS, "a link's reads must not wait in the adapter");
/* So many sends share a completion, and three quarters of the queue stay free. */
#define KEEL_SIGNAL_INTERVAL 16

struct keel_keys;
struct keel_link;

/* How the link calls on whoever makes its connections. */
struct keel_link_ops {
	/* There is work, and the link is not up. */
	void (*needed)(struct keel_link *link);
	/* A message has come, and the link is not up. */
	void (*heard)(struct keel_link *link);
	/* The QP has failed. The owner answers with keel_session_stop(). */
	void (*failed)(struct keel_link *link, int cause);
	/* Nothing more can come of the session: the peer said goodbye, or broke the protocol. */
	void (*ended)(struct keel_link *link, int cause);
	/* The QP that keel_session_stop() retired is gone, and `received` is final. */
	void (*stopped)(struct keel_link *link);
	/* The body of a RAILS message. False if it breaks the protocol. */
	bool (*told_rails)(struct keel_link *link, const void *body, size_t len);
};

struct keel_link {
	struct keel_engine *engine;
	/* A shorter payload may go inline at once. 0 while anything stands in the way. */
	size_t express_below;
	uint32_t in_flight;
	uint32_t until_signal;
	uint64_t sent;		/* messages posted, not counting repeats */
	uint64_t plain_after;	/* later serials are of express messages with no traits */
	uint64_t received;	/* messages taken in */
	uint32_t peer_received; /* as its last header said */
	bool attentive; /* arrivals matter to sending: it is starting or paced, or work is held */
	uint32_t bounce_lingering;
	struct keel_list posted;
	struct keel_hash_node by_qp_num;
	/* Who messages from this link are from. Only a link to oneself has two ends here. */
	struct keel_link *origin;
	fi_addr_t addr; /* of an origin */
	struct keel_qp qp;

	bool up;
	/* The limit of `in_flight`: 0 while it is down, or behind a read that goes alone. */
	uint32_t depth;
	bool next_read_goes_alone; /* it was first in line when the last connection ended */
	bool listening;		   /* it is in the lane's table, so its messages are taken in */
	bool ack_due;
	bool leaving;	 /* its goodbye has been queued */
	bool fault_seen; /* on this QP; from then on, completions prove nothing about older work */
	struct keel_list queued;
	size_t queued_count;
	struct keel_list held;
	struct keel_list parked; /* cursors that wait, out of line, for their own parts */
	struct keel_task pump;
	uint64_t told;	    /* `received`, as last sent; kept only on paced links */
	uint64_t withdrawn; /* numbered messages that were dropped, and cannot have arrived */
	uint64_t headway;   /* grows whenever work gets done */
	uint64_t headway_at_start;
	unsigned int strikes; /* connections in a row that the same write or read has led */
	uint32_t window; /* unacknowledged messages that the peer has room for; 0: any number */
	size_t eager_size;

	struct keel_lane *lane; /* the engine's own while it has no QP */
	struct keel_ring *ring;
	struct keel_hw_cq *hw_cq;
	bool peer_counts_rma; /* so each write and read is followed by a notice */
	bool windows_lapse;   /* with the QP that they were offered on */
	bool translates_keys; /* the peer is on a spare adapter */
	struct keel_keys *keys;
	uint32_t windows_ended; /* how often its windows have lapsed */
	bool probing;
	bool awaited; /* by a receive, as of keel_directed_mark_awaited() */
	/* proto/unexpected.h: the messages that wait and point here, and who holds whose back. */
	size_t kept_bytes;
	struct keel_list holding;
	uint64_t holds_sent, holds_taken;
	bool peer_can_hold, held_back;
	struct keel_list offers, fetches, rmas, atomics; /* each oldest first */
	size_t atomic_count;

	/* The application's work from the first fence on. keel's own passes it. */
	struct keel_list fenced;
	size_t fenced_count;
	uint64_t moot_through; /* up to this message, those not yet counted are only preliminary */
	bool fence_asked;      /* that fence is out, and waits for the peer's count */
	uint32_t generation;   /* of the session, for announcements that wait to be matched */
	int end_cause;	       /* of the last session */
	const struct keel_link_ops *ops;
};

/* Adds work at the end. It is posted by the poller's tasks. */
void keel_link_enqueue(struct keel_link *link, struct keel_tx *tx);
/* Or at the front, for keel's own work on which the rest may wait. */
void keel_link_enqueue_first(struct keel_link *link, struct keel_tx *tx);
/* At the end, for the application's work, which a fence holds back. */
void keel_link_submit(struct keel_link *link, struct keel_tx *tx);

/* Has the poller's tasks post what can be posted. */
void keel_link_wake(struct keel_link *link);
void keel_link_pump(struct keel_task *task);

/* A message of keel's own, with room for a body. With no memory: NULL, and the session ends. */
struct keel_tx *keel_link_create_control(struct keel_link *link, enum keel_op op, size_t len);
/* Makes one and queues it. */
void keel_link_send_control(struct keel_link *link, enum keel_op op,
			    const struct keel_rendezvous *body);

/* Has the adapter find out whether the peer's is still there, unless it is already doing so. */
bool keel_link_probe(struct keel_link *link);

/* Whether a message that was queued now would be posted at once. */
bool keel_link_would_post(const struct keel_link *link);

/* Acts on the count, and on any wish for ours, in the header that was just taken in. */
void keel_link_attend(struct keel_link *link, uint8_t header_flags);

void keel_link_handle_completion(struct keel_work *work, const struct ibv_wc *wc);
/* In its place, on a device with KEEL_QUIRK_NO_READ_ORDER. */
void keel_link_handle_unordered_completion(struct keel_work *work, const struct ibv_wc *wc);
void keel_link_handle_refused_express(struct keel_engine *engine, int error);

/* The application's operations and work requests that callers must not let pile up. */
static inline size_t keel_link_backlog(const struct keel_link *link)
{
	return keel_max(link->queued_count + link->fenced_count, link->atomic_count);
}

/* Where a completion does not prove arrival, only the peer's count does. */
static inline bool keel_link_holds_all_work(const struct keel_link *link)
{
	return keel_nic_has_quirk(link->engine->poller->nic, KEEL_QUIRK_NO_REMOTE_ACK);
}

static inline uint64_t keel_link_acknowledged(const struct keel_link *link)
{
	return keel_widen_count(link->peer_received, link->sent);
}

/* Whether the peer has taken in every message that a fence would have to wait for. */
static inline bool keel_link_is_caught_up(const struct keel_link *link)
{
	return keel_link_acknowledged(link) == link->sent || link->moot_through == link->sent;
}

static inline bool keel_link_can_express(const struct keel_engine *engine,
					 const struct keel_link *link, size_t len)
{
	return len < link->express_below && link->in_flight < KEEL_LINK_DEPTH &&
	       engine->in_flight < KEEL_ENGINE_DEPTH / 2 && engine->txs.free &&
	       keel_list_empty(&engine->poller->tasks);
}

/* The short way for a message that keel_link_can_express(). Its header is filled in. */
KEEL_INLINE void keel_link_prepare_express(struct keel_engine *engine, struct keel_link *link,
					   struct keel_tx *tx, uint32_t len, uint32_t traits)
{
	link->in_flight++;
	engine->in_flight++;
	engine->express_wr.wr_id = (uintptr_t)&tx->work;
	engine->express_wr.send_flags = IBV_SEND_INLINE;
	engine->express_sge.addr = (uintptr_t)tx->bytes;
	engine->express_sge.length = len;
	if ((traits & KEEL_TX_SIGNALED) || unlikely(!--link->until_signal)) {
		link->until_signal = KEEL_SIGNAL_INTERVAL;
		engine->express_wr.send_flags |= IBV_SEND_SIGNALED;
	}
	tx->len = len;
	tx->traits = traits;
	tx->work.done = keel_link_handle_completion;
	tx->link = link;
	tx->serial = ++link->sent;
	if (traits)
		link->plain_after = link->sent;
	tx->header.received = htole32((uint32_t)link->received);
	keel_list_append(&link->posted, &tx->node);
}

/* Posts what was prepared. An answer other than 0 goes to keel_link_handle_refused_express(). */
KEEL_INLINE int keel_link_post_express(struct keel_engine *engine, struct keel_link *link)
{
	return ibv_post_send(link->qp.verbs, &engine->express_wr, &engine->refused_wr);
}

#endif
