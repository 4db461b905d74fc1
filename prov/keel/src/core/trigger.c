/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/trigger.h"

#include <stdlib.h>
#include <string.h>

#include "core/calls.h"
#include "core/deferred.h"
#include "nic/cause.h"
#include "util/log.h"

struct vectors {
	struct iovec iov[KEEL_IOV_LIMIT];
	void *desc[KEEL_IOV_LIMIT];
	struct fi_rma_iov remote[KEEL_IOV_LIMIT];
};

struct trigger {
	struct keel_threshold threshold;
	struct keel_worker *worker;
	struct keel_list node;	  /* in `waiting` or `due`; empty once it has started */
	struct keel_list ep_node; /* in the endpoint's `triggers`, if it has one */
	/* By what cancels it: its context, or its struct fi_deferred_work. */
	struct keel_hash_node by_handle;
	struct keel_ep *ep;
	struct keel_cntr *cntr; /* NULL once it has started */

	/* Deferred work has these. It lasts until it has completed. */
	bool is_work, is_reported, sets;
	struct keel_report_sink sink;
	struct keel_cntr *result; /* its completion counter, or the one that it changes */
	uint64_t value;
	void *context;

	struct keel_call call;
	struct vectors vectors;
};

static void **context_of(struct keel_call *call)
{
	if (call->flags & FI_ATOMIC)
		return &call->atomic.context;
	return call->flags & FI_RMA ? &call->rma.context : &call->msg.context;
}

static void stop_waiting(struct trigger *trigger)
{
	struct keel_triggers *triggers = &trigger->worker->triggers;

	if (!trigger->cntr)
		return;
	keel_heap_remove(&trigger->threshold.node);
	keel_list_detach(&trigger->node);
	keel_hash_remove(&triggers->by_handle, &trigger->by_handle);
	atomic_fetch_sub(&trigger->cntr->sink.users, 1);
	trigger->cntr = NULL;
	if (!triggers->by_handle.count)
		keel_auto_progress_end_urgent(&trigger->worker->auto_progress, &triggers->urgent);
}

static void free_trigger(struct trigger *trigger)
{
	stop_waiting(trigger);
	keel_list_remove(&trigger->ep_node);
	if (trigger->result)
		atomic_fetch_sub(&trigger->result->sink.users, 1);
	free(trigger);
}

/* The endpoint hears of deferred work only if it asks, or of a failure that nothing else shows. */
static void finish_work(struct keel_report_sink *sink, const struct keel_report *report)
{
	struct trigger *trigger = keel_container_of(sink, struct trigger, sink);
	uint64_t flags = trigger->call.flags;
	struct keel_ep *ep = trigger->ep;
	struct keel_cntr *counted = NULL;
	struct keel_report own = *report;

	own.entry.op_context = trigger->context;
	own.op_flags = flags & ~FI_TRIGGER;
	if (trigger->is_reported || (report->cause && !trigger->result)) {
		counted = flags & FI_RECV ? ep->recv_cntr : keel_ep_tx_cntr(ep, flags);
		keel_report_now(ep, &own);
	}
	if (trigger->result != counted)
		(report->cause ? keel_cntr_count_error : keel_cntr_count)(trigger->result);
	free_trigger(trigger);
}

/* For one that has not started. It is freed. */
static void fail(struct trigger *trigger, int cause)
{
	uint64_t flags = trigger->call.flags;
	const struct keel_report report = {
		.entry = { *context_of(&trigger->call),
			   .flags = flags & FI_RECV ? flags & KEEL_RX_ENTRY_FLAGS : 0 },
		.op_flags = flags,
		.cause = cause,
	};
	struct keel_ep *ep = trigger->ep;

	if (!trigger->is_work)
		free_trigger(trigger);
	keel_report_now(ep, &report);
}

