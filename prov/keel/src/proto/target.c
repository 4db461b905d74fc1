/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/target.h"

#include <stdlib.h>
#include <string.h>

#include "core/atomic_math.h"
#include "core/mr.h"
#include "proto/stall.h"
#include "proto/stripe.h"
#include "util/iov.h"

/* An atomic as it came, checked against its own length. */
struct request {
	struct keel_atomic_op op;
	size_t size, len;
	uint64_t rights;
	size_t segments;
	const struct keel_atomic_segment *segment;
	struct keel_mr *region[KEEL_IOV_LIMIT];
};

/* One operation counts once on each counter, however many of its segments lead there. */
static void count_access(struct keel_ep *ep, struct keel_mr *const *regions, size_t count,
			 uint64_t rights, int cause)
{
	void (*add_one)(struct keel_cntr *) = cause ? keel_cntr_count_error : keel_cntr_count;
	struct keel_cntr *counted[2 * KEEL_IOV_LIMIT];
	size_t counted_count = 0;

	for (size_t i = 0; i < 2 * count; i++) {
		const struct keel_mr *region = regions[i / 2];
		bool written = i % 2;
		struct keel_cntr *cntr;
		size_t earlier = 0;

		if (!region || !(rights & (written ? FI_REMOTE_WRITE : FI_REMOTE_READ)))
			continue;
		cntr = written ? region->write_cntr : region->read_cntr;
		while (earlier < counted_count && counted[earlier] != cntr)
			earlier++;
		if (earlier == counted_count) {
			counted[counted_count++] = cntr;
			add_one(cntr);
		}
	}
	add_one(rights & FI_REMOTE_READ ? ep->remote_read_cntr : ep->remote_write_cntr);
}

struct early_data {
	struct keel_list node;
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
};

static KEEL_NOINLINE void keep_early_data(struct keel_remote *remote,
					  const struct fi_cq_tagged_entry *entry)
{
	struct early_data *early = malloc(sizeof(*early));

	if (!early) {
		keel_link_end(&remote->link, KEEL_CAUSE_NO_MEMORY);
		return;
	}
	*early = (struct early_data){ .entry = *entry, .source = remote->source->addr };
	keel_list_append(&remote->engine->early_data, &early->node);
}

void keel_target_flush_early_data(struct keel_engine *engine)
{
	struct early_data *early, *next;

	keel_list_for_each_safe(early, next, &engine->early_data, node) {
		if (engine->ep->rx.cq)
			keel_cq_write(engine->ep->rx.cq, &early->entry, early->source);
		free(early);
	}
	keel_list_init(&engine->early_data);
	engine->awaits_rx_cq = false;
}

static void report_data(struct keel_remote *remote, const struct keel_header *header, size_t len,
			uint64_t flags)
{
	const struct fi_cq_tagged_entry entry = { .flags = flags | FI_REMOTE_CQ_DATA,
						  .len = len,
						  .data = keel_header_data(header) };
	struct keel_cq *cq = remote->engine->ep->rx.cq;

	if (!(header->flags & KEEL_HEADER_DATA))
		return;
	if (unlikely(remote->engine->awaits_rx_cq))
		keep_early_data(remote, &entry);
	else if (cq)
		keel_cq_write(cq, &entry, remote->source->addr);
}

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
		count_access(ep, regions, count, event, cause);
	}
	if (likely(!cause))
		report_data(remote, header, le64toh(header->arg), FI_RMA | event);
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

bool keel_target_handle_rma_done(struct keel_remote *remote, const struct keel_header *header,
				 size_t len)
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

static bool parse_head(struct request *request, const struct keel_atomic_head *head, size_t len)
{
	if (len < sizeof(*head))
		return false;
	request->op = (struct keel_atomic_op){ head->form, head->type, head->op };
	request->segments = head->segments;
	request->segment = (const void *)(head + 1);
	request->len = 0;
	request->size = keel_atomic_size(&request->op);
	return request->size && request->segments <= KEEL_IOV_LIMIT;
}

KEEL_INLINE bool parse_segments(struct request *request, size_t segments, size_t len)
{
	size_t heads = sizeof(struct keel_atomic_head) + segments * sizeof(*request->segment);
	bool writes, compares;

	if (len < heads)
		return false;
	for (size_t i = 0; i < segments; i++) {
		if (le64toh(request->segment[i].count) > KEEL_ATOMIC_PAYLOAD)
			return false;
		request->len += le64toh(request->segment[i].count) * request->size;
	}
	writes = keel_atomic_has_operand(&request->op);
	compares = request->op.form == KEEL_ATOMIC_COMPARE;
	request->rights = (writes ? FI_REMOTE_WRITE : 0) |
			  (request->op.form == KEEL_ATOMIC_PLAIN ? 0 : FI_REMOTE_READ);
	return request->len <= KEEL_ATOMIC_PAYLOAD &&
	       len == heads + (writes + compares) * request->len;
}

