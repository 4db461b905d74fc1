/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rma_done.h"

#include <string.h>

#include "proto/rma_event.h"
#include "proto/stall.h"
#include "proto/stripe.h"

/* Takes a key in wire order. NULL unless its region has bytes in a device. */
static const struct keel_mr *find_device(const struct keel_domain *domain, uint64_t key)
{
	const struct keel_mr *region = keel_regions_find(domain, le64toh(key));

	return region && region->memory.is_device && region->len ? region : NULL;
}

/* Before a write is reported or acknowledged. A long one may have come through every adapter. */
static int flush_devices(struct keel_remote *remote, const struct keel_header *header, size_t count)
{
	struct keel_worker *worker = remote->engine->ep->worker;
	const uint64_t *keys = keel_header_body(header);
	bool is_on_link = le64toh(header->arg) < KEEL_STRIPE_MIN && keel_link_is_up(&remote->link);
	int ret = 0;

	for (size_t i = 0; i < count && !ret; i++) {
		const struct keel_mr *region = find_device(worker->domain, keys[i]);

		if (region)
			ret = keel_hmem_flush(worker,
					      is_on_link ? keel_link_reg_ctx(&remote->link) : NULL,
					      region->fid.mem_desc, region->addr);
	}
	return ret;
}

static void report_rma(struct keel_remote *remote, const struct keel_header *header, size_t count,
		       int cause)
{
	uint64_t event = header->type == KEEL_PKT_WRITE_DONE ? FI_REMOTE_WRITE : FI_REMOTE_READ;
	const uint64_t *keys = keel_header_body(header);
	struct keel_mr *regions[KEEL_IOV_LIMIT];
	struct keel_ep *ep = remote->engine->ep;

	if (ep->caps & FI_RMA_EVENT) {
		for (size_t i = 0; i < count; i++)
			regions[i] = keel_regions_find(ep->domain, le64toh(keys[i]));
		keel_rma_event_count(ep, regions, count, event, cause);
	}
	if (likely(!cause))
		keel_rma_event_report_data(remote, header, le64toh(header->arg), FI_RMA | event);
	else if (ep->rx.cq && (header->flags & KEEL_HEADER_DATA))
		keel_cq_queue(ep->rx.cq,
			      &(struct keel_completion){
				      .entry = { .flags = FI_RMA | event | FI_REMOTE_CQ_DATA,
						 .data = keel_header_data(header) },
				      .cause = cause });
}

/* A WRITE_DONE whose flush has stalled, or an ACCESS_REQ that asks for the end of those. */
struct stalled_packet {
	struct keel_op op;
	struct keel_task task;
	uint64_t since;
	size_t keys;
	struct keel_header header;
	uint64_t rest[1 + KEEL_IOV_LIMIT];
};

static_assert(sizeof(struct stalled_packet) <= KEEL_OP_SIZE,
	      "it comes from the pool of operations");

/*
 * A write that fails is reported too, since its initiator may have had a completion. The answers
 * come all at once, and so are not counted against the peer.
 */
static void end_stalled(struct keel_op *op, int cause)
{
	struct stalled_packet *stalled = keel_container_of(op, struct stalled_packet, op);
	const struct keel_header response = { KEEL_PKT_ACCESS_RSP, .arg = stalled->header.arg };
	struct keel_link *link = keel_op_link(op);
	bool answers = !stalled->keys && !cause;

	keel_task_cancel(&stalled->task);
	if (stalled->keys)
		report_rma(op->remote, &stalled->header, stalled->keys, cause);
	keel_op_destroy(op);
	if (answers)
		keel_link_send_control(link, response, 0, 0);
}

static void flush_again(struct keel_task *task)
{
	struct stalled_packet *stalled = keel_container_of(task, struct stalled_packet, task);
	struct keel_remote *remote = stalled->op.remote;
	int ret = keel_stall(remote->engine, task, &stalled->since,
			     flush_devices(remote, &stalled->header, stalled->keys));

	if (ret == -FI_EAGAIN)
		return;
	end_stalled(&stalled->op, ret);
	if (ret)
		keel_link_end(&remote->link, ret);
}

static void stall_packet(struct keel_remote *remote, const struct keel_header *header, size_t keys)
{
	static const struct keel_op_ops ops = { .cancel = end_stalled };
	struct keel_op *op = keel_op_create(remote, &ops, NULL, 0);
	struct stalled_packet *stalled;

	if (!op) {
		keel_link_end(&remote->link, KEEL_CAUSE_NO_MEMORY);
		return;
	}
	op->started = true;
	stalled = keel_container_of(op, struct stalled_packet, op);
	stalled->since = 0;
	stalled->keys = keys;
	stalled->header = *header;
	memcpy(stalled->rest, header + 1,
	       keel_header_size(header->flags) - sizeof(*header) + keys * sizeof(uint64_t));
	keel_task_init(&stalled->task, flush_again);
	keel_stall(remote->engine, &stalled->task, &stalled->since, -FI_EAGAIN);
	/* An ack on this connection would tell the initiator that the data is in the device. */
	if (keys && (header->flags & KEEL_HEADER_ACK_REQ))
		keel_link_fail(&remote->link, KEEL_CAUSE_NO_LOOPBACK);
}

static bool names_device(const struct keel_domain *domain, const uint64_t *keys, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (find_device(domain, keys[i]))
			return true;
	}
	return false;
}

bool keel_rma_done_handle(struct keel_remote *remote, const struct keel_header *header, size_t len)
{
	const struct keel_domain *domain = remote->engine->ep->domain;
	size_t count = len / sizeof(uint64_t);
	int ret = 0;

	if (len % sizeof(uint64_t) || !count || count > KEEL_IOV_LIMIT)
		return false;
	if (unlikely(domain->has_hmem) && header->type == KEEL_PKT_WRITE_DONE &&
	    names_device(domain, keel_header_body(header), count))
		ret = keel_is_stalled(remote->engine) ? -FI_EAGAIN
						      : flush_devices(remote, header, count);
	if (unlikely(ret == -FI_EAGAIN)) {
		stall_packet(remote, header, count);
		return true;
	}
	report_rma(remote, header, count, ret);
	if (unlikely(ret))
		keel_link_end(&remote->link, ret);
	return true;
}

bool keel_rma_done_delay_answer(struct keel_remote *remote, const struct keel_header *header)
{
	if (!keel_is_stalled(remote->engine))
		return false;
	stall_packet(remote, header, 0);
	return true;
}
