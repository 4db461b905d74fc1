/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps before and after any call of the application's that queues an operation. */
#ifndef KEEL_PROTO_SUBMIT_H
#define KEEL_PROTO_SUBMIT_H

#include "core/trigger.h"
#include "proto/op.h"

/*
 * Puts a fence in front of what is submitted next, in the pending queue's ordered class. It leaves
 * the head when all earlier operations have completed, and the peer has acknowledged every earlier
 * message. Returns 0 or -FI_ENOMEM.
 */
int keel_fence_start(struct keel_remote *remote);
keel_packet_handler_fn keel_fence_handle_access_rsp;

/* keel's own entries in the pending queue take nothing from `tx_attr->size`. */
static inline size_t keel_remote_backlog(const struct keel_remote *remote)
{
	return keel_max(remote->link.submitted_count, remote->ops.atomics);
}

/* Returns 0 or the call's error. A caller that only ever sends must make its own progress. */
static inline int keel_submit_prepare(struct keel_remote *remote, uint64_t flags)
{
	const struct keel_channel *channel = &remote->link.primary;
	struct keel_engine *engine = remote->engine;

	if (unlikely(flags & KEEL_TRIGGERED))
		return flags & FI_FENCE ? keel_fence_start(remote) : 0;
	if ((channel->in_flight && !keel_channel_has_room(channel)) || remote->link.flow.pause ||
	    keel_remote_backlog(remote) >= keel_min(engine->queue_limit, KEEL_RC_DEPTH))
		keel_worker_make_room(engine->ep->worker);
	if (keel_remote_backlog(remote) >= engine->queue_limit)
		return -FI_EAGAIN;
	return flags & FI_FENCE ? keel_fence_start(remote) : 0;
}

/*
 * Unlocks the domain, and passes the call's result on. With FI_MORE, what was queued waits for a
 * later call or the next poll, and shares a doorbell.
 */
static inline ssize_t keel_submit_finish(struct keel_worker *worker, ssize_t result, uint64_t flags)
{
	if (worker->poller.has_extras && (result || !(flags & FI_MORE)))
		keel_poller_run_tasks(&worker->poller);
	keel_worker_unlock(worker);
	return result;
}

#endif