/* All segments are checked before any is touched. */
KEEL_INLINE bool is_allowed(struct keel_domain *domain, struct request *request, size_t segments,
			    bool by_cpu)
{
	for (size_t i = 0; i < segments; i++) {
		const struct keel_atomic_segment *segment = &request->segment[i];

		request->region[i] = keel_regions_find(domain, le64toh(segment->key));
		if (!request->region[i] || (by_cpu && request->region[i]->memory.is_device) ||
		    !keel_mr_allows(request->region[i], le64toh(segment->addr),
				    le64toh(segment->count) * request->size, request->rights))
			return false;
	}
	return true;
}

static bool has_own_format(const struct keel_remote *remote, const struct request *request)
{
	const struct keel_number_format own = KEEL_OWN_NUMBER_FORMAT, *peer = &remote->format;

	if (unlikely(peer->big_endian != own.big_endian))
		return request->size == 1;
	return (request->op.type != FI_LONG_DOUBLE && request->op.type != FI_LONG_DOUBLE_COMPLEX) ||
	       !memcmp(peer, &own, sizeof(own));
}

KEEL_INLINE void carry_out(const struct request *request, size_t segments, char *results)
{
	const char *operands = (const void *)(request->segment + segments);
	size_t done = 0;

	for (size_t i = 0; i < segments; i++) {
		const struct keel_mr *region = request->region[i];
		uint64_t offset = le64toh(request->segment[i].addr) - region->base_addr;
		size_t count = le64toh(request->segment[i].count);

		keel_atomic_apply(&request->op, (char *)region->addr + offset, operands + done,
				  operands + request->len + done, results + done, count);
		done += count * request->size;
	}
}

/* False if the request is malformed. */
KEEL_INLINE bool answer(struct keel_remote *remote, const struct keel_header *header, size_t len,
			struct request *request, size_t segments)
{
	struct keel_header response = { KEEL_PKT_ATOMIC_RSP, .arg = header->arg };
	struct keel_ep *ep = remote->engine->ep;
	struct keel_packet *packet;
	bool fetches;

	if (!parse_segments(request, segments, len))
		return false;
	if (unlikely(!is_allowed(ep->domain, request, segments, true))) {
		response.flags = KEEL_HEADER_FAILED;
		keel_op_send_answer(remote, response, 0, 0);
		return true;
	}
	fetches = request->rights & FI_REMOTE_READ;
	packet = keel_link_create_control(&remote->link, response, fetches ? request->len : 0, 0);
	if (unlikely(!packet))
		return true;
	carry_out(request, segments, (char *)(keel_packet_header(packet) + 1));
	if (ep->caps & FI_RMA_EVENT)
		count_access(ep, request->region, segments, request->rights, KEEL_CAUSE_NONE);
	if (header->flags & KEEL_HEADER_DATA)
		report_data(remote, header, request->len,
			    FI_ATOMIC | (fetches ? FI_REMOTE_READ : FI_REMOTE_WRITE));
	/* One that is posted at once is bounded by the send queue, and need not be counted. */
	if (!keel_link_try_inline(&remote->link, packet, 0))
		keel_op_queue_answer(remote, packet);
	return true;
}

bool keel_target_handle_atomic(struct keel_remote *remote, const struct keel_header *header,
			       size_t len)
{
	struct request request;

	if (!parse_head(&request, keel_header_body(header), len))
		return false;
	/* Before the rest is parsed, because the type may have another size there. */
	if (unlikely(!has_own_format(remote, &request))) {
		keel_op_send_answer(remote,
				    (struct keel_header){ KEEL_PKT_ATOMIC_RSP,
							  KEEL_HEADER_FAILED | KEEL_HEADER_FORMAT,
							  .arg = header->arg },
				    0, 0);
		return true;
	}
	/* Most have one segment, and with that constant the loops fold away. */
	return likely(request.segments == 1)
		       ? answer(remote, header, len, &request, 1)
		       : answer(remote, header, len, &request, request.segments);
}

bool keel_target_handle_access(struct keel_remote *remote, const struct keel_header *header,
			       size_t len)
{
	struct keel_header response = { KEEL_PKT_ACCESS_RSP, .arg = header->arg };
	struct request request = { .size = 1,
				   .rights = FI_REMOTE_WRITE,
				   .segments = len / sizeof(*request.segment),
				   .segment = keel_header_body(header) };

	if (len % sizeof(*request.segment) || request.segments > KEEL_IOV_LIMIT)
		return false;
	if (!len && keel_is_stalled(remote->engine)) {
		stall_packet(remote, header, 0);
		return true;
	}
	if (!is_allowed(remote->engine->ep->domain, &request, request.segments, false))
		response.flags = KEEL_HEADER_FAILED;
	keel_op_send_answer(remote, response, 0, 0);
	return true;
}
