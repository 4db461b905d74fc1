/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/unexpected.h"

#include <stdlib.h>

#include "proto/prefetch.h"
#include "util/log.h"

/* A peer with less than this waiting is not paused: the application may need its next message. */
#define FREE_SHARE (64 * KEEL_KIB)

/* A paused peer is told each time that so much of its backlog has been received. */
#define TELL_EVERY (16 * KEEL_KIB)
#define LEAST_ENVELOPE_LIMIT (128 * KEEL_MIB)
#define LEAST_OVERSHOOT_LIMIT (16 * KEEL_MIB)

enum {
	/* More than the receive buffers and a peer's send queue hold together. */
	MOST_IN_FLIGHT = 1024,
	/* 1.75 MiB, which holds about as many messages as one trimming gives back. */
	MOST_POOL_BLOCKS = 112,
};

static size_t envelope_limit_of(const struct keel_recv_queue *queue)
{
	return keel_max(queue->unexpected_limit / 8, LEAST_ENVELOPE_LIMIT);
}

static void forget_pause(struct keel_source *source)
{
	if (source->pause)
		keel_list_remove(&source->paused_node);
	source->pause = KEEL_PAUSE_NONE;
}

static void send_pause(struct keel_remote *remote)
{
	static const uint8_t types[] = { KEEL_PKT_RESUME, KEEL_PKT_PAUSE, KEEL_PKT_STOP };

	keel_link_send_control(&remote->link,
			       (struct keel_header){ .type = types[remote->source->pause] }, 0,
			       KEEL_TX_AUXILIARY);
}

static void add_told(struct keel_remote *remote)
{
	remote->is_told = true;
	remote->next_told = remote->source->told;
	remote->source->told = remote;
}

static void tell(struct keel_source *source, enum keel_pause pause)
{
	struct keel_recv_queue *queue = source->engine->queue;
	struct keel_remote *remote = source->told, *next;

	if (pause < source->pause)
		source->overshoot = 0;
	forget_pause(source);
	source->pause = pause;
	source->taken = 0;
	if (pause)
		keel_list_append(pause == KEEL_PAUSE_ALL ? &queue->stopped_sources
							 : &queue->paused_sources,
				 &source->paused_node);
	else
		source->told = NULL;
	for (; remote; remote = next) {
		next = remote->next_told;
		remote->is_told = pause;
		send_pause(remote);
	}
}

static void pause_sender(struct keel_recv_queue *queue, struct keel_remote *remote)
{
	enum keel_pause pause = queue->envelope_bytes < envelope_limit_of(queue)
					? KEEL_PAUSE_PAYLOADS
					: KEEL_PAUSE_ALL;
	struct keel_source *source = remote->source;

	if (source->unexpected_bytes < FREE_SHARE || pause <= source->pause)
		return;
	if (pause > queue->worst_pause)
		keel_warn(EP_DATA,
			  "%zu KiB of messages wait for receives, so their senders are %s; post "
			  "the receives sooner, or raise FI_KEEL_UNEXPECTED_LIMIT",
			  queue->unexpected_bytes / KEEL_KIB,
			  pause == KEEL_PAUSE_ALL ? "stopped" : "paused, and keep the payloads");
	queue->worst_pause = keel_max(queue->worst_pause, pause);
	queue->is_throttled = true;
	if (!remote->is_told)
		add_told(remote);
	tell(source, pause);
}

void keel_unexpected_end_session(struct keel_remote *remote, int cause)
{
	struct keel_source *source = remote->source;

	for (struct keel_remote **link = &source->told; remote->is_told;
	     link = &(*link)->next_told) {
		if (*link == remote) {
			*link = remote->next_told;
			remote->is_told = false;
			break;
		}
	}
	if (source->told || remote->parent)
		return;
	forget_pause(source);
	/*
	 * A later client may get this address. Otherwise the overshoot stays, for the next session.
	 */
	if (cause == KEEL_CAUSE_PEER_CLOSED)
		source->overshoot = 0;
}

/*
 * For a message that a pause forbids. The pause may just be held up, as behind a lost packet, so
 * the first remedy is a new connection, which brings it first. False if the session has ended.
 */
static bool tolerate(struct keel_remote *remote, size_t cost)
{
	size_t share = keel_max(
		keel_max(remote->engine->queue->unexpected_limit / 32, LEAST_OVERSHOOT_LIMIT),
		MOST_IN_FLIGHT * remote->engine->rx_eager_size);
	size_t before = remote->source->overshoot, limit = 0;

	for (const struct keel_remote *told = remote->source->told; told; told = told->next_told)
		limit += share;
	remote->source->overshoot += cost;
	if (before >= 2 * limit)
		return keel_link_end(&remote->link, KEEL_CAUSE_FLOW_CONTROL);
	if (before < limit && before + cost >= limit)
		keel_link_fail(&remote->link, KEEL_CAUSE_FLOW_CONTROL);
	return true;
}

