/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/recv.h"

#include <limits.h>

#include "core/deferred.h"
#include "core/trigger.h"
#include "core/unsupported.h"
#include "proto/prefetch.h"
#include "proto/rndv_recv.h"
#include "util/log.h"

#define NOT_PLAIN (FI_MULTI_RECV | FI_TRIGGER | KEEL_ON_DEVICE)

/* An eager payload that fits the first buffer of a receive for one message. */
KEEL_INLINE void deliver_plain(struct keel_engine *engine, void *context, uint64_t flags, void *buf,
			       const struct keel_envelope *envelope, const void *payload)
{
	const struct fi_cq_tagged_entry entry = keel_recv_entry(context, flags, buf, envelope);

	keel_copy(buf, payload, envelope->len);
	keel_engine_count_copy(engine, envelope->len);
	keel_ep_finish_rx(engine->ep, &entry, envelope->source->addr, flags);
}

/* Any case. The payload of a rendezvous is a struct keel_rts. */
static void deliver(const struct keel_slot *slot, const struct keel_envelope *envelope,
		    const void *payload, bool is_rndv)
{
	const struct keel_rts *rts = payload;

	if (!is_rndv)
		keel_slot_fill(slot, envelope, payload);
	else if (rts->prefetch)
		keel_prefetch_deliver(rts->prefetch, slot, envelope);
	else
		keel_rndv_recv_start(rts, slot, envelope);
}

static void deliver_unexpected(const struct keel_slot *slot, struct keel_message *message)
{
	const struct keel_envelope envelope = keel_message_envelope(message);

	deliver(slot, &envelope, message->payload, message->is_rndv);
	keel_unexpected_free(message);
}

KEEL_INLINE struct keel_envelope envelope_of(const struct keel_remote *remote,
					     const struct keel_header *header, size_t len)
{
	return (struct keel_envelope){
		.tag = le64toh(header->arg),
		.data = keel_header_data(header),
		.len = len,
		.flags = header->flags & KEEL_HEADER_DATA ? FI_REMOTE_CQ_DATA : 0,
		.source = remote->source,
	};
}

/* For a message that has just come. Its payload is as deliver() takes it. */
static KEEL_NOINLINE void take_message(struct keel_remote *remote, const struct keel_header *header,
				       const void *payload, size_t len, struct keel_recv *recv)
{
	const struct keel_envelope envelope = envelope_of(remote, header, len);
	struct keel_slot slot;

	keel_slot_take(remote->engine->queue, recv, len, &slot);
	deliver(&slot, &envelope, payload, header->type == KEEL_PKT_RTS);
}

static KEEL_NOINLINE void take_eager(struct keel_remote *remote, const struct keel_header *header,
				     const void *payload, size_t len, struct keel_recv *recv)
{
	const struct keel_worker *worker = remote->engine->ep->worker;
	struct keel_envelope envelope;

	if ((recv->slot.flags & NOT_PLAIN) || len > recv->slot.iov[0].iov_len ||
	    keel_deferred_is_needed(worker) || !keel_deferred_is_empty(worker)) {
		take_message(remote, header, payload, len, recv);
		return;
	}
	envelope = envelope_of(remote, header, len);
	keel_posted_unpost(remote->engine->queue, recv);
	deliver_plain(remote->engine, recv->slot.context, recv->slot.flags,
		      recv->slot.iov[0].iov_base, &envelope, payload);
	keel_posted_free(remote->engine->queue, recv);
}

/*
 * Whether the message fits one buffer, and its completion can go straight to fi_cq_read()'s caller.
 */
KEEL_INLINE bool can_deliver_to_reader(const struct keel_engine *engine,
				       const struct keel_recv *recv, size_t len)
{
	return (recv->slot.flags & (FI_COMPLETION | NOT_PLAIN)) == FI_COMPLETION &&
	       len <= recv->slot.iov[0].iov_len && engine->ep->reader_cq->reader_room;
}

