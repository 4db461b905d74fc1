/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posted receives, and messages that came before theirs. It is an object of its own, so that
 * endpoints can share one. proto/recv.h has the operations.
 */
#ifndef KEEL_PROTO_RECV_QUEUE_H
#define KEEL_PROTO_RECV_QUEUE_H

#include "proto/match.h"
#include "util/pool.h"

/*
 * A plain receive that has no other of its kind beside it, as a blocking call's mostly has not.
 * It stays out of the tables until they are next used; keel_recv_queue_settle() puts it there.
 */
struct keel_lone_recv {
	uint16_t takes; /* keel_header_kind() of the messages that it is for; 0 if there is none */
	struct keel_pattern pattern;
	void *context;
	void *buf;
	size_t len;
};

struct keel_recv_queue {
	struct keel_lone_recv lone; /* while there is one, `receives` has a free object for it */
	struct keel_match match[2]; /* untagged, tagged */
	struct keel_pool receives;
	struct keel_hash claimed; /* messages, by the context of the peek that claimed them */
	size_t min_multi_recv;
	int end_cause; /* set once no more messages can come */
};

int keel_recv_queue_init(struct keel_recv_queue *queue);
void keel_recv_queue_destroy(struct keel_recv_queue *queue);

void keel_recv_queue_file_lone(struct keel_recv_queue *queue);

/* This comes before any use of `match` or `receives`. */
static inline void keel_recv_queue_settle(struct keel_recv_queue *queue)
{
	if (unlikely(queue->lone.takes))
		keel_recv_queue_file_lone(queue);
}

/* Drops every posted receive, with no completion. */
void keel_recv_queue_withdraw(struct keel_recv_queue *queue);

#endif