/* A pool gives memory back slowly, so a flood takes the rest from the heap. */
static struct keel_message *allocate(struct keel_recv_queue *queue, size_t len)
{
	struct keel_pool *pool = keel_message_pool(queue, len);
	bool is_pooled = pool && (pool->free || pool->block_count < MOST_POOL_BLOCKS);
	struct keel_message *message =
		is_pooled ? keel_pool_get(pool) : malloc(sizeof(*message) + len);

	if (message)
		message->is_on_heap = !is_pooled;
	return message;
}

KEEL_INLINE void fill_in(struct keel_message *message, const struct keel_header *header, size_t len,
			 bool is_rndv)
{
	message->data = keel_header_data(header);
	message->len = len;
	message->data_flag = header->flags & KEEL_HEADER_DATA;
	message->is_rndv = is_rndv;
	message->is_envelope = false;
}

KEEL_INLINE void count_message(struct keel_source *source, size_t len, bool is_rndv)
{
	struct keel_engine *engine = source->engine;

	keel_engine_count_copy(engine, is_rndv ? 0 : len);
	engine->links.totals->unexpected++;
	source->unexpected_rts += is_rndv;
	source->unexpected_bytes += keel_message_cost(len);
	if (source->unexpected_bytes == keel_message_cost(len))
		keel_list_append(&engine->unexpected_sources, &source->engine_node);
}

struct keel_message *keel_unexpected_add(struct keel_remote *remote,
					 const struct keel_header *header, const void *payload,
					 size_t len)
{
	bool is_rndv = header->type == KEEL_PKT_RTS;
	struct keel_recv_queue *queue = remote->engine->queue;
	struct keel_source *source = remote->source;
	struct keel_message *message;
	bool is_envelope = false;

	if (unlikely(source->pause)) {
		if (!remote->is_told) {
			add_told(remote);
			send_pause(remote);
		}
		is_envelope = is_rndv || len <= KEEL_ENVELOPE_SIZE;
		if ((!is_envelope || source->pause == KEEL_PAUSE_ALL) &&
		    !tolerate(remote, keel_message_cost(len)))
			return NULL;
	}
	message = allocate(queue, len);
	if (!message || keel_match_add_unexpected(keel_match_for(remote, header), &message->entry,
						  le64toh(header->arg), source)) {
		if (message)
			keel_message_release(queue, message, len);
		keel_link_end(&remote->link, KEEL_CAUSE_NO_MEMORY);
		return NULL;
	}
	queue->unexpected_bytes += keel_message_cost(len);
	fill_in(message, header, len, is_rndv);
	count_message(source, len, is_rndv);
	keel_copy(message->payload, payload, len);
	message->is_envelope = is_envelope;
	if (is_envelope)
		queue->envelope_bytes += keel_message_cost(len);
	if (unlikely(is_envelope || queue->unexpected_bytes >= queue->unexpected_limit))
		pause_sender(queue, remote);
	return message;
}

static struct keel_rts *rts_of(struct keel_message *message)
{
	return (void *)message->payload;
}

static size_t cost_of_prefetch(const struct keel_rts *rts)
{
	return sizeof(struct keel_prefetch) + rts->body.position;
}

void keel_unexpected_prefetch(struct keel_message *message)
{
	struct keel_source *source = message->entry.source;
	struct keel_recv_queue *queue = source->engine->queue;
	struct keel_rts *rts = rts_of(message);

	if (rts->body.position > KEEL_PREFETCH_SIZE || source->pause ||
	    queue->unexpected_bytes + cost_of_prefetch(rts) > queue->unexpected_limit)
		return;
	keel_prefetch_start(rts);
	if (!rts->prefetch)
		return;
	source->unexpected_bytes += cost_of_prefetch(rts);
	queue->unexpected_bytes += cost_of_prefetch(rts);
}

size_t keel_unexpected_release_rts(struct keel_message *message)
{
	struct keel_source *source = message->entry.source;
	const struct keel_rts *rts = rts_of(message);

	source->unexpected_rts--;
	if (!rts->prefetch)
		return 0;
	keel_prefetch_release(rts->prefetch);
	source->unexpected_bytes -= cost_of_prefetch(rts);
	source->engine->queue->unexpected_bytes -= cost_of_prefetch(rts);
	return cost_of_prefetch(rts);
}

void keel_unexpected_add_eager(struct keel_remote *remote, const struct keel_header *header,
			       const void *payload, size_t len, struct keel_match *match,
			       struct keel_recv_queue *queue)
{
	size_t bytes = queue->unexpected_bytes + keel_message_cost(len);
	struct keel_pool *pool = keel_message_pool(queue, len);
	struct keel_message *message;
	struct keel_source *source;