static int cause_of(ssize_t error)
{
	switch (error) {
	case -FI_ENOMEM:
		return KEEL_CAUSE_NO_MEMORY;
	case -FI_ENODEV:
		return KEEL_CAUSE_DEVICE_GONE;
	case -FI_EFAULT:
		return KEEL_CAUSE_BAD_BUFFER;
	default:
		return KEEL_CAUSE_BAD_CALL;
	}
}

/* The call's vectors are in the trigger, which deferred work may free as it completes at once. */
static ssize_t start_copy(struct keel_ep *ep, const struct trigger *trigger)
{
	struct vectors vectors = trigger->vectors;
	struct keel_call call = trigger->call;

	if (call.flags & FI_RMA) {
		call.rma.msg_iov = vectors.iov;
		call.rma.desc = vectors.desc;
		call.rma.rma_iov = vectors.remote;
	} else if (!(call.flags & FI_ATOMIC)) {
		call.msg.msg_iov = vectors.iov;
		call.msg.desc = vectors.desc;
	}
	call.flags |= KEEL_TRIGGERED;
	return ep->class->trigger->start(ep, &call);
}

static void start(struct trigger *trigger)
{
	const bool is_work = trigger->is_work;
	ssize_t ret;

	stop_waiting(trigger);
	if (!trigger->ep) {
		keel_cntr_change(trigger->result, &trigger->result->successes, trigger->value,
				 !trigger->sets);
		free_trigger(trigger);
		return;
	}
	ret = start_copy(trigger->ep, trigger);
	if (ret)
		fail(trigger, cause_of(ret));
	else if (!is_work)
		free_trigger(trigger);
}

static void start_due(struct keel_task *task)
{
	struct keel_triggers *triggers = keel_container_of(task, struct keel_triggers, start);

	while (!keel_list_empty(&triggers->due))
		start(keel_container_of(keel_list_pop(&triggers->due), struct trigger, node));
}

/* Counters change within completion handlers, where nothing can be posted. */
static void handle_reached(struct keel_threshold *threshold)
{
	struct trigger *trigger = keel_container_of(threshold, struct trigger, threshold);
	struct keel_triggers *triggers = &trigger->worker->triggers;

	keel_list_move(&triggers->due, &trigger->node);
	triggers->start.run = start_due;
	keel_task_schedule(&triggers->start, &trigger->worker->poller);
}

/* A sum over several workers has no instant at which it reaches a threshold. */
static int take_cntr(struct keel_worker *worker, struct fid_cntr *fid, struct keel_cntr **cntr)
{
	*cntr = fid ? keel_cntr_of(&fid->fid) : NULL;
	if (!*cntr || (*cntr)->worker->domain != worker->domain) {
		keel_warn(EP_DATA, "a triggered operation needs counters of its endpoint's domain");
		return -FI_EINVAL;
	}
	if ((*cntr)->sink.next_part) {
		keel_warn(EP_DATA,
			  "the counter is bound to a further context of a scalable endpoint "
			  "that lacks FI_TRIGGER, and cannot serve a triggered operation");
		return -FI_EINVAL;
	}
	(*cntr)->is_trigger = true;
	return 0;
}

/* Takes over a trigger whose call or counter operation is filled in, even after a failure. */
static int submit(struct trigger *trigger, struct fid_cntr *cntr, uint64_t threshold,
		  struct fid_cntr *result, const void *handle)
{
	struct keel_worker *worker = trigger->worker;
	struct keel_triggers *triggers = &worker->triggers;
	int ret = take_cntr(worker, cntr, &trigger->cntr);

	if (!ret && (result || !trigger->ep))
		ret = take_cntr(worker, result, &trigger->result);
	if (ret) {
		free(trigger);
		return ret;
	}

