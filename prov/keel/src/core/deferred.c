/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/deferred.h"

#include <stdlib.h>

#include "core/mr.h"

struct item {
	struct keel_list node;
	struct keel_list ep_node; /* in the endpoint's `deferred_items` */
	struct keel_ep *ep;
	uint64_t kind; /* FI_RECV or FI_READ */
	bool is_report;
	/* Of an endpoint that has closed, if `ep` is now its shared receive context. */
	bool is_orphan;
	struct keel_cq *cq;
	struct keel_cntr *cntr;
	union {
		struct keel_report report;
		struct {
			struct iovec iov[KEEL_IOV_LIMIT];
			size_t count, offset, len;
		} copy;
	};
	uint8_t bytes[];
};

void keel_report_now(struct keel_ep *ep, const struct keel_report *report)
{
	struct keel_report_sink *sink = report->entry.op_context;

	if (unlikely(report->op_flags & FI_TRIGGER))
		sink->take(sink, report);
	else if (!(report->entry.flags & FI_RECV))
		keel_ep_finish_tx(ep, report->entry.op_context, report->op_flags, report->cause);
	else if (report->cause)
		keel_ep_fail_rx(ep, &report->entry, report->overflow, report->cause);
	else
		keel_ep_finish_rx(ep, &report->entry, report->source, report->op_flags);
}

static void free_item(struct item *item)
{
	item->ep->deferred_reads -= item->kind == FI_READ;
	if (!item->is_report)
		item->ep->worker->deferred.bytes -= item->copy.len;
	keel_list_remove(&item->node);
	keel_list_remove(&item->ep_node);
	free(item);
}

static void carry_out(struct item *item)
{
	if (item->is_report && item->is_orphan)
		keel_report_now(&(struct keel_ep){ .rx.cq = item->cq, .recv_cntr = item->cntr },
				&item->report);
	else if (item->is_report)
		keel_report_now(item->ep, &item->report);
	else
		keel_iov_scatter(item->copy.iov, item->copy.count, item->copy.offset, item->bytes,
				 item->copy.len);
	keel_ep_set_reader_cq(item->ep);
	free_item(item);
}

static void carry_out_all(struct keel_task *task)
{
	struct keel_deferred *deferred = keel_container_of(task, struct keel_deferred, task);
	struct item *item, *next;

	keel_list_for_each_safe(item, next, &deferred->items, node)
		carry_out(item);
}

static void wake_sleepers(struct keel_ep *ep)
{
	struct keel_cntr *cntrs[] = { ep->recv_cntr, ep->read_cntr };
	struct keel_cq *cqs[] = { ep->rx.cq, ep->tx.cq };

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(cqs); i++) {
		if (cqs[i])
			keel_wait_notify(&cqs[i]->wait);
		if (cntrs[i])
			keel_wait_notify(&cntrs[i]->wait);
	}
}

void keel_deferred_schedule(struct keel_ep *ep, struct keel_task *task)
{
	keel_task_schedule_foreground(task, &ep->worker->poller);
	wake_sleepers(ep);
}

/* NULL if the caller is to act at once. All that was deferred has then been done. */
static struct item *add_item(struct keel_ep *ep, uint64_t kind, size_t len)
{
	struct keel_deferred *deferred = &ep->worker->deferred;
	struct item *item =
		keel_deferred_is_needed(ep->worker) ? malloc(sizeof(*item) + len) : NULL;

	/* Without memory, writing early is better than losing the message. */
	if (!item) {
		carry_out_all(&deferred->task);
		return NULL;
	}
	*item = (struct item){ .ep = ep, .kind = kind };
	keel_list_append(&deferred->items, &item->node);
	keel_list_append(&ep->deferred_items, &item->ep_node);
	ep->deferred_reads += kind == FI_READ;
	/* So that no later message is reported first. */
	ep->reader_cq = &keel_cq_without_room;
	deferred->task.run = carry_out_all;
	keel_deferred_schedule(ep, &deferred->task);
	return item;
}

void keel_deferred_scatter_slow(struct keel_ep *ep, const struct iovec *iov, size_t count,
				size_t offset, const void *from, size_t len, uint64_t kind)
{
	struct item *item;

	if (!len || keel_ep_is_closing(ep) ||
	    (kind == FI_RECV ? ep->rx_is_closing : ep->tx_is_closing))
		return;
	/* The message will be acknowledged, and a fenced write or read may follow at once. */
	if (kind == FI_RECV && keel_deferred_is_needed(ep->worker) &&
	    keel_regions_expose(ep->worker, iov, count))
		item = NULL;
	else
		item = add_item(ep, kind, len);
	if (!item) {
		keel_iov_scatter(iov, count, offset, from, len);
		return;
	}
	keel_iov_copy(item->copy.iov, iov, count);
	item->copy.count = count;
	item->copy.offset = offset;
	item->copy.len = len;
	ep->worker->deferred.bytes += len;
	memcpy(item->bytes, from, len);
}

void keel_deferred_report(struct keel_ep *ep, const struct keel_report *report)
{
	struct item *item = NULL;

	/* A shared receive context is never enabled, and so is never closing in this sense. */
	if (!keel_deferred_is_empty(ep->worker) && !(ep->enabled && keel_ep_is_closing(ep)))
		item = add_item(ep, report->entry.flags & FI_RECV ? FI_RECV : FI_READ, 0);
	if (!item) {
		keel_report_now(ep, report);
		return;
	}
	item->is_report = true;
	item->report = *report;
}

static void forget_sink(struct keel_deferred *deferred, const void *sink)
{
	struct item *item;

	keel_list_for_each(item, &deferred->items, node) {
		if (item->cq == sink)
			item->cq = NULL;
		if (item->cntr == sink)
			item->cntr = NULL;
	}
}

/* The buffers of a shared receive context outlive the endpoint, and so do its messages in them. */
static void pass_to_context(struct item *item, struct keel_ep *ep)
{
	item->ep = ep->shared_rx;
	keel_list_move(&item->ep->deferred_items, &item->ep_node);
	item->is_orphan = true;
	item->cq = ep->rx.cq;
	item->cntr = ep->recv_cntr;
	if (item->is_report)
		item->report.op_flags |= ep->rx.implied;
	ep->worker->deferred.forget_sink = forget_sink;
}

void keel_deferred_forget(struct keel_ep *ep)
{
	struct item *item, *next;

	keel_list_for_each_safe(item, next, &ep->deferred_items, ep_node) {
		if (ep->shared_rx && item->kind == FI_RECV)
			pass_to_context(item, ep);
		else
			free_item(item);
	}
}

void keel_deferred_forget_kind(struct keel_ep *ep, uint64_t kind)
{
	struct item *item, *next;

	keel_list_for_each_safe(item, next, &ep->deferred_items, ep_node) {
		if (item->kind == kind)
			free_item(item);
	}
}

void keel_deferred_forget_all(struct keel_worker *worker)
{
	struct item *item, *next;

	keel_list_for_each_safe(item, next, &worker->deferred.items, node)
		free_item(item);
}
