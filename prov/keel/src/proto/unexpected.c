/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/unexpected.h"

#include <stdlib.h>
#include <string.h>

#include "util/log.h"

/* A peer with less than this waiting is not held back: the application may need its next. */
#define FREE_SHARE (64 * KEEL_KIB)

/* The allocator's share, and the hash table's. */
enum {
	BOOKKEEPING = 32
};

static struct keel_link *origin_of(const struct keel_message *message)
{
	return (struct keel_link *)message->waiting.source;
}

static size_t cost_of(const struct keel_message *message)
{
	return sizeof(*message) + message->len + BOOKKEEPING;
}

static size_t limit_of(const struct keel_recv_queue *queue)
{
	return queue->owner->domain->settings.unexpected_limit;
}

/* It passes what is queued, and so perhaps the one before it; the count says which is the last. */
static void tell_sender(struct keel_link *link, bool hold)
{
	struct keel_tx *tx = keel_link_create_control(link, KEEL_OP_HOLD, 0);

	if (!tx)
		return;
	keel_tx_header(tx)->tag = htole64(++link->holds_sent);
	keel_tx_header(tx)->data = htole64(hold);
	keel_link_enqueue_first(link, tx);
}

static void hold_sender(struct keel_recv_queue *queue, struct keel_link *link)
{
	if (link->origin->kept_bytes < FREE_SHARE || !link->peer_can_hold ||
	    !keel_list_empty(&link->holding))
		return;
	if (!queue->limit_logged)
		keel_warn(EP_DATA,
			  "%zu KiB of messages wait for receives, so their senders are held "
			  "back; post the receives sooner, or raise FI_KEEL_UNEXPECTED_LIMIT",
			  queue->kept_bytes / KEEL_KIB);
	queue->limit_logged = true;
	keel_list_append(&queue->held_links, &link->holding);
	tell_sender(link, true);
}

/* Those that have nothing left waiting, or all. */
static void release_senders(struct keel_recv_queue *queue, bool all)
{
	struct keel_link *link, *next;

	keel_list_for_each_safe(link, next, &queue->held_links, holding) {
		if (all || !link->origin->kept_bytes) {
			keel_list_detach(&link->holding);
			tell_sender(link, false);
		}
	}
}

bool keel_unexpected_keep(struct keel_link *link, bool tagged, const struct keel_envelope *envelope,
			  const void *payload, bool announced)
{
	size_t len = announced ? sizeof(struct keel_announcement) : envelope->len;
	struct keel_message *message = malloc(sizeof(*message) + len);
	struct keel_recv_queue *queue = link->engine->queue;

	if (!message)
		return false;
	message->waiting.tag = envelope->tag;
	message->waiting.source = link->origin;
	message->data = envelope->data;
	message->len = len;
	message->has_data = envelope->flags;
	message->announced = announced;
	memcpy(message->payload, payload, len);
	keel_engine_count_copy(link->engine, announced ? 0 : len);
	keel_match_add_waiting(keel_recv_queue_match(queue, tagged), &message->waiting);
	link->origin->kept_bytes += cost_of(message);
	queue->kept_bytes += cost_of(message);
	if (unlikely(queue->kept_bytes >= limit_of(queue)))
		hold_sender(queue, link);
	return true;
}

void keel_unexpected_free(struct keel_message *message)
{
	struct keel_link *origin = origin_of(message);
	struct keel_recv_queue *queue = origin->engine->queue;
	bool has_room;

	origin->kept_bytes -= cost_of(message);
	queue->kept_bytes -= cost_of(message);
	free(message);
	if (likely(keel_list_empty(&queue->held_links)))
		return;
	has_room = queue->kept_bytes <= limit_of(queue) / 4 * 3;
	if (has_room || !origin->kept_bytes)
		release_senders(queue, has_room);
}

/* Those of one link, or with NULL of all of the engine's. */
static size_t drop_waiting(struct keel_engine *engine, const struct keel_link *link)
{
	struct keel_message *message, *next;
	size_t dropped = 0;

	for (int tagged = 0; tagged <= 1; tagged++) {
		struct keel_match *match = keel_recv_match(engine, tagged);

		keel_list_for_each_safe(message, next, &match->arrivals, waiting.arrival) {
			if (link ? origin_of(message) != link
				 : origin_of(message)->engine != engine)
				continue;
			keel_match_remove_waiting(match, &message->waiting);
			keel_unexpected_free(message);
			dropped++;
		}
	}
	return dropped;
}

size_t keel_unexpected_drop_link(struct keel_link *link)
{
	return link->kept_bytes ? drop_waiting(link->engine, link) : 0;
}

void keel_unexpected_drop_engine(struct keel_engine *engine)
{
	struct keel_hash *claimed = &engine->queue->claimed;
	struct keel_message *message, *next;

	drop_waiting(engine, NULL);
	for (size_t i = 0; i < claimed->bucket_count; i++) {
		keel_list_for_each_safe(message, next, &claimed->buckets[i], waiting.node.chain) {
			if (origin_of(message)->engine != engine)
				continue;
			keel_hash_remove(claimed, &message->waiting.node);
			keel_unexpected_free(message);
		}
	}
}

void keel_unexpected_free_all(struct keel_recv_queue *queue)
{
	struct keel_hash *tables[] = { &queue->match[0].waiting, &queue->match[1].waiting,
				       &queue->claimed };
	struct keel_message *message, *next;

	for (size_t table = 0; table < KEEL_ARRAY_SIZE(tables); table++) {
		for (size_t i = 0; i < tables[table]->bucket_count; i++) {
			keel_list_for_each_safe(message, next, &tables[table]->buckets[i],
						waiting.node.chain)
				free(message);
		}
	}
}

void keel_unexpected_handle_hold(struct keel_link *link, const struct keel_header *header)
{
	if (le64toh(header->tag) <= link->holds_taken)
		return;
	link->holds_taken = le64toh(header->tag);
	link->held_back = header->data;
	link->express_below = 0;
	keel_link_wake(link);
}

void keel_unexpected_forget_holds(struct keel_link *link)
{
	keel_list_detach(&link->holding);
	link->holds_sent = 0;
	link->holds_taken = 0;
	link->held_back = false;
}
