/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/recv.h"

#include "nic/cause.h"
#include "proto/fetch.h"
#include "proto/srx.h"
#include "proto/unexpected.h"
#include "util/log.h"

static struct keel_match *match_of(struct keel_recv_queue *queue, const struct keel_slot *slot)
{
	return keel_recv_queue_match(queue, slot->flags & FI_TAGGED);
}

static void finish_canceled(struct keel_recv_queue *queue, struct keel_recv *recv)
{
	const struct fi_cq_tagged_entry entry = {
		.op_context = recv->slot.context,
		.flags = recv->slot.flags & (KEEL_RX_ENTRY_FLAGS | FI_MULTI_RECV),
		.tag = recv->posted.pattern.tag,
	};

	keel_ep_fail_rx(keel_recv_queue_reporter(queue), &entry, 0, recv->cause);
	keel_pool_put(&queue->receives, recv);
}

void keel_slot_finish(const struct keel_slot *slot, const struct keel_envelope *envelope, int cause)
{
	struct fi_cq_tagged_entry entry = keel_slot_entry(slot, envelope);
	struct keel_recv *buffer = slot->flags & FI_MULTI_RECV ? slot->buffer : NULL;
	bool last = buffer && !--buffer->pieces && buffer->unposted;
	struct keel_ep *ep = envelope->origin->engine->ep;
	uint64_t flags = slot->flags;

	/* The receive is the context's, and has to end even though this endpoint is closing. */
	if (unlikely(ep->shared_rx && keel_ep_is_closing(ep))) {
		ep = keel_recv_queue_reporter(keel_srx_queue_for(envelope->origin->engine));
		cause = KEEL_CAUSE_CANCELED;
	}
	if (last && !buffer->cause) {
		entry.flags |= FI_MULTI_RECV;
		flags |= FI_COMPLETION;
	}
	if (cause) {
		entry.len = 0;
		keel_ep_fail_rx(ep, &entry, 0, cause);
	} else if (envelope->len > slot->capacity) {
		entry.len = slot->capacity;
		keel_ep_fail_rx(ep, &entry, envelope->len - entry.len, KEEL_CAUSE_TRUNCATED);
	} else {
		keel_ep_finish_rx(ep, &entry, envelope->origin->addr, flags);
	}
	if (last && buffer->cause)
		finish_canceled(buffer->queue, buffer);
	else if (last)
		keel_pool_put(&buffer->queue->receives, buffer);
}

/* Takes room for a message from a posted receive. Returns true if the receive is still posted. */
static bool take_slot(struct keel_recv_queue *queue, struct keel_recv *recv, size_t len,
		      struct keel_slot *slot)
{
	struct keel_match *match = match_of(queue, &recv->slot);
	struct keel_slot *room = &recv->slot;

	*slot = *room;
	if (!(room->flags & FI_MULTI_RECV)) {
		keel_match_unpost(match, &recv->posted);
		keel_pool_put(&queue->receives, recv);
		return false;
	}
	slot->buffer = recv;
	slot->capacity = keel_min(len, room->capacity);
	room->capacity -= slot->capacity;
	room->iov[0] = keel_iov_at(room->iov, 1, slot->capacity);
	recv->pieces++;
	recv->unposted = !room->capacity || room->capacity < queue->min_multi_recv;
	if (recv->unposted)
		keel_match_unpost(match, &recv->posted);
	return !recv->unposted;
}

static void fill_slot(const struct keel_slot *slot, const struct keel_envelope *envelope,
		      const void *payload, bool announced)
{
	size_t len = keel_min(envelope->len, slot->capacity);

	if (announced) {
		keel_fetch_start(payload, slot, envelope);
		return;
	}
	keel_iov_scatter(slot->iov, slot->iov_count, 0, payload, len);
	keel_engine_count_copy(envelope->origin->engine, len);
	keel_slot_finish(slot, envelope, KEEL_CAUSE_NONE);
}

static void fill_slot_with(const struct keel_slot *slot, struct keel_message *message)
{
	const struct keel_envelope envelope = keel_message_envelope(message);

	fill_slot(slot, &envelope, message->payload, message->announced);
	keel_unexpected_free(message);
}