	atomic_fetch_add(&trigger->cntr->sink.users, 1);
	if (trigger->result)
		atomic_fetch_add(&trigger->result->sink.users, 1);
	keel_list_init(&trigger->ep_node);
	if (trigger->ep)
		keel_list_append(&trigger->ep->triggers, &trigger->ep_node);
	keel_list_append(&triggers->waiting, &trigger->node);
	keel_hash_insert(&triggers->by_handle, &trigger->by_handle, (uintptr_t)handle);
	/* The counter has to move whether or not the application polls. */
	keel_auto_progress_begin_urgent(&worker->auto_progress, &triggers->urgent);
	trigger->threshold.reached = handle_reached;
	keel_cntr_await(trigger->cntr, &trigger->threshold, threshold, trigger->is_work);
	keel_poller_run_tasks(&worker->poller);
	return 0;
}

static int submit_work(struct trigger *trigger, const struct keel_work_context *context)
{
	const struct fi_deferred_work *work = context->work;

	trigger->is_work = true;
	trigger->is_reported = context->is_reported;
	trigger->context = context->user_context;
	trigger->sink.take = finish_work;
	trigger->call.flags |= FI_COMPLETION;
	*context_of(&trigger->call) = &trigger->sink;
	return submit(trigger, work->triggering_cntr, work->threshold, work->completion_cntr, work);
}

static int check_call(struct keel_ep *ep, struct keel_call *call)
{
	const struct fi_triggered_context *context = *context_of(call);
	union keel_addr unused;

	if (call->flags & (FI_INJECT | FI_PEEK | FI_CLAIM | FI_DISCARD))
		return -FI_EBADFLAGS;
	if (!ep->enabled)
		return -FI_EOPBADSTATE;
	if (!context) {
		keel_warn(EP_DATA, "FI_TRIGGER needs a struct fi_triggered_context as the context");
		return -FI_EINVAL;
	}
	if (context->event_type == KEEL_TRIGGER_WORK &&
	    ((call->flags & FI_MULTI_RECV) || ((call->flags & FI_RECV) && ep->shared_rx)))
		return -FI_ENOSYS;
	if (context->event_type != KEEL_TRIGGER_WORK && context->event_type != FI_TRIGGER_THRESHOLD)
		return -FI_ENOSYS;
	return (call->flags & FI_RECV) || keel_av_resolve(ep->av, keel_call_peer(call), &unused)
		       ? 0
		       : -FI_EINVAL;
}

static int defer_locked(struct keel_ep *ep, struct keel_call *call, const struct vectors *vectors)
{
	const struct fi_triggered_context *context = *context_of(call);
	struct trigger *trigger = calloc(1, sizeof(*trigger));

	if (!trigger)
		return -FI_ENOMEM;
	trigger->worker = ep->worker;
	trigger->ep = ep;
	trigger->call = *call;
	trigger->call.flags &= ~FI_MORE;
	trigger->vectors = *vectors;
	if (context->event_type == KEEL_TRIGGER_WORK)
		return submit_work(trigger, (const struct keel_work_context *)context);
	trigger->call.flags &= ~FI_TRIGGER;
	return submit(trigger, context->trigger.threshold.cntr,
		      context->trigger.threshold.threshold, NULL, context);
}

/* The call's vectors have been checked. `iov` and `desc` have `count` elements. */
static ssize_t defer(struct keel_ep *ep, struct keel_call *call, const struct iovec *iov,
		     void *const *desc, size_t count)
{
	struct vectors vectors = { 0 };
	int ret;

	keel_worker_lock(ep->worker);
	keel_iov_copy(vectors.iov, iov, count);
	keel_desc_copy(&ep->worker->regions.by_desc, vectors.desc, desc, count);
	if (call->flags & FI_RMA)
		memcpy(vectors.remote, call->rma.rma_iov,
		       call->rma.rma_iov_count * sizeof(*vectors.remote));
	ret = check_call(ep, call);
	if (!ret)
		ret = defer_locked(ep, call, &vectors);
	keel_worker_unlock(ep->worker);
	return ret;
}

