/* SPDX-License-Identifier: BSD-2-Clause */
/* Receives: posting, probing and canceling them, and giving them the messages that match. */
#ifndef KEEL_PROTO_RECV_H
#define KEEL_PROTO_RECV_H

#include "proto/link.h"
#include "util/iov.h"

struct keel_recv;

/* Where one message goes: a whole receive, or a piece of a multi-receive buffer. */
struct keel_slot {
	void *context;
	uint64_t flags;
	size_t capacity;
	size_t iov_count;
	struct iovec iov[KEEL_IOV_LIMIT]; /* the first is valid, if empty, even with no segments */
	struct keel_recv *buffer; /* with FI_MULTI_RECV, the receive that it is a piece of */
};

struct keel_recv {
	struct keel_posted posted;
	struct keel_slot slot; /* with FI_MULTI_RECV, the room that is left */
	/* For FI_MULTI_RECV: the buffer goes back once it is unposted and has no pieces. */
	struct keel_recv_queue *queue;
	size_t pieces;
	bool unposted;
	int cause; /* for which it was taken back unfilled, if it was */
};

/* What a completion says about a message. */
struct keel_envelope {
	uint64_t tag;
	uint64_t data;
	size_t len;
	uint64_t flags; /* FI_REMOTE_CQ_DATA, or 0 */
	const struct keel_link *origin;
};

/* What stands in for the payload of a rendezvous message. */
struct keel_announcement {
	struct keel_rendezvous body; /* in host order */
	struct keel_link *link;
	uint32_t generation;
	uint32_t windows_ended; /* its window holds only while the link's count is the same */
};

/* Any receive, peek or claim. `source` is NULL for any. `flags` has FI_MSG or FI_TAGGED. */
ssize_t keel_recv_post(struct keel_recv_queue *queue, const struct fi_msg_tagged *msg,
		       const struct keel_link *source, uint64_t flags);
/*
 * A plain receive on the engine's own queue, while messages wait: it takes an eager one that fits,
 * or is posted. False, with nothing done, in any other case. The caller has settled the queue.
 */
bool keel_recv_post_among_waiting(struct keel_engine *engine, void *buf, size_t len,
				  const struct keel_pattern *pattern, void *context,
				  uint64_t flags);
/* Takes a posted receive back, with an error. */
void keel_recv_fail(struct keel_recv_queue *queue, struct keel_recv *recv, int cause);
/* Fails every posted receive, and each later one that finds no message waiting. */
void keel_recv_shut_down(struct keel_recv_queue *queue, int cause);

/* Whole calls, from outside the gate: a receive from any source, and fi_cancel(). */
ssize_t keel_recv_call(struct keel_recv_queue *queue, const struct fi_msg_tagged *msg,
		       uint64_t flags);
ssize_t keel_recv_cancel(struct keel_recv_queue *queue, void *context);

/*
 * Gives a message to `recv`, or keeps it if that is NULL. If it is `announced`, the payload
 * is a struct keel_announcement. Returns false if there is no memory to keep it.
 */
bool keel_recv_deliver(struct keel_link *link, const struct keel_header *header,
		       struct keel_recv *recv, const void *payload, size_t len, bool announced);

/* Reports the slot's completion; a message that did not fit, as truncated. */
void keel_slot_finish(const struct keel_slot *slot, const struct keel_envelope *envelope,
		      int cause);

static inline struct keel_match *keel_recv_match(struct keel_engine *engine, bool tagged)
{
	return keel_recv_queue_match(engine->queue, tagged);
}

static inline struct keel_recv *keel_recv_of(struct keel_posted *posted)
{
	return posted ? keel_container_of(posted, struct keel_recv, posted) : NULL;
}

static inline struct keel_envelope keel_envelope_of(const struct keel_link *link,
						    const struct keel_header *header, size_t len)
{
	return (struct keel_envelope){
		.tag = le64toh(header->tag),
		.data = le64toh(header->data),
		.len = len,
		.flags = header->flags & KEEL_HEADER_DATA ? FI_REMOTE_CQ_DATA : 0,
		.origin = link->origin,
	};
}

static inline struct fi_cq_tagged_entry keel_slot_entry(const struct keel_slot *slot,
							const struct keel_envelope *envelope)
{
	return (struct fi_cq_tagged_entry){
		.op_context = slot->context,
		.flags = (slot->flags & KEEL_RX_ENTRY_FLAGS) | envelope->flags,
		.len = envelope->len,
		.buf = slot->iov[0].iov_base,
		.data = envelope->data,
		.tag = envelope->tag,
	};
}

/* For a caller that has seen that `receives` has a free object, and that no message waits. */
KEEL_INLINE void keel_recv_post_plain(struct keel_recv_queue *queue, void *buf, size_t len,
				      const struct keel_pattern *pattern, void *context,
				      uint64_t flags)
{
	struct keel_recv *recv = keel_pool_pop(&queue->receives);

	recv->posted.pattern = *pattern;
	recv->slot.context = context;
	recv->slot.flags = flags;
	recv->slot.capacity = len;
	recv->slot.iov_count = 1;
	recv->slot.iov[0] = (struct iovec){ buf, len };
	keel_match_post(&queue->match[!!(flags & FI_TAGGED)], &recv->posted);
}

KEEL_INLINE bool keel_recv_is_postable(const struct keel_recv_queue *queue, const void *buf,
				       size_t len)
{
	/* The pool is empty until the general path has seen the endpoint enabled. */
	return queue->receives.free && keel_is_surely_buffer(buf, len);
}

KEEL_INLINE bool keel_recv_would_be_lone(const struct keel_recv_queue *queue, const void *buf,
					 size_t len, uint64_t flags)
{
	return keel_match_is_idle(&queue->match[!!(flags & FI_TAGGED)]) && !queue->lone.takes &&
	       likely((flags & FI_COMPLETION) && keel_recv_is_postable(queue, buf, len));
}

KEEL_INLINE void keel_recv_post_lone(struct keel_recv_queue *queue, void *buf, size_t len,
				     const struct keel_pattern *pattern, void *context,
				     uint64_t flags)
{
	queue->lone = (struct keel_lone_recv){ keel_eager_kind(flags & FI_TAGGED), *pattern,
					       context, buf, len };
}

/* The short ways for a plain receive. False, with nothing done, if it needs keel_recv_post(). */
KEEL_INLINE bool keel_recv_express(struct keel_engine *engine, void *buf, size_t len,
				   const struct keel_pattern *pattern, void *context,
				   uint64_t flags)
{
	if (keel_recv_would_be_lone(&engine->recv_queue, buf, len, flags)) {
		keel_recv_post_lone(&engine->recv_queue, buf, len, pattern, context, flags);
		return true;
	}
	keel_recv_queue_settle(&engine->recv_queue);
	if (unlikely(!keel_recv_is_postable(&engine->recv_queue, buf, len)))
		return false;
	if (unlikely(engine->recv_queue.match[!!(flags & FI_TAGGED)].obstacles))
		return keel_recv_post_among_waiting(engine, buf, len, pattern, context, flags);
	keel_recv_post_plain(&engine->recv_queue, buf, len, pattern, context, flags);
	return true;
}

#endif
