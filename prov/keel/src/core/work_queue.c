/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/work_queue.h"

#include "core/trigger.h"
#include "util/log.h"

/* Puts `own` in place of a call's context, and returns the flags for the call. */
static uint64_t take_over(struct keel_work_context *own, void **context, uint64_t flags)
{
	own->user_context = *context;
	own->is_reported = flags & FI_COMPLETION;
	*context = own;
	return flags | FI_TRIGGER;
}

static ssize_t queue_msg(struct keel_work_context *own, struct fi_op_msg op, bool sends)
{
	uint64_t flags = take_over(own, &op.msg.context, op.flags);

	return (sends ? fi_sendmsg : fi_recvmsg)(op.ep, &op.msg, flags);
}

static ssize_t queue_tagged(struct keel_work_context *own, struct fi_op_tagged op, bool sends)
{
	uint64_t flags = take_over(own, &op.msg.context, op.flags);

	return (sends ? fi_tsendmsg : fi_trecvmsg)(op.ep, &op.msg, flags);
}

static ssize_t queue_rma(struct keel_work_context *own, struct fi_op_rma op, bool writes)
{
	uint64_t flags = take_over(own, &op.msg.context, op.flags);

	return (writes ? fi_writemsg : fi_readmsg)(op.ep, &op.msg, flags);
}

static ssize_t queue_atomic(struct keel_work_context *own, struct fi_op_atomic op)
{
	uint64_t flags = take_over(own, &op.msg.context, op.flags);

	return fi_atomicmsg(op.ep, &op.msg, flags);
}

static ssize_t queue_fetch(struct keel_work_context *own, struct fi_op_fetch_atomic op)
{
	uint64_t flags = take_over(own, &op.msg.context, op.flags);

	return fi_fetch_atomicmsg(op.ep, &op.msg, op.fetch.msg_iov, op.fetch.desc,
				  op.fetch.iov_count, flags);
}

static ssize_t queue_compare(struct keel_work_context *own, struct fi_op_compare_atomic op)
{
	uint64_t flags = take_over(own, &op.msg.context, op.flags);

	return fi_compare_atomicmsg(op.ep, &op.msg, op.compare.msg_iov, op.compare.desc,
				    op.compare.iov_count, op.fetch.msg_iov, op.fetch.desc,
				    op.fetch.iov_count, flags);
}

static ssize_t queue_transfer(struct keel_domain *domain, const struct fi_deferred_work *work)
{
	struct keel_work_context own = { .head.event_type = KEEL_TRIGGER_WORK, .work = work };
	/* Each of the structs begins with its endpoint. */
	struct fid_ep *ep = *(struct fid_ep **)(void *)work->op.msg;

	if (!ep || !keel_ep_is_of(&ep->fid, domain) || !(keel_ep_of(ep)->caps & FI_TRIGGER)) {
		keel_warn(DOMAIN, "deferred work needs an endpoint of this domain with FI_TRIGGER");
		return -FI_EINVAL;
	}
	switch (work->op_type) {
	case FI_OP_SEND:
	case FI_OP_RECV:
		return queue_msg(&own, *work->op.msg, work->op_type == FI_OP_SEND);
	case FI_OP_TSEND:
	case FI_OP_TRECV:
		return queue_tagged(&own, *work->op.tagged, work->op_type == FI_OP_TSEND);
	case FI_OP_WRITE:
	case FI_OP_READ:
		return queue_rma(&own, *work->op.rma, work->op_type == FI_OP_WRITE);
	case FI_OP_ATOMIC:
		return queue_atomic(&own, *work->op.atomic);
	case FI_OP_FETCH_ATOMIC:
		return queue_fetch(&own, *work->op.fetch_atomic);
	default:
		return queue_compare(&own, *work->op.compare_atomic);
	}
}

static int queue_work(struct keel_domain *domain, const struct fi_deferred_work *work)
{
	int ret;

	if (!work || !work->op.msg)
		return -FI_EINVAL;
	if ((unsigned int)work->op_type > FI_OP_CNTR_ADD)
		return -FI_ENOSYS;
	if (work->op_type != FI_OP_CNTR_SET && work->op_type != FI_OP_CNTR_ADD)
		return (int)queue_transfer(domain, work);
	if (work->completion_cntr)
		return -FI_EINVAL;

	keel_worker_lock_slow(&domain->worker);
	ret = keel_trigger_defer_change(&domain->worker, work);
	keel_worker_unlock_slow(&domain->worker);
	return ret;
}

int keel_work_queue_control(struct keel_domain *domain, int command, void *arg)
{
	const struct fi_deferred_work *work = arg;
	int ret = 0;

	if (command == FI_QUEUE_WORK)
		return queue_work(domain, work);
	keel_worker_lock_slow(&domain->worker);
	if (command == FI_FLUSH_WORK)
		keel_trigger_flush_work(&domain->worker, work ? work->triggering_cntr : NULL);
	else
		ret = work ? keel_trigger_cancel_work(&domain->worker, work) : -FI_EINVAL;
	keel_worker_unlock_slow(&domain->worker);
	return ret;
}
