/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps before and after any of the application's calls queues an operation on a link. */
#ifndef KEEL_PROTO_SUBMIT_H
#define KEEL_PROTO_SUBMIT_H

#include "proto/fence.h"

/* Returns 0 or the call's error. A caller that only ever sends must make its own progress. */
static inline int keel_submit_prepare(struct keel_link *link, uint64_t flags)
{
	struct keel_engine *engine = link->engine;

	if (link->in_flight == KEEL_LINK_DEPTH || engine->in_flight == KEEL_ENGINE_DEPTH ||
	    keel_link_backlog(link) >= keel_min(engine->queue_limit, KEEL_LINK_DEPTH))
		keel_domain_progress(engine->ep->domain);
	if (keel_link_backlog(link) >= engine->queue_limit)
		return -FI_EAGAIN;
	return flags & FI_FENCE ? keel_fence_raise(link) : 0;
}

/*
 * Leaves the gate, and passes the call's result on. With FI_MORE, what was queued waits for a later
 * call or the next poll, and shares a doorbell.
 */
static inline ssize_t keel_submit_finish(struct keel_engine *engine, ssize_t result, uint64_t flags)
{
	if (result || !(flags & FI_MORE))
		keel_poller_run_tasks(engine->poller);
	keel_domain_unlock(engine->ep->domain);
	return result;
}

#endif
