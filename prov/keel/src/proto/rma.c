/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rma.h"

#include <stdlib.h>
#include <string.h>

#include "core/calls.h"
#include "core/key.h"
#include "proto/rkey.h"
#include "proto/stall.h"
#include "proto/stripe.h"

struct rma {
	struct keel_xfer xfer;
	struct iovec local[KEEL_IOV_LIMIT];
	void *desc[KEEL_IOV_LIMIT];
	size_t remote_count;
	uint64_t data;
	bool awaits_target;	    /* for the ack of WRITE_DONE */
	bool is_flushing;	    /* so `flush` is in use */
	bool awaits_flush;	    /* of a device, which that ack shows too */
	struct keel_stripe *stripe; /* NULL unless lanes share the transfer */
	size_t len;		    /* these two are not set if it was taken over */
	uint64_t index;		    /* among its remote's writes and reads, from 1 */
	void *heap;		    /* an injected payload is here, */
	union {
		uint8_t bytes[96]; /* or here if it fits */
		struct {	   /* for a read that has stalled */
			struct keel_task flush;
			uint64_t stalled_since;
		};
	};
};

static_assert(sizeof(struct rma) <= KEEL_OP_SIZE, "it comes from the pool of operations");

static struct rma *rma_of(struct keel_op *op)
{
	return keel_container_of(op, struct rma, xfer.op);
}

/* The target counts by these. A segment that the transfer does not reach is left out. */
static void write_keys(struct keel_packet *packet, const struct rma *rma)
{
	uint64_t *keys = keel_packet_body(packet);

	for (size_t i = 0; i < rma->remote_count; i++)
		keys[i] = htole64(rma->xfer.remote[i].key);
}

/* Only at the end, because a packet may pass a read, and the target may then change the bytes. */
static void send_read_done(const struct rma *rma)
{
	struct keel_packet *packet = keel_link_send_control(
		keel_op_link(&rma->xfer.op), (struct keel_header){ .type = KEEL_PKT_READ_DONE },
		rma->remote_count * sizeof(uint64_t), 0);

	if (packet)
		write_keys(packet, rma);
}

static void finish_rma(struct keel_op *op, int cause)
{
	struct rma *rma = rma_of(op);

	if (unlikely(rma->is_flushing))
		keel_task_cancel(&rma->flush);
	if (rma->xfer.read && !cause && op->remote->params.counts_rma)
		send_read_done(rma);
	keel_pins_release(&rma->xfer.pins);
	if (unlikely(rma->heap))
		free(rma->heap);
	keel_op_complete(op, cause);
}

/*
 * On iWARP a refusal only ends the connection, so the target is asked whether that was the cause.
 */
static void send_access_req(struct rma *rma)
{
	struct keel_op *op = &rma->xfer.op;
	const struct keel_header header = { KEEL_PKT_ACCESS_REQ,
					    .arg = htole64(keel_op_assign_id(op)) };
	struct keel_packet *packet = keel_link_send_control(
		keel_op_link(op), header, rma->remote_count * sizeof(struct keel_atomic_segment),
		KEEL_TX_URGENT);
	struct keel_atomic_segment *segment = packet ? keel_packet_body(packet) : NULL;
	size_t left = rma->xfer.end;

	for (size_t i = 0; segment && i < rma->remote_count; i++) {
		const struct fi_rma_iov *remote = &rma->xfer.remote[i];
		size_t len = keel_min(remote->len, left);

		segment[i] = (struct keel_atomic_segment){ htole64(remote->addr), htole64(len),
							   htole64(remote->key) };
		left -= len;
	}
}

static void flush_read(struct keel_task *task)
{
	struct rma *rma = keel_container_of(task, struct rma, flush);
	int ret = keel_xfer_flush(&rma->xfer, task, &rma->stalled_since);

	if (ret != -FI_EAGAIN)
		finish_rma(&rma->xfer.op, ret);
}

/* For a transfer that has moved all of its bytes, but has yet to see them in a device. */
static KEEL_NOINLINE void await_device(struct rma *rma)
{
	struct keel_op *op = &rma->xfer.op;

	if (!rma->xfer.read) {
		keel_link_send_control(
			keel_op_link(op),
			(struct keel_header){ KEEL_PKT_ACCESS_REQ,
					      .arg = htole64(keel_op_assign_id(op)) },
			0, KEEL_TX_URGENT);
		return;
	}
	rma->is_flushing = true;
	rma->stalled_since = 0;
	keel_task_init(&rma->flush, flush_read);
	flush_read(&rma->flush);
}

