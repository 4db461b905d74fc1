/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rndv_recv.h"

#include "proto/xfer.h"

struct rndv_recv {
	struct keel_xfer xfer; /* of the present segment; empty while SEG_RSP is awaited */
	uint64_t send_id;
	bool awaits_segment;
	struct keel_slot slot;
	struct keel_envelope envelope;
};

static_assert(sizeof(struct rndv_recv) <= KEEL_OP_SIZE, "it comes from the pool of operations");

static struct rndv_recv *recv_of(struct keel_op *op)
{
	return keel_container_of(op, struct rndv_recv, xfer.op);
}

static void send_fin(struct keel_remote *remote, uint64_t send_id, int cause)
{
	const struct keel_header header = { KEEL_PKT_FIN, cause ? KEEL_HEADER_FAILED : 0,
					    .arg = htole64(send_id) };

	keel_link_send_control(&remote->link, header, 0, 0);
}

static void end_recv(struct keel_op *op, int cause)
{
	keel_slot_finish(&recv_of(op)->slot, &recv_of(op)->envelope, cause);
	keel_op_destroy(op);
}

static void finish_recv(struct keel_op *op, int cause)
{
	send_fin(op->remote, recv_of(op)->send_id, cause);
	end_recv(op, cause);
}

static size_t wanted(const struct rndv_recv *recv)
{
	return keel_min(recv->envelope.len, recv->slot.capacity);
}

static void send_seg_req(struct rndv_recv *recv)
{
	const struct keel_header header = { KEEL_PKT_SEG_REQ, .arg = htole64(recv->send_id) };
	struct keel_op *op = &recv->xfer.op;
	struct keel_packet *packet = keel_link_send_control(
		keel_op_link(op), header, sizeof(struct keel_rndv), KEEL_TX_THIS_CONNECTION);

	if (!op->by_id.key)
		keel_op_assign_id(op);
	recv->awaits_segment = true;
	if (packet)
		*(struct keel_rndv *)keel_packet_body(packet) = keel_rndv_swap(
			&(struct keel_rndv){ .id = op->by_id.key, .position = recv->xfer.offset });
}

/* No read is posted, so the sender may deregister the segment. That may be before its end. */
static void handle_segment_done(struct keel_xfer *xfer)
{
	struct rndv_recv *recv = recv_of(&xfer->op);

	if (xfer->cause || xfer->offset == wanted(recv))
		finish_recv(&xfer->op, xfer->cause);
	else
		send_seg_req(recv);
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
	keel_xfer_dequeue_and_finish(keel_xfer_of(op));
}

static const struct keel_op_ops recv_ops = { post_read, end_recv, handle_disconnected };

static void read_segment(struct rndv_recv *recv, size_t offset, const struct keel_rndv *body)
{
	struct keel_xfer *xfer = &recv->xfer;
	size_t end = offset + keel_min(body->len, wanted(recv) - offset);

	recv->awaits_segment = false;
	xfer->remote[0] = (struct fi_rma_iov){ body->addr - offset, end, body->rkey };
	keel_xfer_init(xfer, offset, end);
	if (offset == end)
		handle_segment_done(xfer);
	else
		keel_link_queue(keel_op_link(&xfer->op), &xfer->op.pending, KEEL_PENDING_READS);
}

void keel_rndv_recv_start(const struct keel_rts *rts, const struct keel_slot *slot,
			  const struct keel_envelope *envelope)
{
	static const struct keel_rndv no_segment;
	struct keel_remote *remote = rts->remote;
	struct rndv_recv *recv;
	struct keel_op *op;

	if (rts->sessions_ended != remote->sessions_ended) {
		keel_slot_finish(slot, envelope, remote->end_cause);
		return;
	}
	op = keel_op_create(remote, &recv_ops, NULL, FI_RECV);
	if (!op) {
		send_fin(remote, rts->body.id, KEEL_CAUSE_NO_MEMORY);
		keel_slot_finish(slot, envelope, KEEL_CAUSE_NO_MEMORY);
		return;
	}
	op->started = true;
	recv = recv_of(op);
	recv->send_id = rts->body.id;
	recv->slot = *slot;
	recv->envelope = *envelope;
	recv->xfer.done = handle_segment_done;
	recv->xfer.local = recv->slot.iov;
	recv->xfer.local_count = slot->iov_count;
	recv->xfer.read = true;
	recv->xfer.is_rndv = true;
	read_segment(recv, 0,
		     rts->connections_ended == remote->connections_ended ? &rts->body
									 : &no_segment);
}

void keel_rndv_discard(const struct keel_rts *rts)
{
	if (rts->sessions_ended == rts->remote->sessions_ended)
		send_fin(rts->remote, rts->body.id, KEEL_CAUSE_NONE);
}

bool keel_rndv_handle_seg_rsp(struct keel_remote *remote, const struct keel_header *header,
			      size_t len)
{
	struct keel_op *op = keel_op_find(remote, &recv_ops, header->arg);
	struct keel_rndv body;

	if (!op || len != sizeof(body))
		return false;
	body = keel_rndv_swap(keel_header_body(header));
	if (!recv_of(op)->awaits_segment || body.position != keel_xfer_of(op)->offset)
		return false;
	if (header->flags & KEEL_HEADER_FAILED)
		finish_recv(op, KEEL_CAUSE_PEER_BUFFER);
	else
		read_segment(recv_of(op), body.position, &body);
	return true;
}