bool keel_recv_deliver(struct keel_link *link, const struct keel_header *header,
		       struct keel_recv *recv, const void *payload, size_t len, bool announced)
{
	const struct keel_envelope envelope = keel_envelope_of(link, header, len);
	struct keel_slot slot;

	if (!recv)
		return keel_unexpected_keep(link, header->flags & KEEL_HEADER_TAGGED, &envelope,
					    payload, announced);
	take_slot(link->engine->queue, recv, len, &slot);
	fill_slot(&slot, &envelope, payload, announced);
	return true;
}

/* A probe is always answered, and is not counted as a receive. */
static void report_probe(struct keel_recv_queue *queue, const struct keel_slot *slot,
			 const struct keel_message *message)
{
	const struct keel_envelope envelope = keel_message_envelope(message);
	const struct fi_cq_tagged_entry entry = keel_slot_entry(slot, &envelope);
	struct keel_cq *cq = envelope.origin->engine->ep->rx.cq;

	keel_cq_write(cq ? cq : keel_recv_queue_reporter(queue)->rx.cq, &entry,
		      envelope.origin->addr);
}

static void discard(struct keel_message *message)
{
	if (message->announced)
		keel_fetch_discard((const void *)message->payload);
	keel_unexpected_free(message);
}

static void peek(struct keel_recv_queue *queue, const struct keel_slot *slot,
		 const struct keel_pattern *pattern)
{
	struct keel_match *match = match_of(queue, slot);
	struct keel_message *message = keel_message_of(keel_match_find_waiting(match, pattern));

	if (!message) {
		const struct fi_cq_tagged_entry miss = { .op_context = slot->context,
							 .flags = slot->flags & KEEL_RX_ENTRY_FLAGS,
							 .tag = pattern->tag };

		keel_ep_fail_rx(keel_recv_queue_reporter(queue), &miss, 0, KEEL_CAUSE_NO_MESSAGE);
		return;
	}
	report_probe(queue, slot, message);
	if (slot->flags & (FI_CLAIM | FI_DISCARD))
		keel_match_remove_waiting(match, &message->waiting);
	if (slot->flags & FI_DISCARD)
		discard(message);
	else if (slot->flags & FI_CLAIM)
		keel_hash_insert(&queue->claimed, &message->waiting.node, (uintptr_t)slot->context);
}

static int receive_claimed(struct keel_recv_queue *queue, const struct keel_slot *slot)
{
	struct keel_hash_node *node = keel_hash_find(&queue->claimed, (uintptr_t)slot->context);
	struct keel_message *message;

	if (!node) {
		keel_warn(EP_DATA,
			  "FI_CLAIM needs the context of the peek that claimed the message");
		return -FI_EINVAL;
	}
	keel_hash_remove(&queue->claimed, node);
	message = keel_container_of(node, struct keel_message, waiting.node);
	if (slot->flags & FI_DISCARD) {
		report_probe(queue, slot, message);
		discard(message);
	} else {
		fill_slot_with(slot, message);
	}
	return 0;
}

/* For a receive that is no longer posted. A multi-receive buffer waits for its last piece. */
static void take_back(struct keel_recv_queue *queue, struct keel_recv *recv, int cause)
{
	recv->unposted = true;
	recv->cause = cause;
	if (!(recv->slot.flags & FI_MULTI_RECV) || !recv->pieces)
		finish_canceled(queue, recv);
}

void keel_recv_fail(struct keel_recv_queue *queue, struct keel_recv *recv, int cause)
{
	keel_match_unpost(match_of(queue, &recv->slot), &recv->posted);
	take_back(queue, recv, cause);
}

static int post(struct keel_recv_queue *queue, const struct keel_slot *whole,
		const struct keel_pattern *pattern)
{
	struct keel_match *match = match_of(queue, whole);
	struct keel_recv *recv = keel_pool_get(&queue->receives);
	struct keel_message *message;
	bool posted = true;

	if (!recv)
		return -FI_ENOMEM;
	*recv = (struct keel_recv){ .posted.pattern = *pattern, .slot = *whole, .queue = queue };
	keel_match_post(match, &recv->posted);
	while (posted && (message = keel_message_of(keel_match_find_waiting(match, pattern)))) {
		struct keel_slot slot;

		keel_match_remove_waiting(match, &message->waiting);
		posted = take_slot(queue, recv, keel_message_envelope(message).len, &slot);
		fill_slot_with(&slot, message);
	}
	if (posted && queue->end_cause)
		keel_recv_fail(queue, recv, queue->end_cause);
	return 0;
}