static void handle_xfer_done(struct keel_xfer *xfer)
{
	/* It has failed, and keeps its place until the lanes are done. */
	if (unlikely(rma_of(&xfer->op)->stripe))
		keel_link_queue_first(keel_op_link(&xfer->op), &xfer->op.pending,
				      xfer->read ? KEEL_PENDING_READS : KEEL_PENDING_ORDERED);
	else if (unlikely(xfer->cause == KEEL_CAUSE_WRITE_IN_DOUBT))
		send_access_req(rma_of(&xfer->op));
	else if (unlikely(xfer->has_stalled) && !xfer->cause)
		await_device(rma_of(&xfer->op));
	else
		finish_rma(&xfer->op, xfer->cause);
}

/* Then the ack of WRITE_DONE shows that the target's CPU has seen the write too. */
static bool awaits_cq_data(uint64_t flags)
{
	return (flags & FI_REMOTE_CQ_DATA) && (flags & KEEL_DELIVERED);
}

/* CQ data, and a count at the target, travel behind the write, and so happen exactly once. */
static bool post_write_done(struct rma *rma)
{
	struct keel_op *op = &rma->xfer.op;
	const struct keel_header header = { KEEL_PKT_WRITE_DONE, .arg = htole64(rma->xfer.end) };
	bool needs_ack = rma->awaits_target;
	struct keel_packet *packet;

	if (!keel_link_can_post(keel_op_link(op)))
		return false;
	packet = keel_op_create_packet(op->remote, &keel_xfer_packet_ops,
				       KEEL_TX_SIGNALED | (needs_ack ? KEEL_TX_NEEDS_ACK : 0),
				       header, op->flags, rma->data,
				       rma->remote_count * sizeof(uint64_t));
	if (!packet)
		return keel_link_end(keel_op_link(op), KEEL_CAUSE_NO_MEMORY);
	write_keys(packet, rma);
	return keel_xfer_post_packet(&rma->xfer, packet);
}

/* Returns as keel_rkey_translate() does, for all segments. */
static int check_keys(struct rma *rma)
{
	struct keel_xfer *xfer = &rma->xfer;
	size_t left = xfer->end;
	int ret = 0;

	for (size_t i = 0; i < rma->remote_count && !ret; i++) {
		struct fi_rma_iov range = xfer->remote[i];
		struct keel_rdma_target target = { .is_on_device =
							   keel_key_is_on_device(range.key) };

		range.len = keel_min(range.len, left);
		left -= range.len;
		if (likely(!xfer->op.remote->params.translates_keys))
			ret = keel_key_is_valid(range.key) ? 0 : KEEL_CAUSE_REMOTE_ACCESS;
		else if (range.len)
			ret = keel_rkey_translate(xfer->op.remote, &range, xfer->read, &target);
		/* Only the target can flush a write to its device. */
		if (unlikely(target.is_on_device) && !ret && range.len && !xfer->read &&
		    (xfer->op.flags & KEEL_DELIVERED))
			rma->awaits_target = rma->awaits_flush = true;
	}
	return ret;
}

static bool progress_rma(struct keel_pending *pending, enum keel_pending_class class)
{
	struct keel_op *op = keel_op_of(pending);
	struct keel_xfer *xfer = keel_xfer_of(op);

	/* All that a read has to follow is posted. Nothing but reads has to follow the read. */
	if (xfer->read && class == KEEL_PENDING_ORDERED) {
		keel_link_move(keel_op_link(op), pending, KEEL_PENDING_READS);
		return true;
	}
	if (keel_xfer_has_more(xfer)) {
		if (keel_xfer_is_busy(xfer) || !keel_xfer_post(xfer))
			return false;
		if (keel_xfer_has_more(xfer))
			return true;
	}
	if (!xfer->read && !xfer->cause &&
	    ((op->flags & FI_REMOTE_CQ_DATA) || op->remote->params.counts_rma ||
	     rma_of(op)->awaits_target) &&
	    !post_write_done(rma_of(op)))
		return false;
	keel_xfer_dequeue_and_finish(xfer);
	return true;
}

static void wake(struct keel_xfer *xfer)
{
	keel_link_wake(keel_op_link(&xfer->op));
}

static bool start_stripe(struct rma *rma)
{
	struct keel_xfer *xfer = &rma->xfer;
	const struct keel_remote *remote = xfer->op.remote;
	bool barrier = remote->ops.rma_flushed + 1 != rma->index ||
		       (xfer->read && keel_channel_awaits_completion(&remote->link.primary));

	rma->stripe = keel_stripe_start(
		&(struct keel_stripe_attr){ xfer, 0, rma->len, .barrier = barrier, .wake = wake });
	if (!rma->stripe)
		return false;
	xfer->op.started = true;
	xfer->all_posted = true;
	xfer->needs_flush = !xfer->read;
	return true;
}

