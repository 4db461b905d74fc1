/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rndv_recv.h"

#include "core/deferred.h"
#include "mem/access.h"
#include "proto/xfer.h"

struct rndv_recv {
	struct keel_xfer xfer; /* of the present segment; empty while an answer is awaited */
	uint64_t send_id;
	uint32_t window;    /* the segment's rkey, if the next packet is to invalidate it; or 0 */
	uint32_t requested; /* bytes that SEG_DATA may still bring; 0 if no answer is awaited */
	bool copied;	    /* SEG_DATA has come since the last request */
	struct keel_task go_on;
	struct keel_slot slot;
	struct keel_envelope envelope;
};

static_assert(sizeof(struct rndv_recv) <= KEEL_OP_SIZE, "it comes from the pool of operations");

static struct rndv_recv *recv_of(struct keel_op *op)
{
	return keel_container_of(op, struct rndv_recv, xfer.op);
}

/* Closing the sender's window costs it nothing this way, and a system call otherwise. */
static void invalidate_with(struct keel_packet *packet, const struct keel_remote *remote,
			    uint32_t window)
{
	if (!packet || !window || !keel_link_reg_ctx(&remote->link)->nic->self_test.binds_windows)
		return;
	packet->tx.wr.flags |= KEEL_WR_INVALIDATES;
	packet->tx.wr.rkey = window;
}

static void send_fin(struct keel_remote *remote, uint64_t send_id, uint32_t window, int cause)
{
	struct keel_header header = { KEEL_PKT_FIN, cause ? KEEL_HEADER_FAILED : 0,
				      .arg = htole64(send_id) };

	if (cause == KEEL_CAUSE_PEER_CLOSED)
		header.flags |= KEEL_HEADER_CLOSING;
	/* If the sender has gone, the closing endpoint has lost nothing by not telling it. */
	invalidate_with(
		keel_link_send_control(&remote->link, header, 0,
				       cause == KEEL_CAUSE_PEER_CLOSED ? KEEL_TX_AUXILIARY : 0),
		remote, window);
}

static void end_recv(struct keel_op *op, int cause)
{
	keel_task_cancel(&recv_of(op)->go_on);
	keel_pins_release(&recv_of(op)->xfer.pins);
	keel_slot_finish(&recv_of(op)->slot, &recv_of(op)->envelope, cause);
	keel_op_destroy(op);
}

static void finish_recv(struct keel_op *op, int cause)
{
	send_fin(op->remote, recv_of(op)->send_id, recv_of(op)->window, cause);
	end_recv(op, cause);
}

static size_t wanted(const struct rndv_recv *recv)
{
	return keel_min(recv->envelope.len, recv->slot.capacity);
}

static size_t next_request(const struct rndv_recv *recv)
{
	return keel_min(wanted(recv) - recv->xfer.offset, KEEL_COPY_WINDOW);
}

static void send_seg_req(struct rndv_recv *recv, bool copy)
{
	const struct keel_header header = { KEEL_PKT_SEG_REQ, copy ? KEEL_HEADER_COPY : 0,
					    .arg = htole64(recv->send_id) };
	struct keel_op *op = &recv->xfer.op;
	struct keel_packet *packet =
		keel_link_send_control(keel_op_link(op), header, sizeof(struct keel_rndv),
				       KEEL_TX_THIS_CONNECTION | KEEL_TX_URGENT);

	if (!op->by_id.key)
		keel_op_assign_id(op);
	invalidate_with(packet, op->remote, recv->window);
	recv->window = 0;
	recv->requested = next_request(recv);
	recv->copied = false;
	recv->xfer.cause = KEEL_CAUSE_NONE;
	if (packet)
		*(struct keel_rndv *)keel_packet_body(packet) =
			keel_rndv_swap(&(struct keel_rndv){ .id = op->by_id.key,
							    .position = recv->xfer.offset,
							    .len = recv->requested });
}

/* No read is posted, so the sender may deregister the segment. That may be before its end. */
static void handle_segment_done(struct keel_xfer *xfer)
{
	bool needs_copy =
		xfer->cause == KEEL_CAUSE_PIN_LIMIT || xfer->cause == KEEL_CAUSE_BAD_BUFFER;
	struct keel_ep *ep = xfer->op.remote->engine->ep;
	struct rndv_recv *recv = recv_of(&xfer->op);

	recv->requested = 0;
	if ((xfer->cause && !needs_copy) || xfer->offset == wanted(recv))
		finish_recv(&xfer->op, xfer->cause);
	else if (keel_ep_is_closing(ep))
		finish_recv(&xfer->op, KEEL_CAUSE_PEER_CLOSED);
	else if (!((needs_copy || recv->copied) && keel_deferred_is_full(ep->domain)) &&
		 (!needs_copy || keel_iov_is_accessible(xfer->local, xfer->local_count,
							xfer->offset, next_request(recv), true)))
		send_seg_req(recv, needs_copy);
	/* The next poll makes room for copies, and the buffer may be protected until then. */
	else if (keel_deferred_is_needed(ep->domain))
		keel_engine_park(xfer->op.remote->engine, &recv->go_on);
	else
		finish_recv(&xfer->op, KEEL_CAUSE_BAD_BUFFER);
}

