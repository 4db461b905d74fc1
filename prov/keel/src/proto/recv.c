/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/recv.h"

#include <stdlib.h>
#include <string.h>

#include "nic/cause.h"
#include "proto/fetch.h"
#include "util/log.h"

enum {
	DEFAULT_MIN_MULTI_RECV = 64
};

/* A message that waits for its receive. It is copied out, and takes memory by its size. */
struct message {
	struct keel_waiting waiting;
	uint64_t data;
	uint32_t len; /* of `payload` */
	bool has_data;
	bool announced; /* `payload` is a struct keel_announcement */
	uint64_t payload[];
};

int keel_recv_queue_init(struct keel_recv_queue *queue)
{
	*queue = (struct keel_recv_queue){ .min_multi_recv = DEFAULT_MIN_MULTI_RECV };
	keel_pool_init(&queue->receives, sizeof(struct keel_recv));
	if (keel_match_init(&queue->match[0]) || keel_match_init(&queue->match[1]) ||
	    keel_hash_init(&queue->claimed))
		return -FI_ENOMEM;
	return 0;
}

static void free_messages(struct keel_hash *hash)
{
	struct message *message, *next;

	for (size_t i = 0; i < hash->bucket_count; i++) {
		keel_list_for_each_safe(message, next, &hash->buckets[i], waiting.node.chain)
			free(message);
	}
}

void keel_recv_queue_destroy(struct keel_recv_queue *queue)
{
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(queue->match); i++) {
		free_messages(&queue->match[i].waiting);
		keel_match_destroy(&queue->match[i]);
	}
	free_messages(&queue->claimed);
	keel_hash_destroy(&queue->claimed);
	keel_pool_destroy(&queue->receives);
}

void keel_recv_queue_file_lone(struct keel_recv_queue *queue)
{
	struct keel_lone_recv *lone = &queue->lone;
	uint64_t kind = lone->takes == keel_eager_kind(true) ? FI_TAGGED : FI_MSG;

	lone->takes = 0;
	keel_recv_post_plain(queue, lone->buf, lone->len, &lone->pattern, lone->context,
			     kind | FI_RECV | FI_COMPLETION);
}

void keel_recv_queue_withdraw(struct keel_recv_queue *queue)
{
	struct keel_list unposted;

	keel_recv_queue_settle(queue);
	keel_list_init(&unposted);
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(queue->match); i++)
		keel_match_unpost_all(&queue->match[i], &unposted);
}

static void finish_canceled(struct keel_engine *engine, struct keel_recv *recv)
{
	const struct fi_cq_tagged_entry entry = {
		.op_context = recv->slot.context,
		.flags = recv->slot.flags & (KEEL_RX_ENTRY_FLAGS | FI_MULTI_RECV),
		.tag = recv->posted.pattern.tag,
	};

	keel_ep_fail_rx(engine->ep, &entry, 0, recv->cause);
	keel_pool_put(&engine->recv_queue.receives, recv);
}

void keel_slot_finish(struct keel_engine *engine, const struct keel_slot *slot,
		      const struct keel_envelope *envelope, int cause)
{
	struct fi_cq_tagged_entry entry = keel_slot_entry(slot, envelope);
	struct keel_recv *buffer = slot->flags & FI_MULTI_RECV ? slot->buffer : NULL;
	bool last = buffer && !--buffer->pieces && buffer->unposted;
	uint64_t flags = slot->flags;

	if (last && !buffer->cause) {
		entry.flags |= FI_MULTI_RECV;
		flags |= FI_COMPLETION;
	}
	if (cause) {
		entry.len = 0;
		keel_ep_fail_rx(engine->ep, &entry, 0, cause);
	} else if (envelope->len > slot->capacity) {
		entry.len = slot->capacity;
		keel_ep_fail_rx(engine->ep, &entry, envelope->len - entry.len,
				KEEL_CAUSE_TRUNCATED);
	} else {
		keel_ep_finish_rx(engine->ep, &entry, envelope->origin->addr, flags);
	}
	if (last && buffer->cause)
		finish_canceled(engine, buffer);
	else if (last)
		keel_pool_put(&engine->recv_queue.receives, buffer);
}

