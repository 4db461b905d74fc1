/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rndv_recv.h"

#include "core/deferred.h"
#include "mem/access.h"
#include "proto/segment.h"
#include "proto/stripe.h"

/* A sender that is short of locked memory gains nothing by lanes. */
#define SHORTEST_STRIPED_SEGMENT (4 * KEEL_MIB)

struct rndv_recv {
	struct keel_xfer xfer; /* of the present segment; empty while an answer is awaited */
	struct keel_segment segment;
	struct keel_stripe *stripe; /* NULL unless lanes share the transfer */
	size_t limit;		    /* of the bytes that the primary channel is to move next */
	size_t read_from;	    /* where the present reads began, or SEG_DATA has stalled */
	uint32_t requested; /* bytes that SEG_DATA may still bring; 0 if no answer is awaited */
	bool copied;	    /* SEG_DATA has come since the last request */
	bool was_refused;
	int16_t scatter_cause; /* why SEG_DATA could not be placed */
	uint64_t stalled_since;
	struct keel_task go_on;
	struct keel_rndv_sink *sink; /* NULL if the slot is a receive's */
	struct keel_slot slot;
	struct keel_envelope envelope;
};

static_assert(sizeof(struct rndv_recv) <= KEEL_OP_SIZE, "it comes from the pool of operations");

static struct rndv_recv *recv_of(struct keel_op *op)
{
	return keel_container_of(op, struct rndv_recv, xfer.op);
}

static void send_fin(struct keel_remote *remote, const struct keel_segment *segment, int cause)
{
	/* If the sender has gone, the closing endpoint has lost nothing by not telling it. */
	if (cause == KEEL_CAUSE_PEER_CLOSED)
		keel_segment_send_fin(segment, remote, KEEL_HEADER_FAILED | KEEL_HEADER_CLOSING,
				      NULL, KEEL_TX_AUXILIARY);
	else
		keel_segment_send_fin(segment, remote, cause ? KEEL_HEADER_FAILED : 0, NULL, 0);
}

static void end_recv(struct keel_op *op, int cause)
{
	struct rndv_recv *recv = recv_of(op);

	if (recv->stripe)
		keel_stripe_end(recv->stripe);
	keel_task_cancel(&recv->go_on);
	keel_pins_release(&recv->xfer.pins);
	if (unlikely(recv->sink))
		recv->sink->done(recv->sink, cause);
	else
		keel_slot_finish(&recv->slot, &recv->envelope, cause);
	keel_op_destroy(op);
}

static size_t next_request(const struct rndv_recv *recv)
{
	return keel_min(recv->limit - recv->xfer.offset, KEEL_COPY_WINDOW);
}

static void send_seg_req(struct rndv_recv *recv, bool copy)
{
	recv->requested = next_request(recv);
	recv->copied = false;
	recv->xfer.cause = KEEL_CAUSE_NONE;
	keel_segment_request(&recv->segment, &recv->xfer.op, recv->xfer.offset, recv->requested,
			     copy);
}

static bool needs_copy(const struct keel_xfer *xfer)
{
	return xfer->cause == KEEL_CAUSE_PIN_LIMIT || xfer->cause == KEEL_CAUSE_BAD_BUFFER;
}

static void read_segment(struct rndv_recv *recv)
{
	struct keel_xfer *xfer = &recv->xfer;

	recv->read_from = xfer->offset;
	keel_xfer_init(xfer, xfer->offset, keel_min(recv->segment.end, recv->limit));
	if (!keel_xfer_try_now(xfer))
		keel_link_queue(keel_op_link(&xfer->op), &xfer->op.pending, KEEL_PENDING_READS);
}

static bool can_ask(const struct rndv_recv *recv, bool copy)
{
	const struct keel_xfer *xfer = &recv->xfer;

	if (recv->sink || (recv->slot.flags & KEEL_ON_DEVICE))
		return true;
	if ((copy || recv->copied) && keel_deferred_is_full(xfer->op.remote->engine->ep->worker))
		return false;
	return !copy || keel_iov_is_accessible(xfer->local, xfer->local_count, xfer->offset,
					       next_request(recv), true);
}