/* For such a receive, which has just been freed. Its only call is a tail call. */
KEEL_INLINE void deliver_to_reader(struct keel_engine *engine, const struct keel_header *header,
				   const void *payload, size_t len, const struct keel_recv *recv)
{
	uint64_t flags = recv->slot.flags & KEEL_RX_ENTRY_FLAGS, data = 0;
	void *buf = recv->slot.iov[0].iov_base;

	if (header->flags & KEEL_HEADER_DATA) {
		flags |= FI_REMOTE_CQ_DATA;
		data = le64toh(*(const uint64_t *)(header + 1));
	}
	keel_cq_write_to_reader(engine->ep->reader_cq,
				&(struct fi_cq_tagged_entry){ recv->slot.context, flags, len, buf,
							      data, le64toh(header->arg) });
	keel_engine_count_copy(engine, len);
	keel_copy(buf, payload, len);
}

static KEEL_FALLBACK void match_any(struct keel_remote *remote, const struct keel_header *header,
				    const void *payload, size_t len, struct keel_match *match)
{
	struct keel_engine *engine = remote->engine;
	struct keel_recv *recv =
		keel_recv_of(keel_match_find_posted(match, le64toh(header->arg), remote->source));

	if (!recv) {
		if (likely(!keel_ep_is_closing(engine->ep)))
			keel_unexpected_add_eager(remote, header, payload, len, match,
						  engine->queue);
	} else if (can_deliver_to_reader(engine, recv, len)) {
		keel_posted_unpost(engine->queue, recv);
		keel_posted_free(engine->queue, recv);
		keel_forget_loads();
		deliver_to_reader(engine, header, payload, len, recv);
	} else {
		take_eager(remote, header, payload, len, recv);
	}
}

/* It makes only a tail call, unless the hashed receives are of several classes or the FIFO is
 * searched. */
static KEEL_FALLBACK void match_hashed(struct keel_remote *remote, const struct keel_header *header,
				       const void *payload, size_t len, struct keel_match *match)
{
	struct keel_engine *engine = remote->engine;
	uint64_t tag = le64toh(header->arg);
	struct keel_recv *recv = NULL;

	if (likely(!match->is_mixed)) {
		recv = keel_recv_of(keel_match_find_in_class(match->latest, tag, remote->source));
		if (!recv)
			recv = keel_recv_of(keel_match_try_fifo(match, tag, remote->source));
	}
	if (unlikely(!recv || !can_deliver_to_reader(engine, recv, len))) {
		match_any(remote, header, payload, len, match);
		return;
	}
	keel_forget_loads();
	keel_posted_unpost(engine->queue, recv);
	keel_posted_free(engine->queue, recv);
	keel_forget_loads();
	deliver_to_reader(engine, header, payload, len, recv);
}

/* The fast path is for a message that fits the oldest receive. */
void keel_recv_match_eager(struct keel_remote *remote, const struct keel_header *header,
			   const void *payload, size_t len, struct keel_match *match)
{
	struct keel_recv *recv =
		keel_recv_of(keel_container_of(match->fifo.next, struct keel_posted, node.chain));
	struct keel_engine *engine = remote->engine;

	if (unlikely(match->hashed_count)) {
		match_hashed(remote, header, payload, len, match);
		return;
	}
	if (unlikely(!keel_pattern_fits(&recv->posted.pattern, le64toh(header->arg),
					remote->source) ||
		     !can_deliver_to_reader(engine, recv, len))) {
		match_any(remote, header, payload, len, match);
		return;
	}
	keel_list_remove(&recv->posted.node.chain);
	keel_posted_free_recent(engine->queue, recv);
	keel_forget_loads();
	deliver_to_reader(engine, header, payload, len, recv);
}

static void keep_rts(struct keel_remote *remote, const struct keel_header *header,
		     const struct keel_rts *rts)
{
	struct keel_message *message = keel_unexpected_add(remote, header, rts, sizeof(*rts));

	if (message && !(header->flags & KEEL_HEADER_AWAITS_MATCH))
		keel_unexpected_prefetch(message);
}

