/* SPDX-License-Identifier: BSD-2-Clause */
/* Receives: posting, probing and canceling them, and giving them the messages that match. */
#ifndef KEEL_PROTO_RECV_H
#define KEEL_PROTO_RECV_H

#include "proto/unexpected.h"

/* Any receive, peek or claim. `source` is NULL for any. `flags` has FI_MSG or FI_TAGGED. */
ssize_t keel_recv_post(struct keel_recv_queue *queue, const struct fi_msg_tagged *msg,
		       struct keel_source *source, uint64_t flags);
/* Fails every posted receive, and each later one that finds no unexpected message. */
void keel_recv_shut_down(struct keel_recv_queue *queue, int cause);
/*
 * For a closing endpoint: drops its own receives with no completion, and the messages that came to
 * it. Senders that wait for a receive are told.
 */
void keel_recv_drop_all(struct keel_engine *engine);

/* The same for a receive context that closes, and leaves its queue fit for the next. */
void keel_recv_cancel_all(struct keel_engine *engine);

/* Whole calls, which take the worker's lock: a receive from any source, and fi_cancel(). */
ssize_t keel_recv_call(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_recv_cancel(struct fid *fid, void *context);
/* For an endpoint whose only options are those of its receive queue. */
extern struct fi_ops_ep keel_recv_ep_ops;

/* A position in the order in which receives are posted. */
struct keel_recv_mark {
	uint64_t order[2]; /* untagged, tagged */
};

/* These two see only receives that are hashed: see keel_posted_hash_all(). */
static inline bool keel_source_is_awaited(const struct keel_source *source)
{
	return source->awaited;
}

bool keel_recv_awaits_any(const struct keel_engine *engine);

struct keel_recv_mark keel_directed_mark(const struct keel_engine *engine);
/* Fails the receives from the source that were posted before the mark. False if none was. */
bool keel_directed_fail(struct keel_source *source, struct keel_recv_mark before, int cause);

keel_packet_handler_fn keel_recv_handle_rts;

/* For a match that has receives. */
void keel_recv_match_eager(struct keel_remote *remote, const struct keel_header *header,
			   const void *payload, size_t len, struct keel_match *match);

KEEL_INLINE void keel_recv_handle_eager(struct keel_remote *remote,
					const struct keel_header *header, const void *payload,
					size_t len)
{
	struct keel_match *match = keel_match_for(remote, header);

	if (likely(!keel_list_empty(&match->fifo) || match->hashed_count))
		keel_recv_match_eager(remote, header, payload, len, match);
	else if (likely(!keel_ep_is_closing(remote->engine->ep)))
		keel_unexpected_add_eager(remote, header, payload, len, match,
					  remote->engine->queue);
}

/* The rest is for posting one plain buffer on an engine's own queue. Here no message fits. */
KEEL_INLINE void keel_recv_post_fast(struct keel_recv_queue *queue, void *buf, size_t len,
				     void *desc, const struct keel_pattern *pattern, void *context,
				     uint64_t flags)
{
	struct keel_recv *recv = keel_posted_take_spare(queue);

	recv->posted.pattern = *pattern;
	recv->slot.context = context;
	recv->slot.flags = flags;
	recv->slot.capacity = len;
	recv->slot.iov_count = 1;
	recv->slot.iov[0] = (struct iovec){ buf, len };
	recv->slot.desc[0] = desc;
	keel_match_post(keel_match_of(queue, flags), &recv->posted);
}

/*
 * The oldest tagged message of the pattern's source, or of all, if it fits the receive and
 * keel_recv_take_short() can take it. Otherwise NULL, and the receive needs a general call.
 */
KEEL_INLINE struct keel_message *keel_recv_find_short(const struct keel_engine *engine,
						      const struct keel_ep *ep, size_t len,
						      const struct keel_pattern *pattern)
{
	const struct keel_recv_queue *queue = &engine->own_queue;
	struct keel_message *message =
		keel_message_of(keel_match_oldest(&queue->match[1], true, pattern->source));

	/* Only a throttled queue has envelopes. A dummy CQ can take no entry. */
	if (unlikely(!message || ((message->entry.tag ^ pattern->tag) & pattern->care) ||
		     message->is_rndv || message->is_on_heap || message->len > len ||
		     message->len > KEEL_CACHE_LINE || queue->match[1].first_index ||
		     queue->is_throttled || !(ep->rx.flags & FI_COMPLETION) ||
		     !keel_cq_can_append(ep->reader_cq)))
		return NULL;
	return message;
}

/* Completes the receive, with no call. */
KEEL_INLINE void keel_recv_take_short(struct keel_engine *engine, const struct keel_ep *ep,
				      struct keel_message *message, void *buf, void *context)
{
	struct keel_recv_queue *queue = &engine->own_queue;
	struct keel_completion *completion = keel_cq_reserve(ep->reader_cq);
	size_t len = message->len;

	/* Field by field, so that few registers are needed. */
	completion->entry.op_context = context;
	completion->entry.buf = buf;
	completion->entry.len = len;
	keel_forget_loads();
	completion->entry.flags = FI_RECV | FI_TAGGED | keel_message_flags(message);
	completion->entry.data = message->data;
	completion->entry.tag = message->entry.tag;
	completion->source = message->entry.source->addr;
	keel_assume(len <= KEEL_CACHE_LINE);
	keel_copy_tiny(buf, (const char *)message->payload, len);
	keel_engine_count_copy(engine, len);
	keel_match_unlist_unexpected(&queue->match[1], &message->entry);
	keel_unexpected_uncount(queue, message->entry.source, len);
	keel_pool_put(keel_message_pool(queue, len), message);
}

/* The same in any case. False, with nothing done, if the receive needs keel_recv_post(). */
bool keel_recv_match_or_post(struct keel_engine *engine, void *buf, size_t len, void *desc,
			     const struct keel_pattern *pattern, void *context, uint64_t flags);

/* There is no spare until the general path has seen the endpoint enabled. */
static inline bool keel_recv_can_post_fast(const struct keel_recv_queue *queue)
{
	return queue->spare && !queue->end_cause;
}

/* False, with nothing done, if the receive needs keel_recv_post(). */
KEEL_INLINE bool keel_recv_try_post_fast(struct keel_engine *engine, void *buf, size_t len,
					 void *desc, uint64_t tag, uint64_t ignore,
					 struct keel_source *source, void *context, uint64_t flags)
{
	const struct keel_pattern pattern = { tag, ~ignore, source };
	struct keel_recv_queue *queue = &engine->own_queue;

	if (unlikely(!keel_recv_can_post_fast(queue) || !keel_is_surely_buffer(buf, len)))
		return false;
	if (keel_match_of(queue, flags)->unexpected_count)
		return keel_recv_match_or_post(engine, buf, len, desc, &pattern, context, flags);
	keel_recv_post_fast(queue, buf, len, desc, &pattern, context, flags);
	return true;
}

#endif