/* Starts on the bytes up to `limit`. Returns the cause for which they cannot be had, if any. */
static int fetch(struct rndv_recv *recv)
{
	struct keel_xfer *xfer = &recv->xfer;
	struct keel_engine *engine = xfer->op.remote->engine;
	const struct keel_link *link = keel_op_link(&xfer->op);
	bool copy = needs_copy(xfer) || (link->primary.caps & KEEL_CHANNEL_NO_READS) ||
		    (unlikely(recv->slot.flags & KEEL_ON_DEVICE) && keel_link_is_shm(link));

	if (!copy && keel_segment_covers(&recv->segment, xfer->offset))
		read_segment(recv);
	else if (!keel_ep_takes_data(engine->ep))
		return KEEL_CAUSE_PEER_CLOSED;
	else if (can_ask(recv, copy))
		send_seg_req(recv, copy);
	/* The next poll makes room for copies, and the buffer may be protected until then. */
	else if (keel_deferred_is_needed(engine->ep->worker))
		keel_engine_park(engine, &recv->go_on);
	else
		return KEEL_CAUSE_BAD_BUFFER;
	return KEEL_CAUSE_NONE;
}

/* Returns true when the stripe has ended, with its failure in `cause`. */
static KEEL_NOINLINE bool go_on_with_stripe(struct rndv_recv *recv, int *cause)
{
	enum keel_stripe_step step;

	do {
		recv->limit = recv->xfer.offset;
		recv->xfer.cause = KEEL_CAUSE_NONE;
		step = keel_stripe_next(recv->stripe, *cause, &recv->xfer.offset, &recv->limit);
	} while (step == KEEL_STRIPE_MOVE && (*cause = fetch(recv)));
	if (step != KEEL_STRIPE_DONE)
		return false;
	*cause = keel_stripe_end(recv->stripe);
	recv->stripe = NULL;
	return true;
}

/*
 * The sender may have closed the region that its descriptor named, and then registers the buffer.
 * What CMA cannot read, a CPU may still be able to copy.
 */
static KEEL_NOINLINE void handle_refusal(struct rndv_recv *recv)
{
	bool is_shm = keel_link_is_shm(keel_op_link(&recv->xfer.op));

	if (recv->was_refused && !is_shm)
		return;
	recv->was_refused = true;
	recv->xfer.cause = is_shm ? KEEL_CAUSE_BAD_BUFFER : KEEL_CAUSE_NONE;
	recv->xfer.offset = recv->read_from;
	keel_segment_forget(&recv->segment);
}

/* The flush also shows that copies work again. Returns false if the receive has to wait. */
static KEEL_NOINLINE bool end_stall(struct rndv_recv *recv)
{
	struct keel_xfer *xfer = &recv->xfer;
	int ret = KEEL_CAUSE_PEER_CLOSED;

	if (recv->scatter_cause == -FI_EAGAIN) {
		recv->scatter_cause = KEEL_CAUSE_NONE;
		xfer->offset = recv->read_from;
	}
	recv->requested = 0;
	if (keel_ep_takes_data(xfer->op.remote->engine->ep))
		ret = keel_xfer_flush(xfer, &recv->go_on, &recv->stalled_since);
	if (ret > 0) {
		xfer->has_stalled = false;
		recv->scatter_cause = (int16_t)ret;
	}
	return ret >= 0;
}

/* No read is posted on the primary channel, so its segment may be given up, even before its end. */
static void take_next_step(struct keel_xfer *xfer)
{
	struct rndv_recv *recv = recv_of(&xfer->op);
	int cause;

	if (unlikely(xfer->has_stalled) && !end_stall(recv))
		return;
	if (unlikely(xfer->cause == KEEL_CAUSE_REMOTE_ACCESS))
		handle_refusal(recv);
	cause = needs_copy(xfer) || !xfer->cause ? recv->scatter_cause : xfer->cause;
	recv->requested = 0;
	if (!cause && xfer->offset < recv->limit) {
		cause = fetch(recv);
		if (!cause)
			return;
	}
	if (recv->stripe && !go_on_with_stripe(recv, &cause))
		return;
	send_fin(xfer->op.remote, &recv->segment, cause);
	end_recv(&xfer->op, cause);
}