static ssize_t defer_message(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	ssize_t len = keel_iov_check(msg->msg_iov, msg->iov_count, KEEL_IOV_LIMIT);

	return len < 0 ? len
		       : defer(ep, &(struct keel_call){ flags, .msg = *msg }, msg->msg_iov,
			       msg->desc, msg->iov_count);
}

ssize_t keel_trigger_send(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return (flags & FI_TRIGGER ? defer_message : ep->class->trigger->plain->send)(ep, msg,
										      flags);
}

ssize_t keel_trigger_recv(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return (flags & FI_TRIGGER ? defer_message : ep->class->trigger->plain->recv)(ep, msg,
										      flags);
}

ssize_t keel_trigger_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	ssize_t len;

	if (!(flags & FI_TRIGGER))
		return ep->class->trigger->plain->rma(ep, msg, flags);
	len = keel_rma_check(msg, KEEL_IOV_LIMIT, KEEL_IOV_LIMIT);
	return len < 0 ? len
		       : defer(ep, &(struct keel_call){ flags, .rma = *msg }, msg->msg_iov,
			       msg->desc, msg->iov_count);
}

ssize_t keel_trigger_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags)
{
	if (!(flags & FI_TRIGGER))
		return ep->class->trigger->plain->atomic(ep, call, flags);
	return defer(ep, &(struct keel_call){ flags, .atomic = *call }, NULL, NULL, 0);
}

int keel_trigger_defer_change(struct keel_worker *worker, const struct fi_deferred_work *work)
{
	struct trigger *trigger = calloc(1, sizeof(*trigger));

	if (!trigger)
		return -FI_ENOMEM;
	trigger->worker = worker;
	trigger->is_work = true;
	trigger->sets = work->op_type == FI_OP_CNTR_SET;
	trigger->value = work->op.cntr->value;
	return submit(trigger, work->triggering_cntr, work->threshold, work->op.cntr->cntr, work);
}

/* The oldest that has not started, or NULL. `ep` is NULL for deferred work. */
static struct trigger *find(struct keel_worker *worker, const struct keel_ep *ep,
			    const void *handle)
{
	struct keel_list *chain = keel_hash_chain(&worker->triggers.by_handle, (uintptr_t)handle);
	struct trigger *trigger;

	keel_list_for_each(trigger, chain, by_handle.chain) {
		if (trigger->by_handle.key == (uintptr_t)handle &&
		    (trigger->is_work ? !ep : trigger->ep == ep))
			return trigger;
	}
	return NULL;
}

bool keel_trigger_cancel(struct keel_ep *ep, const void *context)
{
	struct trigger *trigger = find(ep->worker, ep, context);

	if (trigger)
		fail(trigger, KEEL_CAUSE_CANCELED);
	return trigger;
}

const void *keel_trigger_posted_as(struct keel_ep *ep, const void *context)
{
	struct trigger *trigger;

	keel_list_for_each(trigger, &ep->triggers, ep_node) {
		if (!trigger->cntr && (trigger->call.flags & FI_RECV) &&
		    trigger->context == context)
			return &trigger->sink;
	}
	return NULL;
}

int keel_trigger_cancel_work(struct keel_worker *worker, const struct fi_deferred_work *work)
{
	struct trigger *trigger = find(worker, NULL, work);

	if (!trigger)
		return -FI_ENOENT;
	free_trigger(trigger);
	return 0;
}

void keel_trigger_flush_work(struct keel_worker *worker, const struct fid_cntr *cntr)
{
	struct trigger *trigger, *next;

	keel_list_for_each_safe(trigger, next, &worker->triggers.waiting, node) {
		if (trigger->is_work && (!cntr || &trigger->cntr->fid == cntr))
			free_trigger(trigger);
	}
}

void keel_trigger_drop(struct keel_ep *ep, uint64_t events, bool started_too)
{
	struct trigger *trigger, *next;

	keel_list_for_each_safe(trigger, next, &ep->triggers, ep_node) {
		if ((trigger->call.flags & events) && (trigger->cntr || started_too))
			free_trigger(trigger);
	}
}
