/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Messages that came before their receive. Each is copied out, and takes memory by its size. Above
 * FI_KEEL_UNEXPECTED_LIMIT, a sender that has 64 KiB or more waiting is told to keep its payloads
 * and send only envelopes. Those have a limit of their own, at which it is told to stop.
 */
#ifndef KEEL_PROTO_UNEXPECTED_H
#define KEEL_PROTO_UNEXPECTED_H

#include "proto/slot.h"

struct keel_message {
	struct keel_unexpected entry;
	uint64_t data;
	uint32_t len; /* of `payload` */
	bool has_data;
	bool is_rndv;	  /* `payload` is a struct keel_rts */
	bool is_envelope; /* it counts in its queue's `envelope_bytes` */
	uint64_t payload[];
};

/* Keeps `len` bytes: the eager payload, or `rts` unless that is NULL. Or else the session ends. */
void keel_unexpected_add(struct keel_remote *remote, const struct keel_header *header, size_t len,
			 const struct keel_rts *rts);
/* For one that is in no table any more. */
void keel_unexpected_free(struct keel_message *message);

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

static inline struct keel_message *keel_message_of(struct keel_unexpected *entry)
{
	return entry ? keel_container_of(entry, struct keel_message, entry) : NULL;
}

static inline struct keel_envelope keel_message_envelope(const struct keel_message *message)
{
	const struct keel_rts *rts = (const void *)message->payload;

	return (struct keel_envelope){
		.tag = message->entry.tag,
		.data = message->data,
		.len = message->is_rndv ? rts->body.position : message->len,
		.flags = message->has_data ? FI_REMOTE_CQ_DATA : 0,
		.source = message->entry.source,
	};
}

#endif
