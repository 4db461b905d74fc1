/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Triggered operations, and the domain's deferred work queue. Each keeps a copy of its call until a
 * counter reaches its threshold, and a task then starts it. All of it is on the default worker.
 */
#ifndef KEEL_CORE_TRIGGER_H
#define KEEL_CORE_TRIGGER_H

#include "core/atomic_calls.h"
#include "core/ep.h"
#include <rdma/fi_trigger.h>

/* Among a call's flags as it is started from a task, which must neither poll nor be refused. */
#define KEEL_TRIGGERED (1ULL << 61)

/* A call of any kind. The flags say which of the three it is. */
struct keel_call {
	uint64_t flags;
	union {
		struct fi_msg_tagged msg;
		struct fi_msg_rma rma;
		struct keel_atomic_call atomic;
	};
};

static inline fi_addr_t keel_call_peer(const struct keel_call *call)
{
	if (call->flags & FI_ATOMIC)
		return call->atomic.peer;
	return call->flags & FI_RMA ? call->rma.addr : call->msg.addr;
}

/* core/work_queue.c makes the endpoint's own call, with FI_TRIGGER and this as the context. */
#define KEEL_TRIGGER_WORK ((enum fi_trigger_event)0x6b65656c)

struct keel_work_context {
	struct fi_triggered_context head;
	const struct fi_deferred_work *work;
	void *user_context;
	bool is_reported; /* to the endpoint's CQ and counter too */
};

/* What an endpoint type with FI_TRIGGER has besides the calls below. */
struct keel_trigger_class {
	const struct keel_ep_class *plain; /* for calls without the flag */
	/* Under the worker's lock, in a task. */
	ssize_t (*start)(struct keel_ep *ep, const struct keel_call *call);
};

/* For struct keel_ep_class. */
ssize_t keel_trigger_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_trigger_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_trigger_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags);
ssize_t keel_trigger_atomic(struct keel_ep *ep, const struct keel_atomic_call *call,
			    uint64_t flags);

/* The rest need the worker's lock. This one reports the oldest that waits with this context, if
 * any. */
bool keel_trigger_cancel(struct keel_ep *ep, const void *context);

/* The context under which a deferred receive with this one has been posted, or NULL. */
const void *keel_trigger_posted_as(struct keel_ep *ep, const void *context);

/*
 * Drops the endpoint's operations of these events that wait. With `started_too`, also its deferred
 * work that has started, of which the endpoint must have nothing left.
 */
void keel_trigger_drop(struct keel_ep *ep, uint64_t events, bool started_too);

/* Deferred work that sets or adds to a counter. */
int keel_trigger_defer_change(struct keel_worker *worker, const struct fi_deferred_work *work);

/* These two drop deferred work that waits: one piece; or all on a counter, or on any for NULL. */
int keel_trigger_cancel_work(struct keel_worker *worker, const struct fi_deferred_work *work);
void keel_trigger_flush_work(struct keel_worker *worker, const struct fid_cntr *cntr);

#endif
