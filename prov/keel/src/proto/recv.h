/* SPDX-License-Identifier: BSD-2-Clause */
/* Receives: posting, probing and canceling them, and giving them the messages that match. */
#ifndef KEEL_PROTO_RECV_H
#define KEEL_PROTO_RECV_H

#include "proto/slot.h"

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

/* Whole calls, which take the domain's lock: a receive from any source, and fi_cancel(). */
ssize_t keel_recv_call(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_recv_cancel(struct fid *fid, void *context);
/* For an endpoint whose only options are those of its receive queue. */
extern struct fi_ops_ep keel_recv_ep_ops;

/* A position in the order in which receives are posted. */
struct keel_recv_mark {
	uint64_t order[2]; /* untagged, tagged */
};

/* Whether a posted receive names the source. */
static inline bool keel_source_is_awaited(const struct keel_source *source)
{
	return source->awaited;
}

/* Whether a receive for any source is posted. */
bool keel_recv_awaits_any(const struct keel_engine *engine);

struct keel_recv_mark keel_directed_mark(const struct keel_engine *engine);
/* Fails the receives from the source that were posted before the mark. False if none was. */
bool keel_directed_fail(struct keel_source *source, struct keel_recv_mark before, int cause);

keel_packet_handler_fn keel_recv_handle_rts;
/* Keeps an eager message that matches no receive. */
void keel_recv_keep_eager(struct keel_remote *remote, const struct keel_header *header, size_t len);
/* Gives an eager message to `recv`, which it matches. */
void keel_recv_take_eager(struct keel_remote *remote, const struct keel_header *header, size_t len,
			  struct keel_recv *recv);

/*
 * The fast path for an eager message: it fits the first buffer of `recv`, and the completion goes
 * straight to the caller of fi_cq_read(). Its only calls are tail calls.
 */
KEEL_INLINE void keel_recv_deliver_eager(struct keel_remote *remote,
					 const struct keel_header *header, size_t len,
					 struct keel_recv *recv)
{
	struct keel_cq *cq = remote->engine->ep->direct_cq;
	struct fi_cq_tagged_entry *entry;

	if (unlikely(!recv)) {
		keel_recv_keep_eager(remote, header, len);
		return;
	}
	if (unlikely((recv->slot.flags & (FI_COMPLETION | FI_MULTI_RECV)) != FI_COMPLETION ||
		     len > recv->slot.iov[0].iov_len || !keel_cq_has_direct_tagged(cq))) {
		keel_recv_take_eager(remote, header, len, recv);
		return;
	}
	keel_forget_loads();
	keel_posted_unpost(remote->engine->queue, recv);
	keel_posted_free(remote->engine->queue, recv);
	entry = keel_cq_take_direct_tagged(cq);
	entry->op_context = recv->slot.context;
	entry->flags = recv->slot.flags & KEEL_RX_ENTRY_FLAGS;
	entry->len = len;
	entry->buf = recv->slot.iov[0].iov_base;
	entry->data = 0;
	entry->tag = le64toh(header->arg);
	keel_engine_count_copy(remote->engine, len);
	if (header->flags & KEEL_HEADER_DATA) {
		entry->flags |= FI_REMOTE_CQ_DATA;
		entry->data = keel_header_data(header);
	}
	keel_copy(entry->buf, keel_header_body(header), len);
}

/* For a message that may match in several classes. */
void keel_recv_handle_mixed(struct keel_remote *remote, const struct keel_header *header,
			    size_t len);

KEEL_INLINE void keel_recv_handle_eager(struct keel_remote *remote,
					const struct keel_header *header, size_t len)
{
	const struct keel_match *match = keel_match_for(remote, header);
	struct keel_posted *posted;

	if (unlikely(match->is_mixed)) {
		keel_recv_handle_mixed(remote, header, len);
		return;
	}
	posted = keel_match_find_in_class(match->latest, le64toh(header->arg), remote->source);
	keel_recv_deliver_eager(remote, header, len, keel_recv_of(posted));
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

/* The same in any case. False, with nothing done, if the receive needs keel_recv_post(). */
bool keel_recv_match_or_post(struct keel_engine *engine, void *buf, size_t len, void *desc,
			     const struct keel_pattern *pattern, void *context, uint64_t flags);

/* False, with nothing done, if the receive needs keel_recv_post(); or a call, unless `may_call`. */
KEEL_INLINE bool keel_recv_try_post_fast(struct keel_engine *engine, void *buf, size_t len,
					 void *desc, uint64_t tag, uint64_t ignore,
					 struct keel_source *source, void *context, uint64_t flags,
					 bool may_call)
{
	struct keel_recv_queue *queue = &engine->own_queue;

	/* There is no spare until the general path has seen the endpoint enabled. */
	if (unlikely(!queue->spare || queue->end_cause || !keel_is_surely_buffer(buf, len)))
		return false;
	if (unlikely(!keel_match_can_post_at_once(keel_match_of(queue, flags), ~ignore, source)))
		return may_call &&
		       keel_recv_match_or_post(engine, buf, len, desc,
					       &(struct keel_pattern){ tag, ~ignore, source },
					       context, flags);
	keel_recv_post_fast(queue, buf, len, desc, &(struct keel_pattern){ tag, ~ignore, source },
			    context, flags);
	return true;
}

#endif