bool keel_recv_handle_rts(struct keel_remote *remote, const struct keel_header *header, size_t len)
{
	struct keel_rts rts = { .remote = remote,
				.is_window = header->flags & KEEL_HEADER_WINDOW,
				.sessions_ended = remote->sessions_ended,
				.connections_ended = remote->connections_ended };
	struct keel_posted *posted;

	if (len != sizeof(rts.body))
		return false;
	rts.body = keel_rndv_swap(keel_header_body(header));
	if (rts.body.position > SSIZE_MAX)
		return false;
	posted = keel_match_find_posted(keel_match_for(remote, header), le64toh(header->arg),
					remote->source);
	if (posted)
		take_message(remote, header, &rts, rts.body.position, keel_recv_of(posted));
	else if (likely(!keel_ep_is_closing(remote->engine->ep)))
		keep_rts(remote, header, &rts);
	else
		keel_rndv_discard(&rts, KEEL_CAUSE_PEER_CLOSED);
	return true;
}

/* A probe is always answered, and is not counted as a receive. */
static void report_probe(struct keel_recv_queue *queue, const struct keel_slot *slot,
			 const struct keel_message *message)
{
	const struct keel_envelope envelope = keel_message_envelope(message);
	const struct fi_cq_tagged_entry entry =
		keel_recv_entry(slot->context, slot->flags, NULL, &envelope);
	struct keel_cq *cq = envelope.source->engine->ep->rx.cq;

	keel_cq_write(cq ? cq : keel_recv_queue_reporter(queue)->rx.cq, &entry,
		      envelope.source->addr);
}

static void discard(struct keel_message *message, int cause)
{
	const struct keel_rts *rts = (const void *)message->payload;

	if (message->is_rndv && !rts->prefetch)
		keel_rndv_discard(rts, cause);
	keel_unexpected_free(message);
}

static void peek(struct keel_recv_queue *queue, const struct keel_slot *slot,
		 const struct keel_pattern *pattern)
{
	struct keel_match *match = keel_match_of(queue, slot->flags);
	struct keel_message *message = keel_message_of(keel_match_find_unexpected(match, pattern));

	if (!message) {
		const struct fi_cq_tagged_entry miss = { .op_context = slot->context,
							 .flags = slot->flags & KEEL_RX_ENTRY_FLAGS,
							 .tag = pattern->tag };

		keel_ep_fail_rx(keel_recv_queue_reporter(queue), &miss, 0, KEEL_CAUSE_NO_MESSAGE);
		return;
	}
	report_probe(queue, slot, message);
	if (slot->flags & (FI_CLAIM | FI_DISCARD))
		keel_match_remove_unexpected(match, &message->entry);
	if (slot->flags & FI_DISCARD)
		discard(message, KEEL_CAUSE_NONE);
	else if (slot->flags & FI_CLAIM)
		keel_unexpected_claim(message, slot->context);
}

static int receive_claimed(struct keel_recv_queue *queue, const struct keel_slot *slot)
{
	struct keel_message *message = keel_unexpected_take_claimed(queue, slot->context);

	if (!message) {
		keel_warn(EP_DATA,
			  "FI_CLAIM needs the context of the peek that claimed the message");
		return -FI_EINVAL;
	}
	if (slot->flags & FI_DISCARD) {
		report_probe(queue, slot, message);
		discard(message, KEEL_CAUSE_NONE);
	} else {
		deliver_unexpected(slot, message);
	}
	return 0;
}

