/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/unexpected.h"

#include <stdlib.h>

#include "util/log.h"

/* A peer with less than this waiting is not paused: the application may need its next message. */
#define FREE_SHARE (64 * KEEL_KIB)

/* The allocator's share, and the hash table's. */
enum {
	BOOKKEEPING = 32
};

static size_t cost_of(const struct keel_message *message)
{
	return sizeof(*message) + message->len + BOOKKEEPING;
}

static size_t limit_of(const struct keel_recv_queue *queue)
{
	return queue->owner->domain->settings.unexpected_limit;
}

static void pause_sender(struct keel_recv_queue *queue, struct keel_remote *remote)
{
	struct keel_source *source = remote->source;

	if (source->unexpected_bytes < FREE_SHARE || source->paused_link)
		return;
	if (!queue->limit_logged)
		keel_warn(EP_DATA,
			  "%zu KiB of messages wait for receives, so their senders are "
			  "paused; post the receives sooner, or raise FI_KEEL_UNEXPECTED_LIMIT",
			  queue->unexpected_bytes / KEEL_KIB);
	queue->limit_logged = true;
	source->paused_link = &remote->link;
	keel_list_append(&queue->paused_sources, &source->paused_node);
	keel_link_send_control(&remote->link, (struct keel_header){ .type = KEEL_PKT_PAUSE }, 0, 0);
}

void keel_unexpected_forget_pause(struct keel_remote *remote)
{
	if (remote->source->paused_link != &remote->link)
		return;
	remote->source->paused_link = NULL;
	keel_list_remove(&remote->source->paused_node);
}

static void resume_sender(struct keel_source *source)
{
	struct keel_link *link = source->paused_link;

	keel_unexpected_forget_pause(keel_remote_of(link));
	keel_link_send_control(link, (struct keel_header){ .type = KEEL_PKT_RESUME }, 0, 0);
}

void keel_unexpected_add(struct keel_remote *remote, struct keel_match *match,
			 const struct keel_envelope *envelope, const void *payload, bool is_rndv)
{
	size_t len = is_rndv ? sizeof(struct keel_rts) : envelope->len;
	struct keel_message *message = malloc(sizeof(*message) + len);
	struct keel_recv_queue *queue = remote->engine->queue;

	if (!message) {
		keel_link_end(&remote->link, KEEL_CAUSE_NO_MEMORY);
		return;
	}
	message->entry.tag = envelope->tag;
	message->entry.source = remote->source;
	message->data = envelope->data;
	message->len = len;
	message->has_data = envelope->flags;
	message->is_rndv = is_rndv;
	keel_copy(message->payload, payload, len);
	keel_engine_count_copy(remote->engine, is_rndv ? 0 : len);
	keel_match_add_unexpected(match, &message->entry);
	remote->source->unexpected_bytes += cost_of(message);
	queue->unexpected_bytes += cost_of(message);
	if (unlikely(queue->unexpected_bytes >= limit_of(queue)))
		pause_sender(queue, remote);
}

void keel_unexpected_free(struct keel_message *message)
{
	struct keel_source *source = message->entry.source;
	struct keel_recv_queue *queue = source->engine->queue;

	source->unexpected_bytes -= cost_of(message);
	queue->unexpected_bytes -= cost_of(message);
	free(message);
	if (unlikely(source->paused_link) && !source->unexpected_bytes)
		resume_sender(source);
	while (unlikely(!keel_list_empty(&queue->paused_sources)) &&
	       queue->unexpected_bytes <= limit_of(queue) / 4 * 3)
		resume_sender(keel_container_of(queue->paused_sources.next, struct keel_source,
						paused_node));
}

/* Those of one source, or with NULL of all of the engine's. */
static size_t drop_unclaimed(struct keel_engine *engine, const struct keel_source *source)
{
	struct keel_message *message, *next;
	size_t dropped = 0;

	for (int tagged = 0; tagged <= 1; tagged++) {
		struct keel_match *match = &engine->queue->match[tagged];

		keel_list_for_each_safe(message, next, &match->arrivals, entry.arrival) {
			if (source ? message->entry.source != source
				   : message->entry.source->engine != engine)
				continue;
			keel_match_remove_unexpected(match, &message->entry);
			keel_unexpected_free(message);
			dropped++;
		}
	}
	return dropped;
}

size_t keel_unexpected_drop_source(struct keel_source *source)
{
	return source->unexpected_bytes ? drop_unclaimed(source->engine, source) : 0;
}

void keel_unexpected_drop_engine(struct keel_engine *engine)
{
	struct keel_hash *claimed = &engine->queue->claimed;
	struct keel_message *message, *next;

	drop_unclaimed(engine, NULL);
	for (size_t i = 0; i < claimed->bucket_count; i++) {
		keel_list_for_each_safe(message, next, &claimed->buckets[i], entry.node.chain) {
			if (message->entry.source->engine != engine)
				continue;
			keel_hash_remove(claimed, &message->entry.node);
			keel_unexpected_free(message);
		}
	}
}

void keel_unexpected_free_all(struct keel_recv_queue *queue)
{
	struct keel_hash *tables[] = { &queue->match[0].unexpected, &queue->match[1].unexpected,
				       &queue->claimed };
	struct keel_message *message, *next;

	for (size_t table = 0; table < KEEL_ARRAY_SIZE(tables); table++) {
		for (size_t i = 0; i < tables[table]->bucket_count; i++) {
			keel_list_for_each_safe(message, next, &tables[table]->buckets[i],
						entry.node.chain)
				free(message);
		}
	}
}