static void wake(struct keel_xfer *xfer)
{
	keel_task_schedule(&recv_of(&xfer->op)->go_on,
			   &xfer->op.remote->engine->ep->worker->poller);
}

static void go_on(struct keel_task *task)
{
	take_next_step(&keel_container_of(task, struct rndv_recv, go_on)->xfer);
}

static bool post_read(struct keel_pending *pending, enum keel_pending_class class)
{
	struct keel_xfer *xfer = keel_xfer_of(keel_op_of(pending));

	if (!keel_xfer_post(xfer))
		return false;
	if (!keel_xfer_has_more(xfer) || keel_xfer_is_busy(xfer))
		keel_xfer_dequeue_and_finish(xfer);
	return true;
}

/* The segment has ended with the connection. This asks for the first byte that is missing. */
static void handle_disconnected(struct keel_op *op)
{
	keel_segment_forget(&recv_of(op)->segment);
	keel_pins_release(&recv_of(op)->xfer.pins);
	keel_task_cancel(&recv_of(op)->go_on);
	keel_xfer_dequeue_and_finish(keel_xfer_of(op));
}

static const struct keel_op_ops recv_ops = { post_read, end_recv, handle_disconnected };

static KEEL_NOINLINE void start_stripe(struct rndv_recv *recv)
{
	const struct keel_stripe_attr attr = { &recv->xfer, recv->xfer.offset, recv->limit,
					       recv->segment.send_id, .wake = wake };

	if (recv->segment.end < keel_min(attr.end, attr.start + SHORTEST_STRIPED_SEGMENT))
		return;
	recv->stripe = keel_stripe_start(&attr);
	if (recv->stripe)
		recv->limit = attr.start;
}

static void open_segment(struct rndv_recv *recv, const struct keel_rndv *body, bool is_window)
{
	struct keel_xfer *xfer = &recv->xfer;

	keel_segment_open(&recv->segment, xfer, xfer->offset, body, is_window);
	if (recv->limit - xfer->offset >= KEEL_STRIPE_MIN && !recv->stripe)
		start_stripe(recv);
	take_next_step(xfer);
}

static struct keel_rndv segment_of(const struct keel_rts *rts)
{
	return rts->connections_ended == rts->remote->connections_ended ? rts->body
									: (struct keel_rndv){ 0 };
}

void keel_rndv_discard(const struct keel_rts *rts, int cause)
{
	const struct keel_segment segment = { rts->body.id,
					      .window = rts->is_window ? segment_of(rts).rkey : 0 };

	if (keel_rts_is_live(rts))
		send_fin(rts->remote, &segment, cause);
}

/* False without memory. */
KEEL_INLINE bool start(const struct keel_rts *rts, const struct keel_slot *slot,
		       const struct keel_envelope *envelope, struct keel_rndv_sink *sink)
{
	struct keel_op *op = keel_op_create(rts->remote, &recv_ops, NULL, FI_RECV);
	const struct keel_rndv segment = segment_of(rts);
	struct rndv_recv *recv;

	if (!op)
		return false;
	op->started = true;
	keel_op_set_urgent(op);
	recv = recv_of(op);
	recv->segment.send_id = rts->body.id;
	recv->stripe = NULL;
	recv->copied = false;
	recv->was_refused = false;
	recv->scatter_cause = KEEL_CAUSE_NONE;
	keel_task_init(&recv->go_on, go_on);
	recv->sink = sink;
	recv->slot = *slot;
	recv->envelope = *envelope;
	recv->limit = keel_slot_bytes_that_fit(slot, envelope);
	recv->xfer.done = take_next_step;
	keel_iov_truncate(recv->slot.iov, slot->iov_count, recv->limit);
	recv->xfer.local = recv->slot.iov;
	recv->xfer.desc = recv->slot.desc;
	recv->xfer.pins = (struct keel_pins){ 0 };
	recv->xfer.local_count = slot->iov_count;
	recv->xfer.read = true;
	recv->xfer.is_rndv = true;
	recv->xfer.needs_flush = false;
	recv->xfer.has_stalled = false;
	recv->stalled_since = 0;
	keel_xfer_init(&recv->xfer, 0, 0);
	open_segment(recv, &segment, rts->is_window);
	return true;
}

