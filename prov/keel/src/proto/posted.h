/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A queue's receives: their memory, and an index that finds them by context and by source.
 *
 * Few receives are ever looked for in those ways, so posting one does not index it. It uses one of
 * a small set of recent objects, and returns there when it ends. That set is indexed, and replaced,
 * when all of it is in use or when the index is needed.
 */
#ifndef KEEL_PROTO_POSTED_H
#define KEEL_PROTO_POSTED_H

#include "proto/recv_queue.h"
#include "util/iov.h"

/* Where one message goes: a whole receive, or a piece of a multi-receive buffer. */
struct keel_slot {
	void *context;
	uint64_t flags;
	size_t capacity;
	size_t iov_count;
	struct iovec iov[KEEL_IOV_LIMIT]; /* the first is valid, if empty, even with no segments */
	void *desc[KEEL_IOV_LIMIT];
	struct keel_recv *buffer; /* with FI_MULTI_RECV, the receive that it is a piece of */
};

struct keel_recv {
	struct keel_posted posted;
	struct keel_recv *next_spare;
	bool indexed;	       /* it has left the recent set */
	int cause;	       /* for which it was canceled, if it was */
	struct keel_slot slot; /* with FI_MULTI_RECV, the room that is left */
	struct keel_list
		node; /* in the recent set; once it is indexed, in any source's `receives` */
	struct keel_hash_node by_context;
	/* For FI_MULTI_RECV: the buffer is released once it is unposted and has no pieces. */
	struct keel_recv_queue *queue;
	size_t pieces;
};

/* For a queue that has no spare receive. Returns 0 or -FI_ENOMEM. */
int keel_posted_add_spares(struct keel_recv_queue *queue);
/* Empties the recent set, so that the index has every posted receive, in order of posting. */
void keel_posted_index_all(struct keel_recv_queue *queue);
/* The earliest posted receive with this context, or NULL. */
struct keel_recv *keel_posted_find(struct keel_recv_queue *queue, const void *context);

static inline struct keel_match *keel_match_of(struct keel_recv_queue *queue, uint64_t flags)
{
	return &queue->match[!!(flags & FI_TAGGED)];
}

static inline void keel_posted_hash_all(struct keel_recv_queue *queue)
{
	keel_match_hash_all(&queue->match[0]);
	keel_match_hash_all(&queue->match[1]);
}

static inline struct keel_recv *keel_recv_of(struct keel_posted *posted)
{
	static_assert(!offsetof(struct keel_recv, posted), "NULL stays NULL");
	return (struct keel_recv *)posted;
}

/* For one that is hashed while it is posted, as a multi-receive buffer is. */
static inline bool keel_recv_is_posted(const struct keel_recv *recv)
{
	return recv->posted.class;
}

/* The caller fills in the slot and the pattern, and calls keel_match_post(). */
KEEL_INLINE struct keel_recv *keel_posted_take_spare(struct keel_recv_queue *queue)
{
	struct keel_recv *recv = queue->spare;

	queue->spare = recv->next_spare;
	return recv;
}

KEEL_INLINE void keel_posted_unpost(struct keel_recv_queue *queue, struct keel_recv *recv)
{
	keel_match_unpost(keel_match_of(queue, recv->slot.flags), &recv->posted);
	if (unlikely(recv->indexed)) {
		keel_hash_remove(&queue->by_context, &recv->by_context);
		keel_list_remove(&recv->node);
	}
}

/* These are for one that is not posted. Its slot can be read until the next receive is posted. */
KEEL_INLINE void keel_posted_free_recent(struct keel_recv_queue *queue, struct keel_recv *recv)
{
	recv->next_spare = queue->spare;
	queue->spare = recv;
}

KEEL_INLINE void keel_posted_free(struct keel_recv_queue *queue, struct keel_recv *recv)
{
	if (unlikely(recv->indexed))
		keel_pool_put(&queue->receives, recv);
	else
		keel_posted_free_recent(queue, recv);
}

#endif