static void end_stripe(struct rma *rma)
{
	struct keel_xfer *xfer = &rma->xfer;

	keel_xfer_init(xfer, rma->len, rma->len);
	xfer->all_posted = true;
	xfer->cause = keel_stripe_end(rma->stripe);
	xfer->op.pending.progress = progress_rma;
	rma->stripe = NULL;
	if (!xfer->cause)
		xfer->op.remote->ops.rma_flushed =
			keel_max(xfer->op.remote->ops.rma_flushed, rma->index);
}

/*
 * Lanes keep no order with the primary channel. So a striped transfer starts when earlier ones are
 * in the peer's memory, and stays at the head of its class until all of its own bytes are.
 */
static bool progress_large(struct keel_pending *pending, enum keel_pending_class class)
{
	struct rma *rma = rma_of(keel_op_of(pending));
	struct keel_xfer *xfer = &rma->xfer;
	enum keel_stripe_step step;
	size_t start, end;

	if (xfer->read && class == KEEL_PENDING_ORDERED)
		return progress_rma(pending, class);
	if (!rma->stripe && !start_stripe(rma)) {
		pending->progress = progress_rma;
		return true;
	}
	if (keel_xfer_has_more(xfer))
		return !keel_xfer_is_busy(xfer) && keel_xfer_post(xfer);
	if (xfer->posted)
		return false;
	step = keel_stripe_next(rma->stripe, xfer->cause, &start, &end);
	if (step == KEEL_STRIPE_MOVE)
		keel_xfer_init(xfer, start, end);
	else if (step == KEEL_STRIPE_DONE)
		end_stripe(rma);
	return step != KEEL_STRIPE_WAIT;
}

/* The first step, which only a connection can take: its peer says what kind of keys it has. */
static bool progress_unchecked(struct keel_pending *pending, enum keel_pending_class class)
{
	struct rma *rma = rma_of(keel_op_of(pending));
	int ret = check_keys(rma);

	if (ret == -FI_EAGAIN)
		return false;
	rma->xfer.cause = ret;
	if (unlikely(ret)) {
		keel_xfer_dequeue_and_finish(&rma->xfer);
		return true;
	}
	pending->progress = rma->xfer.end >= KEEL_STRIPE_MIN ? progress_large : progress_rma;
	return pending->progress(pending, class);
}

static void cancel_rma(struct keel_op *op, int cause)
{
	if (rma_of(op)->stripe)
		keel_stripe_end(rma_of(op)->stripe);
	finish_rma(op, keel_xfer_of(op)->cause ? keel_xfer_of(op)->cause : cause);
}

/* The link may keep more of a refused transfer until the next connection, but posts none of it. */
static void report_refusal(struct keel_op *op)
{
	struct rma *rma = rma_of(op);
	int cause = rma->xfer.cause;

	keel_pins_release(&rma->xfer.pins);
	/* A target whose flush stalls ends the connection, and the next one acknowledges all. */
	rma->xfer.has_stalled |= rma->awaits_flush;
	if (!cause || cause == KEEL_CAUSE_WRITE_IN_DOUBT ||
	    (rma->stripe && !keel_stripe_is_idle(rma->stripe)))
		return;
	if (rma->stripe) {
		keel_stripe_end(rma->stripe);
		rma->stripe = NULL;
		op->pending.progress = progress_rma;
	}
	keel_op_report(op, cause);
}

static const struct keel_op_ops rma_ops = { progress_rma, cancel_rma, report_refusal };

bool keel_rma_handle_access_rsp(struct keel_remote *remote, const struct keel_header *header,
				size_t len)
{
	struct keel_op *op = keel_op_find(remote, &rma_ops, header->arg);

	if (!op || len)
		return false;
	finish_rma(op, header->flags & KEEL_HEADER_FAILED ? KEEL_CAUSE_REMOTE_ACCESS
							  : keel_xfer_of(op)->cause);
	return true;
}

static void copy_remote(struct rma *rma, const struct fi_msg_rma *msg, size_t len)
{
	size_t covered = 0;

	rma->remote_count = 0;
	memset(rma->xfer.serial, 0, sizeof(rma->xfer.serial));
	for (size_t i = 0; i < msg->rma_iov_count && covered < len; i++) {
		if (msg->rma_iov[i].len)
			rma->xfer.remote[rma->remote_count++] = msg->rma_iov[i];
		covered += msg->rma_iov[i].len;
	}
	if (!rma->remote_count)
		rma->xfer.remote[rma->remote_count++] = *msg->rma_iov;
}

static struct keel_described vector_of(const struct fi_msg_rma *msg)
{
	return (struct keel_described){ msg->msg_iov, msg->desc, msg->iov_count };
}