	if (unlikely(!pool || !pool->free || queue->is_throttled || match->first_index ||
		     bytes >= queue->unexpected_limit)) {
		keel_unexpected_add(remote, header, payload, len);
		return;
	}
	queue->unexpected_bytes = bytes;
	keel_forget_loads();
	message = keel_pool_pop(pool);
	fill_in(message, header, len, false);
	message->is_on_heap = false;
	keel_forget_loads();
	source = remote->source;
	keel_match_list_unexpected(match, &message->entry, le64toh(header->arg), source);
	count_message(source, len, false);
	keel_copy(message->payload, payload, len);
}

static void tell_all(struct keel_list *sources, enum keel_pause pause)
{
	while (!keel_list_empty(sources))
		tell(keel_container_of(sources->next, struct keel_source, paused_node), pause);
}

void keel_unexpected_ease_pauses(struct keel_recv_queue *queue, struct keel_source *source,
				 size_t freed)
{
	source->taken += freed;
	source->overshoot = keel_min(source->overshoot, source->unexpected_bytes);
	if (source->pause && !source->unexpected_bytes)
		tell(source, KEEL_PAUSE_NONE);
	if (queue->envelope_bytes <= envelope_limit_of(queue) / 4 * 3)
		tell_all(&queue->stopped_sources, KEEL_PAUSE_PAYLOADS);
	if (queue->unexpected_bytes <= queue->unexpected_limit / 4 * 3)
		tell_all(&queue->paused_sources, KEEL_PAUSE_NONE);
	if (source->pause == KEEL_PAUSE_PAYLOADS && source->taken >= TELL_EVERY &&
	    keel_list_empty(&source->told->link.pending[KEEL_PENDING_CONTROL]))
		tell(source, KEEL_PAUSE_PAYLOADS);
	queue->is_throttled = queue->unexpected_bytes > 0;
}

void keel_unexpected_claim(struct keel_message *message, const void *context)
{
	struct keel_engine *engine = message->entry.source->engine;

	keel_hash_insert(&engine->queue->claimed, &message->entry.node, (uintptr_t)context);
	keel_list_append(&engine->claimed, &message->entry.by_source);
}

static void unclaim(struct keel_recv_queue *queue, struct keel_message *message)
{
	keel_hash_remove(&queue->claimed, &message->entry.node);
	keel_list_remove(&message->entry.by_source);
}

struct keel_message *keel_unexpected_take_claimed(struct keel_recv_queue *queue,
						  const void *context)
{
	struct keel_hash_node *node = keel_hash_find(&queue->claimed, (uintptr_t)context);
	struct keel_message *message;

	if (!node)
		return NULL;
	message = keel_container_of(node, struct keel_message, entry.node);
	unclaim(queue, message);
	return message;
}

static bool is_orphan(struct keel_message *message)
{
	const struct keel_rts *rts = rts_of(message);

	return message->is_rndv && !keel_rts_is_live(rts) &&
	       (!rts->prefetch || rts->prefetch->cause);
}

/* Gives the source's unclaimed messages, or only its orphans, to `drop`. Counts them. */
static size_t drop_from(struct keel_source *source, bool only_orphans,
			void (*drop)(struct keel_message *message))
{
	struct keel_message *message, *next;
	size_t dropped = 0;

	for (int tagged = 0; tagged <= 1; tagged++) {
		struct keel_match *match = &source->engine->queue->match[tagged];

		keel_list_for_each_safe(message, next, &source->unexpected[tagged],
					entry.by_source) {
			if (only_orphans && !is_orphan(message))
				continue;
			keel_match_remove_unexpected(match, &message->entry);
			drop(message);
			dropped++;
		}
	}
	return dropped;
}

size_t keel_unexpected_drop_orphans(struct keel_source *source)
{
	return source->unexpected_rts ? drop_from(source, true, keel_unexpected_free) : 0;
}

void keel_unexpected_drop_engine(struct keel_engine *engine,
				 void (*drop)(struct keel_message *message))
{
	struct keel_source *source, *next_source;
	struct keel_message *message, *next;

	keel_list_for_each_safe(source, next_source, &engine->unexpected_sources, engine_node)
		drop_from(source, false, drop);
	keel_list_for_each_safe(message, next, &engine->claimed, entry.by_source) {
		unclaim(engine->queue, message);
		drop(message);
	}
}

static void free_uncounted(struct keel_recv_queue *queue, struct keel_message *message)
{
	if (message->is_rndv && rts_of(message)->prefetch)
		keel_prefetch_release(rts_of(message)->prefetch);
	keel_message_release(queue, message, message->len);
}

void keel_unexpected_free_all(struct keel_recv_queue *queue)
{
	struct keel_message *message, *next;

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(queue->match); i++) {
		keel_list_for_each_safe(message, next, &queue->match[i].arrivals, entry.arrival)
			free_uncounted(queue, message);
	}
	for (size_t i = 0; i < queue->claimed.bucket_count; i++) {
		keel_list_for_each_safe(message, next, &queue->claimed.buckets[i], entry.node.chain)
			free_uncounted(queue, message);
	}
}