/* Takes room for a message from a posted receive. Returns true if the receive is still posted. */
static bool take_slot(struct keel_engine *engine, struct keel_recv *recv, size_t len,
		      struct keel_slot *slot)
{
	struct keel_match *match = keel_recv_match(engine, recv->slot.flags & FI_TAGGED);
	struct keel_slot *room = &recv->slot;

	*slot = *room;
	if (!(room->flags & FI_MULTI_RECV)) {
		keel_match_unpost(match, &recv->posted);
		keel_pool_put(&engine->recv_queue.receives, recv);
		return false;
	}
	slot->buffer = recv;
	slot->capacity = keel_min(len, room->capacity);
	room->capacity -= slot->capacity;
	room->iov[0] = keel_iov_at(room->iov, 1, slot->capacity);
	recv->pieces++;
	recv->unposted = !room->capacity || room->capacity < engine->recv_queue.min_multi_recv;
	if (recv->unposted)
		keel_match_unpost(match, &recv->posted);
	return !recv->unposted;
}

static void fill_slot(struct keel_engine *engine, const struct keel_slot *slot,
		      const struct keel_envelope *envelope, const void *payload, bool announced)
{
	if (announced) {
		keel_fetch_start(payload, slot, envelope);
		return;
	}
	keel_iov_scatter(slot->iov, slot->iov_count, 0, payload,
			 keel_min(envelope->len, slot->capacity));
	keel_engine_count_copy(engine, keel_min(envelope->len, slot->capacity));
	keel_slot_finish(engine, slot, envelope, KEEL_CAUSE_NONE);
}

static struct keel_link *origin_of(const struct message *message)
{
	return (struct keel_link *)message->waiting.source;
}

static void free_message(struct message *message)
{
	origin_of(message)->kept_messages--;
	free(message);
}

static bool keep_message(struct keel_match *match, const struct keel_envelope *envelope,
			 const void *payload, bool announced)
{
	size_t len = announced ? sizeof(struct keel_announcement) : envelope->len;
	struct message *message = malloc(sizeof(*message) + len);

	if (!message)
		return false;
	message->waiting.tag = envelope->tag;
	message->waiting.source = envelope->origin;
	message->data = envelope->data;
	message->len = len;
	message->has_data = envelope->flags;
	message->announced = announced;
	memcpy(message->payload, payload, len);
	keel_engine_count_copy(envelope->origin->engine, announced ? 0 : len);
	keel_match_add_waiting(match, &message->waiting);
	origin_of(message)->kept_messages++;
	return true;
}

bool keel_recv_deliver(struct keel_link *link, const struct keel_header *header,
		       struct keel_recv *recv, const void *payload, size_t len, bool announced)
{
	const struct keel_envelope envelope = keel_envelope_of(link, header, len);
	struct keel_engine *engine = link->engine;
	struct keel_slot slot;

	if (!recv)
		return keep_message(keel_recv_match(engine, header->flags & KEEL_HEADER_TAGGED),
				    &envelope, payload, announced);
	take_slot(engine, recv, len, &slot);
	fill_slot(engine, &slot, &envelope, payload, announced);
	return true;
}

static struct message *find_message(struct keel_match *match, const struct keel_pattern *pattern)
{
	struct keel_waiting *waiting = keel_match_find_waiting(match, pattern);

	return waiting ? keel_container_of(waiting, struct message, waiting) : NULL;
}

static struct keel_envelope open_envelope(const struct message *message)
{
	const struct keel_announcement *announcement = (const void *)message->payload;

	return (struct keel_envelope){
		.tag = message->waiting.tag,
		.data = message->data,
		.len = message->announced ? announcement->body.position : message->len,
		.flags = message->has_data ? FI_REMOTE_CQ_DATA : 0,
		.origin = message->waiting.source,
	};
}