/* Returns 0, or the call's error. */
static int copy_payload(struct rma *rma, const struct fi_msg_rma *msg, size_t len)
{
	struct keel_op *op = &rma->xfer.op;
	void *copy = rma->bytes;
	int ret = 0;

	if (len > sizeof(rma->bytes)) {
		rma->heap = malloc(len);
		copy = rma->heap;
	}
	if (!copy)
		return -FI_ENOMEM;
	if (likely(!(op->flags & KEEL_ON_DEVICE)))
		keel_iov_gather(copy, msg->msg_iov, msg->iov_count, 0, len);
	else
		ret = keel_stall_gather(op->remote->engine, copy, vector_of(msg), len);
	op->flags &= ~KEEL_ON_DEVICE;
	rma->desc[0] = NULL;
	keel_engine_count_copy(op->remote->engine, len);
	rma->local[0] = (struct iovec){ copy, len };
	rma->xfer.local_count = 1;
	return ret;
}

/* For a call that has been checked, and moves `len` bytes. Returns 0, or the call's error. */
static int create_rma(struct keel_remote *remote, const struct fi_msg_rma *msg, size_t len,
		      uint64_t flags, struct rma **created)
{
	struct keel_op *op = keel_op_create(remote, &rma_ops, msg->context, flags);
	struct rma *rma;
	int ret;

	if (!op)
		return -FI_ENOMEM;
	rma = rma_of(op);
	rma->data = msg->data;
	rma->awaits_target = awaits_cq_data(flags);
	rma->awaits_flush = false;
	rma->is_flushing = false;
	rma->xfer.has_stalled = false;
	rma->stripe = NULL;
	rma->heap = NULL;
	rma->xfer.done = handle_xfer_done;
	rma->xfer.local = rma->local;
	rma->xfer.desc = rma->desc;
	rma->xfer.pins = (struct keel_pins){ 0 };
	rma->xfer.local_count = msg->iov_count;
	rma->xfer.read = flags & FI_READ;
	rma->xfer.is_rndv = false;
	rma->xfer.needs_flush =
		!rma->xfer.read && (flags & KEEL_DELIVERED) && !awaits_cq_data(flags);
	keel_iov_copy(rma->local, msg->msg_iov, msg->iov_count);
	if (len > KEEL_INJECT_SIZE || (flags & (FI_READ | KEEL_ON_DEVICE)))
		keel_desc_copy(&remote->engine->ep->worker->regions.by_desc, rma->desc, msg->desc,
			       msg->iov_count);
	copy_remote(rma, msg, len);
	ret = (flags & FI_INJECT) && !rma->xfer.read ? copy_payload(rma, msg, len) : 0;
	if (ret) {
		free(rma->heap);
		keel_op_destroy(op);
		return ret;
	}
	keel_xfer_init(&rma->xfer, 0, len);
	if (len > KEEL_INJECT_SIZE || (remote->params.counts_rma && rma->xfer.read))
		keel_op_set_urgent(op);
	*created = rma;
	return 0;
}

ssize_t keel_rma_start(struct keel_remote *remote, const struct fi_msg_rma *msg, uint64_t flags)
{
	ssize_t len = keel_rma_check(msg, KEEL_IOV_LIMIT, KEEL_IOV_LIMIT);
	struct rma *rma;
	int ret;

	if (len < 0)
		return len;
	if ((flags & FI_INJECT) && (size_t)len > remote->engine->inject_size)
		return -FI_EMSGSIZE;
	if (keel_names_device(remote->engine->ep->worker, msg->desc, msg->iov_count) &&
	    keel_hmem_check(remote->engine->ep->worker, vector_of(msg), &flags))
		return -FI_EINVAL;
	ret = create_rma(remote, msg, len, flags, &rma);
	if (ret)
		return ret;
	rma->len = len;
	rma->index = ++remote->ops.rma_started;
	rma->xfer.op.pending.progress = progress_unchecked;
	keel_op_submit(&rma->xfer.op);
	return 0;
}

bool keel_rma_take_over(struct keel_remote *remote, const struct fi_msg_rma *msg, uint64_t flags,
			size_t landed, uint32_t serial, bool in_doubt)
{
	struct rma *rma;

	if (create_rma(remote, msg, msg->msg_iov->iov_len, flags, &rma))
		return false;
	rma->xfer.op.started = true;
	rma->xfer.offset = landed;
	rma->xfer.serial[0] = serial;
	if (in_doubt) {
		rma->xfer.cause = KEEL_CAUSE_WRITE_IN_DOUBT;
		send_access_req(rma);
	} else {
		keel_link_queue_first(&remote->link, &rma->xfer.op.pending, KEEL_PENDING_ORDERED);
	}
	return true;
}
