/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Messages that came before their receive. Each is copied out, and takes memory by its size. Above
 * FI_KEEL_UNEXPECTED_LIMIT, a sender that has 64 KiB or more waiting is told to keep its payloads
 * and send only envelopes. Those have a limit of their own, at which it is told to stop.
 */
#ifndef KEEL_PROTO_UNEXPECTED_H
#define KEEL_PROTO_UNEXPECTED_H

#include <stdlib.h>

#include "proto/slot.h"

struct keel_message {
	struct keel_unexpected entry;
	uint64_t data;
	uint32_t len;	   /* of `payload` */
	bool is_rndv;	   /* `payload` is a struct keel_rts */
	bool is_on_heap;   /* and not in a pool */
	bool is_envelope;  /* it counts in its queue's `envelope_bytes` */
	uint8_t data_flag; /* KEEL_HEADER_DATA, or 0 */
	uint64_t payload[];
};

/* Keeps `len` bytes: an eager payload, or for RTS a struct keel_rts. NULL has ended the session. */
struct keel_message *keel_unexpected_add(struct keel_remote *remote,
					 const struct keel_header *header, const void *payload,
					 size_t len);
/* The same for an eager message, given its match and queue. A short one makes only a tail call. */
void keel_unexpected_add_eager(struct keel_remote *remote, const struct keel_header *header,
			       const void *payload, size_t len, struct keel_match *match,
			       struct keel_recv_queue *queue);
/* Has a rendezvous read into a buffer of keel's, if it is short and there is room. */
void keel_unexpected_prefetch(struct keel_message *message);

/* These two are for keel_unexpected_free(). The first returns the bytes that it has counted off. */
size_t keel_unexpected_release_rts(struct keel_message *message);
void keel_unexpected_ease_pauses(struct keel_recv_queue *queue, struct keel_source *source,
				 size_t freed);

/* Sets a message that was removed from its match aside, for the receive with this context. */
void keel_unexpected_claim(struct keel_message *message, const void *context);
/* NULL if no message was claimed with this context. */
struct keel_message *keel_unexpected_take_claimed(struct keel_recv_queue *queue,
						  const void *context);

/* Drops the source's unclaimed envelopes whose payloads are gone, and returns their number. */
size_t keel_unexpected_drop_orphans(struct keel_source *source);
/* Takes all that came through the engine out of the tables, for `drop` to free. */
void keel_unexpected_drop_engine(struct keel_engine *engine,
				 void (*drop)(struct keel_message *message));
/* For a queue that is destroyed. The sources may be gone. */
void keel_unexpected_free_all(struct keel_recv_queue *queue);
void keel_unexpected_end_session(struct keel_remote *remote, int cause);

/* What a message counts for, with the allocator's share and a hash table's. */
static inline size_t keel_message_cost(size_t len)
{
	return sizeof(struct keel_message) + len + 32;
}

/* NULL if none is for this length. */
static inline struct keel_pool *keel_message_pool(struct keel_recv_queue *queue, size_t len)
{
	size_t index = len / KEEL_MESSAGE_STEP;

	return likely(index < KEEL_MESSAGE_SIZES) ? &queue->short_messages[index] : NULL;
}

static inline void keel_message_release(struct keel_recv_queue *queue, struct keel_message *message,
					size_t len)
{
	if (message->is_on_heap)
		free(message);
	else
		keel_pool_put(keel_message_pool(queue, len), message);
}

KEEL_INLINE void keel_unexpected_uncount(struct keel_recv_queue *queue, struct keel_source *source,
					 size_t len)
{
	source->unexpected_bytes -= keel_message_cost(len);
	if (!source->unexpected_bytes)
		keel_list_remove(&source->engine_node);
	queue->unexpected_bytes -= keel_message_cost(len);
}

/* For one that is in no table any more. */
static inline void keel_unexpected_free(struct keel_message *message)
{
	struct keel_source *source = message->entry.source;
	struct keel_recv_queue *queue = source->engine->queue;
	size_t len = message->len, freed = keel_message_cost(len);

	if (unlikely(message->is_rndv))
		freed += keel_unexpected_release_rts(message);
	keel_unexpected_uncount(queue, source, len);
	if (message->is_envelope)
		queue->envelope_bytes -= keel_message_cost(len);
	keel_message_release(queue, message, len);
	if (unlikely(queue->is_throttled))
		keel_unexpected_ease_pauses(queue, source, freed);
}

static inline struct keel_message *keel_message_of(struct keel_unexpected *entry)
{
	return entry ? keel_container_of(entry, struct keel_message, entry) : NULL;
}

static inline uint64_t keel_message_flags(const struct keel_message *message)
{
	return message->data_flag * (FI_REMOTE_CQ_DATA / KEEL_HEADER_DATA);
}

static inline struct keel_envelope keel_message_envelope(const struct keel_message *message)
{
	const struct keel_rts *rts = (const void *)message->payload;

	return (struct keel_envelope){
		.tag = message->entry.tag,
		.data = message->data,
		.len = message->is_rndv ? rts->body.position : message->len,
		.flags = keel_message_flags(message),
		.source = message->entry.source,
	};
}

#endif
