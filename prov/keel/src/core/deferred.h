/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Under manual progress only the application's data calls, such as its polls, may write to its
 * buffers: at any other time it may have protected them, or freed them in order to close. So a copy
 * that the control thread or a control call would make waits for the next data call, and so do the
 * completions behind it. A receive into a region that peers can reach does not wait. Callers hold
 * the worker's lock.
 */
#ifndef KEEL_CORE_DEFERRED_H
#define KEEL_CORE_DEFERRED_H

#include "core/ep.h"
#include "util/iov.h"

/* What a deferred completion needs. `entry.flags` says whether it is a receive's or a read's. */
struct keel_report {
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	uint64_t op_flags;
	size_t overflow;
	int cause;
};

/* The context of an operation that has FI_TRIGGER. It gets the report, in place of the endpoint. */
struct keel_report_sink {
	void (*take)(struct keel_report_sink *sink, const struct keel_report *report);
};

/* Reports to the endpoint's CQ and counter, or to such a sink. */
void keel_report_now(struct keel_ep *ep, const struct keel_report *report);

void keel_deferred_scatter_slow(struct keel_ep *ep, const struct iovec *iov, size_t count,
				size_t offset, const void *from, size_t len, uint64_t kind);

/* Whether the caller is outside the calls that may write to the application's buffers. */
static inline bool keel_deferred_is_needed(const struct keel_worker *worker)
{
	return unlikely(worker->reactor.lock.slow_held) && worker->manual_progress;
}

static inline bool keel_deferred_is_empty(const struct keel_worker *worker)
{
	return likely(keel_list_empty(&worker->deferred.items));
}

/* Whether the caller is to ask peers for no more bytes that would have to wait here. */
static inline bool keel_deferred_is_full(const struct keel_worker *worker)
{
	return keel_deferred_is_needed(worker) && worker->deferred.bytes >= 16 * KEEL_MIB;
}

static inline bool keel_deferred_may_copy_now(const struct keel_ep *ep)
{
	return likely(!ep->worker->reactor.lock.slow_held && keel_deferred_is_empty(ep->worker) &&
		      !keel_ep_is_closing(ep));
}

/* As keel_iov_scatter(), for FI_RECV or FI_READ. A closing endpoint's buffers are left alone. */
static inline void keel_deferred_scatter(struct keel_ep *ep, const struct iovec *iov, size_t count,
					 size_t offset, const void *from, size_t len, uint64_t kind)
{
	if (keel_deferred_may_copy_now(ep))
		keel_iov_scatter(iov, count, offset, from, len);
	else
		keel_deferred_scatter_slow(ep, iov, count, offset, from, len, kind);
}

/* The same for one buffer of a read. */
static inline void keel_deferred_copy(struct keel_ep *ep, void *to, const void *from, size_t len)
{
	if (keel_deferred_may_copy_now(ep))
		keel_copy(to, from, len);
	else
		keel_deferred_scatter_slow(ep, &(struct iovec){ to, len }, 1, 0, from, len,
					   FI_READ);
}

/* Reports a receive or a read, behind every copy that came before. */
void keel_deferred_report(struct keel_ep *ep, const struct keel_report *report);

/* As keel_ep_finish_tx(), behind the copies of the endpoint's reads. */
static inline void keel_deferred_finish_tx(struct keel_ep *ep, void *context, uint64_t flags,
					   int cause)
{
	if (unlikely(ep->deferred_reads))
		keel_deferred_report(ep, &(struct keel_report){ .entry.op_context = context,
								.op_flags = flags,
								.cause = cause });
	else
		keel_ep_finish_tx(ep, context, flags, cause);
}

/* Runs the task in the application's next data call, and wakes it if it sleeps. */
void keel_deferred_schedule(struct keel_ep *ep, struct keel_task *task);

/* Before an endpoint is marked as closing: its buffers may be gone, and are left alone. */
void keel_deferred_forget(struct keel_ep *ep);
/* The same for FI_RECV or FI_READ alone, as a context of a scalable endpoint closes. */
void keel_deferred_forget_kind(struct keel_ep *ep, uint64_t kind);

/* For a process that exits: every buffer may be gone. */
void keel_deferred_forget_all(struct keel_worker *worker);

#endif