/* A probe is always answered, and is not counted as a receive. */
static void report_probe(struct keel_engine *engine, const struct keel_slot *slot,
			 const struct message *message)
{
	const struct keel_envelope envelope = open_envelope(message);
	const struct fi_cq_tagged_entry entry = keel_slot_entry(slot, &envelope);

	keel_cq_write(engine->ep->rx.cq, &entry, envelope.origin->addr);
}

static void discard(struct message *message)
{
	if (message->announced)
		keel_fetch_discard((const void *)message->payload);
	free_message(message);
}

static void peek(struct keel_engine *engine, const struct keel_slot *slot,
		 const struct keel_pattern *pattern)
{
	struct keel_match *match = keel_recv_match(engine, true);
	struct message *message = find_message(match, pattern);

	if (!message) {
		const struct fi_cq_tagged_entry miss = { .op_context = slot->context,
							 .flags = slot->flags & KEEL_RX_ENTRY_FLAGS,
							 .tag = pattern->tag };

		keel_ep_fail_rx(engine->ep, &miss, 0, KEEL_CAUSE_NO_MESSAGE);
		return;
	}
	report_probe(engine, slot, message);
	if (slot->flags & (FI_CLAIM | FI_DISCARD))
		keel_match_remove_waiting(match, &message->waiting);
	if (slot->flags & FI_DISCARD)
		discard(message);
	else if (slot->flags & FI_CLAIM)
		keel_hash_insert(&engine->recv_queue.claimed, &message->waiting.node,
				 (uintptr_t)slot->context);
}

static int receive_claimed(struct keel_engine *engine, const struct keel_slot *slot)
{
	struct keel_hash *claimed = &engine->recv_queue.claimed;
	struct keel_hash_node *node = keel_hash_find(claimed, (uintptr_t)slot->context);
	struct keel_envelope envelope;
	struct message *message;

	if (!node) {
		keel_warn(EP_DATA,
			  "FI_CLAIM needs the context of the peek that claimed the message");
		return -FI_EINVAL;
	}
	keel_hash_remove(claimed, node);
	message = keel_container_of(node, struct message, waiting.node);
	if (slot->flags & FI_DISCARD) {
		report_probe(engine, slot, message);
		discard(message);
		return 0;
	}
	envelope = open_envelope(message);
	fill_slot(engine, slot, &envelope, message->payload, message->announced);
	free_message(message);
	return 0;
}

/* For a receive that is no longer posted. A multi-receive buffer waits for its last piece. */
static void take_back(struct keel_engine *engine, struct keel_recv *recv, int cause)
{
	recv->unposted = true;
	recv->cause = cause;
	if (!(recv->slot.flags & FI_MULTI_RECV) || !recv->pieces)
		finish_canceled(engine, recv);
}

static int post(struct keel_engine *engine, const struct keel_slot *whole,
		const struct keel_pattern *pattern)
{
	struct keel_match *match = keel_recv_match(engine, whole->flags & FI_TAGGED);
	struct keel_recv *recv = keel_pool_get(&engine->recv_queue.receives);
	struct message *message;
	bool posted = true;

	if (!recv)
		return -FI_ENOMEM;
	*recv = (struct keel_recv){ .posted.pattern = *pattern, .slot = *whole };
	keel_match_post(match, &recv->posted);
	while (posted && (message = find_message(match, pattern))) {
		const struct keel_envelope envelope = open_envelope(message);
		struct keel_slot slot;

		keel_match_remove_waiting(match, &message->waiting);
		posted = take_slot(engine, recv, envelope.len, &slot);
		fill_slot(engine, &slot, &envelope, message->payload, message->announced);
		free_message(message);
	}
	if (posted && engine->recv_queue.end_cause) {
		keel_match_unpost(match, &recv->posted);
		take_back(engine, recv, engine->recv_queue.end_cause);
	}
	return 0;
}

