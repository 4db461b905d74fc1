/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Messages that wait for their receive. Each is copied out, and takes memory by its size. Above
 * FI_KEEL_UNEXPECTED_LIMIT, the peers that have sent most are asked to hold their messages back.
 */
#ifndef KEEL_PROTO_UNEXPECTED_H
#define KEEL_PROTO_UNEXPECTED_H

#include "proto/recv.h"

struct keel_message {
	struct keel_waiting waiting;
	uint64_t data;
	uint32_t len; /* of `payload` */
	bool has_data;
	bool announced; /* `payload` is a struct keel_announcement */
	uint64_t payload[];
};

/* False if there is no memory to keep it. */
bool keel_unexpected_keep(struct keel_link *link, bool tagged, const struct keel_envelope *envelope,
			  const void *payload, bool announced);
/* For one that is in no table any more. */
void keel_unexpected_free(struct keel_message *message);

/* Drops the link's messages that wait unclaimed, and returns how many there were. */
size_t keel_unexpected_drop_link(struct keel_link *link);
/* Drops all that came through the engine. */
void keel_unexpected_drop_engine(struct keel_engine *engine);
/* For a queue that is destroyed. The links may be gone. */
void keel_unexpected_free_all(struct keel_recv_queue *queue);

/* The sender's side: takes a HOLD message. */
void keel_unexpected_handle_hold(struct keel_link *link, const struct keel_header *header);
/* For a session that ends, on both sides. */
void keel_unexpected_forget_holds(struct keel_link *link);

static inline struct keel_message *keel_message_of(struct keel_waiting *waiting)
{
	return waiting ? keel_container_of(waiting, struct keel_message, waiting) : NULL;
}

static inline struct keel_envelope keel_message_envelope(const struct keel_message *message)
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

#endif