static int post_recv(struct keel_recv_queue *queue, const struct keel_slot *whole,
		     const struct keel_pattern *pattern)
{
	struct keel_match *match = keel_match_of(queue, whole->flags);
	struct keel_message *message;
	struct keel_recv *recv;
	bool posted = true;

	if (!queue->spare && keel_posted_add_spares(queue))
		return -FI_ENOMEM;
	recv = keel_posted_take_spare(queue);
	recv->posted.pattern = *pattern;
	recv->slot = *whole;
	recv->queue = queue;
	recv->pieces = 0;
	recv->cause = KEEL_CAUSE_NONE;
	keel_match_post(match, &recv->posted);
	if (whole->flags & FI_MULTI_RECV)
		keel_match_hash_all(match);
	while (posted && (message = keel_message_of(keel_match_find_unexpected(match, pattern)))) {
		struct keel_slot slot;

		keel_match_remove_unexpected(match, &message->entry);
		posted = keel_slot_take(queue, recv, keel_message_envelope(message).len, &slot);
		deliver_unexpected(&slot, message);
	}
	if (posted && queue->end_cause)
		keel_recv_fail(queue, recv, queue->end_cause);
	return 0;
}

ssize_t keel_recv_post(struct keel_recv_queue *queue, const struct fi_msg_tagged *msg,
		       struct keel_source *source, uint64_t flags)
{
	const struct keel_pattern pattern = { msg->tag, ~msg->ignore, source };
	struct keel_slot slot = { .context = msg->context, .flags = flags };

	/* Neither of these moves data, and callers leave the vector unset. */
	if (!(flags & (FI_PEEK | FI_DISCARD))) {
		ssize_t len = keel_iov_check(msg->msg_iov, msg->iov_count, KEEL_IOV_LIMIT);

		if (len < 0 || ((flags & FI_MULTI_RECV) && msg->iov_count != 1))
			return -FI_EINVAL;
		slot.capacity = len;
		slot.iov_count = msg->iov_count;
		keel_iov_copy(slot.iov, msg->msg_iov, msg->iov_count);
		keel_desc_copy(&queue->owner->worker->regions.by_desc, slot.desc, msg->desc,
			       msg->iov_count);
		if (keel_names_device(queue->owner->worker, msg->desc, msg->iov_count) &&
		    keel_hmem_check(queue->owner->worker,
				    (struct keel_described){ slot.iov, msg->desc, slot.iov_count },
				    &slot.flags))
			return -FI_EINVAL;
	} else if (!keel_recv_queue_reporter(queue)->rx.cq) {
		return -FI_ENOCQ;
	}
	if (flags & FI_PEEK) {
		/* A caller that peeks in a loop reads only its misses, which never polls. */
		keel_worker_progress(queue->owner->worker);
		peek(queue, &slot, &pattern);
		return 0;
	}
	if (flags & FI_CLAIM)
		return receive_claimed(queue, &slot);
	return flags & FI_DISCARD ? -FI_EBADFLAGS : post_recv(queue, &slot, &pattern);
}

bool keel_recv_match_or_post(struct keel_engine *engine, void *buf, size_t len, void *desc,
			     const struct keel_pattern *pattern, void *context, uint64_t flags)
{
	struct keel_match *match = keel_match_of(&engine->own_queue, flags);
	struct keel_message *message = keel_message_of(keel_match_find_unexpected(match, pattern));
	struct keel_poller *poller = &engine->ep->worker->poller;
	struct keel_envelope envelope;

	if (!message) {
		keel_recv_post_fast(&engine->own_queue, buf, len, desc, pattern, context, flags);
		return true;
	}
	if (message->is_rndv || message->len > len || !keel_deferred_is_empty(engine->ep->worker))
		return false;
	keel_match_remove_unexpected(match, &message->entry);
	envelope = keel_message_envelope(message);
	deliver_plain(engine, context, flags, buf, &envelope, message->payload);
	keel_unexpected_free(message);
	/* That may have queued RESUME. */
	if (unlikely(poller->has_extras))
		keel_poller_run_tasks(poller);
	return true;
}