void keel_rndv_recv_start(const struct keel_rts *rts, const struct keel_slot *slot,
			  const struct keel_envelope *envelope)
{
	if (!keel_rts_is_live(rts)) {
		keel_slot_finish(slot, envelope, rts->remote->end_cause);
	} else if (!start(rts, slot, envelope, NULL)) {
		keel_rndv_discard(rts, KEEL_CAUSE_NO_MEMORY);
		keel_slot_finish(slot, envelope, KEEL_CAUSE_NO_MEMORY);
	}
}

bool keel_rndv_recv_into(const struct keel_rts *rts, struct keel_rndv_sink *sink)
{
	const size_t len = rts->body.position;
	const struct keel_slot slot = { .capacity = len,
					.iov_count = 1,
					.iov = { { sink->bytes, len } } };

	return start(rts, &slot, &(struct keel_envelope){ .len = len }, sink);
}

bool keel_rndv_handle_seg_rsp(struct keel_remote *remote, const struct keel_header *header,
			      size_t len)
{
	struct keel_op *op = keel_op_find(remote, &recv_ops, header->arg);
	struct keel_rndv body;

	if (!op || len != sizeof(body))
		return false;
	body = keel_rndv_swap(keel_header_body(header));
	if (!recv_of(op)->requested || body.position != keel_xfer_of(op)->offset)
		return false;
	if (header->flags & KEEL_HEADER_FAILED) {
		keel_xfer_of(op)->cause = KEEL_CAUSE_PEER_BUFFER;
		take_next_step(keel_xfer_of(op));
	} else {
		open_segment(recv_of(op), &body, header->flags & KEEL_HEADER_WINDOW);
	}
	return true;
}

static void place(struct rndv_recv *recv, const void *body, size_t len)
{
	struct keel_xfer *xfer = &recv->xfer;

	recv->scatter_cause = (int16_t)keel_slot_scatter(xfer->op.remote->engine->ep, &recv->slot,
							 xfer->offset, body, len);
	if (unlikely(recv->scatter_cause == -FI_EAGAIN)) {
		recv->read_from = xfer->offset;
		xfer->has_stalled = true;
	}
}

bool keel_rndv_take_seg_data(struct keel_remote *remote, const struct keel_header *header,
			     const void *body, size_t len)
{
	struct keel_op *op = keel_op_find(remote, &recv_ops, header->arg);
	struct keel_xfer *xfer;

	if (!op || !len || len > recv_of(op)->requested)
		return false;
	xfer = keel_xfer_of(op);
	if (recv_of(op)->sink)
		keel_iov_scatter(xfer->local, xfer->local_count, xfer->offset, body, len);
	else if (!recv_of(op)->scatter_cause)
		place(recv_of(op), body, len);
	keel_engine_count_copy(remote->engine, len);
	keel_link_note_progress(&remote->link);
	xfer->offset += len;
	recv_of(op)->copied = true;
	recv_of(op)->requested -= len;
	if (!recv_of(op)->requested)
		take_next_step(xfer);
	return true;
}

bool keel_rndv_handle_seg_data(struct keel_remote *remote, const struct keel_header *header,
			       size_t len)
{
	return keel_rndv_take_seg_data(remote, header, keel_header_body(header), len);
}