static void go_on(struct keel_task *task)
{
	handle_segment_done(&keel_container_of(task, struct rndv_recv, go_on)->xfer);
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
	recv_of(op)->window = 0;
	keel_pins_release(&recv_of(op)->xfer.pins);
	keel_task_cancel(&recv_of(op)->go_on);
	keel_xfer_dequeue_and_finish(keel_xfer_of(op));
}

static const struct keel_op_ops recv_ops = { post_read, end_recv, handle_disconnected };

static void read_segment(struct rndv_recv *recv, size_t offset, const struct keel_rndv *body,
			 bool is_window)
{
	struct keel_xfer *xfer = &recv->xfer;
	size_t end = offset + keel_min(body->len, wanted(recv) - offset);

	recv->requested = 0;
	recv->window = is_window ? body->rkey : 0;
	xfer->remote[0] = (struct fi_rma_iov){ body->addr - offset, end, body->rkey };
	keel_xfer_init(xfer, offset, end);
	if (offset == end)
		handle_segment_done(xfer);
	else
		keel_link_queue(keel_op_link(&xfer->op), &xfer->op.pending, KEEL_PENDING_READS);
}

static struct keel_rndv segment_of(const struct keel_rts *rts)
{
	return rts->connections_ended == rts->remote->connections_ended ? rts->body
									: (struct keel_rndv){ 0 };
}

void keel_rndv_discard(const struct keel_rts *rts, int cause)
{
	if (keel_rts_is_live(rts))
		send_fin(rts->remote, rts->body.id, rts->is_window ? segment_of(rts).rkey : 0,
			 cause);
}

void keel_rndv_recv_start(const struct keel_rts *rts, const struct keel_slot *slot,
			  const struct keel_envelope *envelope)
{
	const struct keel_rndv segment = segment_of(rts);
	struct keel_remote *remote = rts->remote;
	struct rndv_recv *recv;
	struct keel_op *op;

	if (!keel_rts_is_live(rts)) {
		keel_slot_finish(slot, envelope, remote->end_cause);
		return;
	}
	op = keel_op_create(remote, &recv_ops, NULL, FI_RECV);
	if (!op) {
		keel_rndv_discard(rts, KEEL_CAUSE_NO_MEMORY);
		keel_slot_finish(slot, envelope, KEEL_CAUSE_NO_MEMORY);
		return;
	}
	op->started = true;
	keel_op_set_urgent(op);
	recv = recv_of(op);
	recv->send_id = rts->body.id;
	recv->copied = false;
	keel_task_init(&recv->go_on, go_on);
	recv->slot = *slot;
	recv->envelope = *envelope;
	recv->xfer.done = handle_segment_done;
	keel_iov_truncate(recv->slot.iov, slot->iov_count, wanted(recv));
	recv->xfer.local = recv->slot.iov;
	recv->xfer.desc = recv->slot.desc;
	recv->xfer.pins = (struct keel_pins){ 0 };
	recv->xfer.local_count = slot->iov_count;
	recv->xfer.read = true;
	recv->xfer.is_rndv = true;
	recv->xfer.needs_flush = false;
	read_segment(recv, 0, &segment, rts->is_window);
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
	if (header->flags & KEEL_HEADER_FAILED)
		finish_recv(op, KEEL_CAUSE_PEER_BUFFER);
	else
		read_segment(recv_of(op), body.position, &body, header->flags & KEEL_HEADER_WINDOW);
	return true;
}

bool keel_rndv_handle_seg_data(struct keel_remote *remote, const struct keel_header *header,
			       size_t len)
{
	struct keel_op *op = keel_op_find(remote, &recv_ops, header->arg);
	struct keel_xfer *xfer;

	if (!op || !len || len > recv_of(op)->requested)
		return false;
	xfer = keel_xfer_of(op);
	keel_deferred_scatter(remote->engine->ep, xfer->local, xfer->local_count, xfer->offset,
			      keel_header_body(header), len, FI_RECV);
	keel_engine_count_copy(remote->engine, len);
	keel_link_note_progress(&remote->link);
	xfer->offset += len;
	recv_of(op)->copied = true;
	recv_of(op)->requested -= len;
	if (!recv_of(op)->requested)
		handle_segment_done(xfer);
	return true;
}
