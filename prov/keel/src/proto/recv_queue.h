/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posted receives, and messages that came before theirs. It is an object of its own, so that
 * endpoints can share one. proto/recv.h has the operations.
 */
#ifndef KEEL_PROTO_RECV_QUEUE_H
#define KEEL_PROTO_RECV_QUEUE_H

#include "proto/match.h"
#include "util/pool.h"

struct keel_recv_queue {
	struct keel_match match[2]; /* untagged, tagged */
	struct keel_pool receives;
	struct keel_hash claimed; /* messages, by the context of the peek that claimed them */
	size_t min_multi_recv;
	int end_cause; /* set once no more messages can come */
};

int keel_recv_queue_init(struct keel_recv_queue *queue);
void keel_recv_queue_destroy(struct keel_recv_queue *queue);

/* Drops every posted receive, with no completion. */
void keel_recv_queue_withdraw(struct keel_recv_queue *queue);

#endif
