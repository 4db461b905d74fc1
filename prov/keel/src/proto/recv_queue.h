/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posted receives and unexpected messages. It is an object of its own, so that endpoints can share
 * one. proto/recv.h has the operations.
 */
#ifndef KEEL_PROTO_RECV_QUEUE_H
#define KEEL_PROTO_RECV_QUEUE_H

#include "core/ep.h"
#include "link/link.h"
#include "proto/match.h"
#include "util/pool.h"

/* Short unexpected messages come from pools, one for each step of their size. */
#define KEEL_MESSAGE_STEP 16
#define KEEL_MESSAGE_SIZES 8

struct keel_recv;

struct keel_recv_queue {
	struct keel_match match[2]; /* untagged, tagged */

	/* proto/posted.h owns these. */
	struct keel_recv *spare; /* the recent receives that are not in use */
	struct keel_list recent;
	size_t recent_count;
	struct keel_pool receives;
	struct keel_hash by_context;

	struct keel_hash claimed; /* messages, by the context of the peek that claimed them */
	size_t min_multi_recv;
	int end_cause; /* set once no more messages can come */

	struct keel_ep *owner;	  /* an endpoint, or a shared receive context */
	struct keel_list sharers; /* the engines that receive from such a context */

	/* proto/unexpected.c writes these. */
	struct keel_pool short_messages[KEEL_MESSAGE_SIZES];
	size_t unexpected_bytes, unexpected_limit;
	size_t envelope_bytes; /* the part of that which came from paused sources, in short messages
				*/
	struct keel_list paused_sources, stopped_sources;
	enum keel_pause worst_pause; /* that any source has been told, and so has been logged */
	bool is_throttled;	     /* from a pause until no message is left */
};

int keel_recv_queue_init(struct keel_recv_queue *queue, struct keel_ep *owner);
void keel_recv_queue_destroy(struct keel_recv_queue *queue);
/* Frees memory that a burst has left unused. */
void keel_recv_queue_trim(struct keel_recv_queue *queue);

/* FI_OPT_MIN_MULTI_RECV and the options of core/hmem.h, for fi_getopt() and fi_setopt(). The caller
 * holds no lock. */
int keel_recv_queue_get_option(struct fid *fid, int level, int name, void *value, size_t *len);
int keel_recv_queue_set_option(struct fid *fid, int level, int name, const void *value, size_t len);

/* The queue that an endpoint uses once it is enabled. */
static inline struct keel_recv_queue *keel_recv_queue_of(const struct keel_ep *ep)
{
	return (ep->shared_rx ? ep->shared_rx : ep)->recv_queue;
}

#endif