ssize_t keel_recv_post(struct keel_recv_queue *queue, const struct fi_msg_tagged *msg,
		       const struct keel_link *source, uint64_t flags)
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
	} else if (!keel_recv_queue_reporter(queue)->rx.cq) {
		return -FI_ENOCQ;
	}
	if (flags & FI_PEEK) {
		/* A caller that peeks in a loop reads only its misses, which never polls. */
		keel_domain_progress(queue->owner->domain);
		peek(queue, &slot, &pattern);
		return 0;
	}
	if (flags & FI_CLAIM)
		return receive_claimed(queue, &slot);
	return flags & FI_DISCARD ? -FI_EBADFLAGS : post(queue, &slot, &pattern);
}

bool keel_recv_post_among_waiting(struct keel_engine *engine, void *buf, size_t len,
				  const struct keel_pattern *pattern, void *context, uint64_t flags)
{
	struct keel_recv_queue *queue = &engine->recv_queue;
	struct keel_match *match = &queue->match[!!(flags & FI_TAGGED)];
	struct keel_message *message = keel_message_of(keel_match_find_waiting(match, pattern));
	const struct keel_slot slot = { .context = context,
					.flags = flags,
					.iov[0] = { buf, len } };
	struct keel_envelope envelope;
	struct fi_cq_tagged_entry entry;

	if (!message) {
		if (!queue->end_cause)
			keel_recv_post_plain(queue, buf, len, pattern, context, flags);
		return !queue->end_cause;
	}
	if (message->announced || message->len > len)
		return false;
	keel_match_remove_waiting(match, &message->waiting);
	keel_copy(buf, message->payload, message->len);
	keel_engine_count_copy(engine, message->len);
	envelope = keel_message_envelope(message);
	entry = keel_slot_entry(&slot, &envelope);
	keel_ep_finish_rx(engine->ep, &entry, envelope.origin->addr, flags);
	keel_unexpected_free(message);
	/* That may have let a sender go on. */
	if (unlikely(engine->poller->has_extras))
		keel_poller_run_tasks(engine->poller);
	return true;
}

ssize_t keel_recv_call(struct keel_recv_queue *queue, const struct fi_msg_tagged *msg,
		       uint64_t flags)
{
	struct keel_domain *domain = queue->owner->domain;
	ssize_t ret;

	keel_domain_lock(domain);
	ret = keel_recv_post(queue, msg, NULL, flags);
	keel_poller_run_tasks(&domain->poller);
	keel_domain_unlock(domain);
	return ret;
}

void keel_recv_shut_down(struct keel_recv_queue *queue, int cause)
{
	struct keel_recv *recv, *next;
	struct keel_list unposted;

	queue->end_cause = cause;
	keel_list_init(&unposted);
	for (int tagged = 0; tagged <= 1; tagged++) {
		keel_recv_queue_match(queue, tagged)->obstacles++;
		keel_match_unpost_all(&queue->match[tagged], &unposted);
	}
	keel_list_for_each_safe(recv, next, &unposted, posted.node.chain)
		take_back(queue, recv, cause);
}

static bool has_context(const struct keel_posted *posted, const void *context)
{
	return keel_recv_of((struct keel_posted *)posted)->slot.context == context;
}

ssize_t keel_recv_cancel(struct keel_recv_queue *queue, void *context)
{
	struct keel_recv *recv = NULL;

	keel_domain_lock(queue->owner->domain);
	for (int tagged = 1; tagged >= 0 && !recv; tagged--)
		recv = keel_recv_of(keel_match_search_posted(keel_recv_queue_match(queue, tagged),
							     has_context, context));
	if (recv)
		keel_recv_fail(queue, recv, KEEL_CAUSE_CANCELED);
	keel_domain_unlock(queue->owner->domain);
	/* An operation that is past canceling completes as usual, which is no error. */
	return 0;
}
