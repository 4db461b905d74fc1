/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posted receives, and messages that came before theirs. It is an object of its own, so that
 * endpoints can share one. proto/recv.h has the operations.
 */
#ifndef KEEL_PROTO_RECV_QUEUE_H
#define KEEL_PROTO_RECV_QUEUE_H

#include "core/ep.h"
#include "proto/match.h"
#include "util/pool.h"

struct keel_engine;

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

	struct keel_ep *owner;	  /* an endpoint, or a shared receive context */
	struct keel_list sharers; /* the engines that receive from such a context */

	/* proto/unexpected.h */
	size_t kept_bytes;
	struct keel_list held_links;
	bool limit_logged;
};

int keel_recv_queue_init(struct keel_recv_queue *queue, struct keel_ep *owner);
void keel_recv_queue_destroy(struct keel_recv_queue *queue);

void keel_recv_queue_file_lone(struct keel_recv_queue *queue);

/* This comes before any use of `match` or `receives`. */
static inline void keel_recv_queue_settle(struct keel_recv_queue *queue)
{
	if (unlikely(queue->lone.takes))
		keel_recv_queue_file_lone(queue);
}

static inline struct keel_match *keel_recv_queue_match(struct keel_recv_queue *queue, bool tagged)
{
	keel_recv_queue_settle(queue);
	return &queue->match[tagged];
}

/* Has the engine take its receives from a shared queue, in place of its own. */
void keel_recv_queue_share(struct keel_recv_queue *queue, struct keel_engine *engine);
/* Whether an engine that shares it still has an adapter. */
bool keel_recv_queue_has_live_sharer(const struct keel_recv_queue *queue);
/* For one that closes: drops its own receives with no completion, and takes none of the shared. */
void keel_recv_queue_withdraw(struct keel_engine *engine);

/* Who reports what concerns no message: a receive that is taken back, or a peek that misses. */
struct keel_ep *keel_recv_queue_reporter(const struct keel_recv_queue *queue);

/* FI_OPT_MIN_MULTI_RECV, for fi_getopt() and fi_setopt(), outside the gate. */
int keel_recv_queue_get_option(const struct keel_recv_queue *queue, int level, int name,
			       void *value, size_t *len);
int keel_recv_queue_set_option(struct keel_recv_queue *queue, int level, int name,
			       const void *value, size_t len);

#endif