ssize_t keel_recv_post(struct keel_engine *engine, const struct fi_msg_tagged *msg,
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
	} else if (!engine->ep->rx.cq) {
		return -FI_ENOCQ;
	}
	if (flags & FI_PEEK) {
		peek(engine, &slot, &pattern);
		return 0;
	}
	if (flags & FI_CLAIM)
		return receive_claimed(engine, &slot);
	return flags & FI_DISCARD ? -FI_EBADFLAGS : post(engine, &slot, &pattern);
}

void keel_recv_shut_down(struct keel_engine *engine, int cause)
{
	struct keel_recv_queue *queue = &engine->recv_queue;
	struct keel_recv *recv, *next;
	struct keel_list unposted;

	keel_recv_queue_settle(queue);
	queue->end_cause = cause;
	keel_list_init(&unposted);
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(queue->match); i++) {
		queue->match[i].obstacles++;
		keel_match_unpost_all(&queue->match[i], &unposted);
	}
	keel_list_for_each_safe(recv, next, &unposted, posted.node.chain)
		take_back(engine, recv, cause);
}

static void mark_source(struct keel_posted *posted, void *any_source)
{
	struct keel_link *source = (struct keel_link *)posted->pattern.source;

	if (source)
		source->awaited = true;
	else
		*(bool *)any_source = true;
}

bool keel_recv_mark_awaited(struct keel_engine *engine)
{
	bool any_source = false;

	for (int tagged = 0; tagged <= 1; tagged++)
		keel_match_visit_posted(keel_recv_match(engine, tagged), mark_source, &any_source);
	return any_source;
}

struct keel_recv_moment keel_recv_now(struct keel_engine *engine)
{
	return (struct keel_recv_moment){ { keel_recv_match(engine, false)->next_order,
					    keel_recv_match(engine, true)->next_order } };
}

struct failure {
	struct keel_link *source;
	struct keel_recv_moment before;
	int cause;
	bool found;
};

static void fail_if_directed(struct keel_posted *posted, void *argument)
{
	struct failure *failure = argument;
	struct keel_engine *engine = failure->source->engine;
	struct keel_recv *recv = keel_recv_of(posted);
	bool tagged = recv->slot.flags & FI_TAGGED;

	if (posted->pattern.source != failure->source ||
	    posted->order >= failure->before.order[tagged])
		return;
	failure->found = true;
	keel_match_unpost(keel_recv_match(engine, tagged), posted);
	take_back(engine, recv, failure->cause);
}

bool keel_recv_fail_directed(struct keel_link *link, struct keel_recv_moment before, int cause)
{
	struct failure failure = { link, before, cause, false };

	for (int tagged = 0; tagged <= 1; tagged++)
		keel_match_visit_posted(keel_recv_match(link->engine, tagged), fail_if_directed,
					&failure);
	return failure.found;
}

size_t keel_recv_drop_messages(struct keel_link *link)
{
	size_t kept = link->kept_messages;
	struct message *message, *next;

	for (int tagged = 0; tagged <= 1 && link->kept_messages; tagged++) {
		struct keel_match *match = keel_recv_match(link->engine, tagged);

		keel_list_for_each_safe(message, next, &match->arrivals, waiting.arrival) {
			if (origin_of(message) != link)
				continue;
			keel_match_remove_waiting(match, &message->waiting);
			free_message(message);
		}
	}
	return kept - link->kept_messages;
}

static bool has_context(const struct keel_posted *posted, const void *context)
{
	return keel_recv_of((struct keel_posted *)posted)->slot.context == context;
}

void keel_recv_cancel(struct keel_engine *engine, void *context)
{
	for (int tagged = 1; tagged >= 0; tagged--) {
		struct keel_match *match = keel_recv_match(engine, tagged);
		struct keel_recv *recv =
			keel_recv_of(keel_match_search_posted(match, has_context, context));

		if (!recv)
			continue;
		keel_match_unpost(match, &recv->posted);
		take_back(engine, recv, KEEL_CAUSE_CANCELED);
		return;
	}
}