ssize_t keel_recv_call(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	ssize_t ret;

	keel_worker_lock(ep->worker);
	ret = keel_recv_post(keel_recv_queue_of(ep), msg, NULL, flags);
	keel_poller_run_tasks(&ep->worker->poller);
	keel_worker_unlock(ep->worker);
	return ret;
}

static void visit_posted(struct keel_recv_queue *queue, void (*visit)(struct keel_posted *, void *),
			 void *argument)
{
	keel_posted_hash_all(queue);
	for (int tagged = 0; tagged <= 1; tagged++)
		keel_match_visit_posted(&queue->match[tagged], visit, argument);
}

static void fail_posted(struct keel_posted *posted, void *argument)
{
	struct keel_recv_queue *queue = argument;

	keel_recv_fail(queue, keel_recv_of(posted), queue->end_cause);
}

void keel_recv_shut_down(struct keel_recv_queue *queue, int cause)
{
	queue->end_cause = cause;
	visit_posted(queue, fail_posted, queue);
}

static void refuse(struct keel_message *message)
{
	discard(message, KEEL_CAUSE_PEER_CLOSED);
}

static void drop_posted(struct keel_posted *posted, void *queue)
{
	keel_posted_unpost(queue, keel_recv_of(posted));
}

void keel_recv_drop_all(struct keel_engine *engine)
{
	keel_slots_cancel_stalled(engine);
	keel_unexpected_drop_engine(engine, refuse);
	visit_posted(&engine->own_queue, drop_posted, &engine->own_queue);
}

void keel_recv_cancel_all(struct keel_engine *engine)
{
	int end_cause = engine->queue->end_cause;

	keel_slots_cancel_stalled(engine);
	keel_unexpected_drop_engine(engine, refuse);
	keel_recv_shut_down(engine->queue, KEEL_CAUSE_CANCELED);
	engine->queue->end_cause = end_cause;
}

ssize_t keel_recv_cancel(struct fid *fid, void *context)
{
	struct keel_ep *ep = keel_ep_of_fid(fid);
	struct keel_recv_queue *queue = ep->enabled ? keel_recv_queue_of(ep) : ep->recv_queue;
	struct keel_recv *recv;

	keel_worker_lock(ep->worker);
	recv = keel_posted_find(queue, context);
	if (!recv && !keel_trigger_cancel(ep, context)) {
		const void *posted_as = keel_trigger_posted_as(ep, context);

		recv = posted_as ? keel_posted_find(queue, posted_as) : NULL;
	}
	if (recv)
		keel_recv_fail(queue, recv, KEEL_CAUSE_CANCELED);
	keel_worker_unlock(ep->worker);
	/* An operation that is past canceling completes as usual, which is no error. */
	return 0;
}

struct fi_ops_ep keel_recv_ep_ops =
	KEEL_EP_OPS(keel_recv_cancel, keel_recv_queue_get_option, keel_recv_queue_set_option);

bool keel_recv_awaits_any(const struct keel_engine *engine)
{
	const struct keel_match *match = engine->queue->match;

	return keel_match_awaits_any(&match[0]) || keel_match_awaits_any(&match[1]);
}

struct keel_recv_mark keel_directed_mark(const struct keel_engine *engine)
{
	const struct keel_match *match = engine->queue->match;

	keel_posted_hash_all(engine->queue);
	return (struct keel_recv_mark){ { match[0].next_order, match[1].next_order } };
}

bool keel_directed_fail(struct keel_source *source, struct keel_recv_mark before, int cause)
{
	struct keel_recv_queue *queue = source->engine->queue;
	struct keel_recv *recv, *next;
	bool found = false;

	keel_posted_hash_all(queue);
	if (keel_source_is_awaited(source))
		keel_posted_index_all(queue);
	keel_list_for_each_safe(recv, next, &source->receives, node) {
		if (recv->posted.order < before.order[!!(recv->slot.flags & FI_TAGGED)]) {
			keel_recv_fail(queue, recv, cause);
			found = true;
		}
	}
	return found;
}
