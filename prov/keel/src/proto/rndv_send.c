/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rndv_send.h"

#include "util/iov.h"

/* Each further segment costs a round trip, and registering a larger one would stall the caller. */
#define SEGMENT_SIZE (64 * KEEL_MIB)

struct rndv_send {
	struct keel_op op;
	struct iovec iov[KEEL_IOV_LIMIT];
	size_t iov_count;
	size_t len;
	uint64_t tag, data;
	struct keel_reg segment; /* what the receiver may read at present */
	/* The receiver's last SEG_REQ. The task answers it, and may have to wait for memory. */
	uint64_t recv_id;
	size_t offset;
	struct keel_task respond;
	int cause; /* why a segment could not be registered */
};

static_assert(sizeof(struct rndv_send) <= KEEL_OP_SIZE, "it comes from the pool of operations");

static const struct keel_op_ops send_ops;

static struct rndv_send *send_of(struct keel_op *op)
{
	return keel_container_of(op, struct rndv_send, op);
}

static void put_segment(struct keel_op *op)
{
	keel_task_cancel(&send_of(op)->respond);
	keel_reg_put(&send_of(op)->segment);
	keel_link_wake_waiters(keel_op_link(op)->group);
}

/* Returns as keel_reg_get(). A read-only buffer will do. A failed adapter leaves no segment. */
static int get_segment(struct rndv_send *send, enum keel_reg_use use)
{
	struct keel_reg_ctx *reg_ctx = keel_link_reg_ctx(keel_op_link(&send->op));
	struct iovec piece = keel_iov_at(send->iov, send->iov_count, send->offset);

	if (!piece.iov_len || reg_ctx->nic->failed)
		return 0;
	return keel_reg_get(reg_ctx, &send->segment, use, piece.iov_base,
			    keel_min(piece.iov_len, SEGMENT_SIZE), FI_REMOTE_READ);
}

static void write_body(struct keel_packet *packet, const struct rndv_send *send, uint64_t id,
		       uint64_t position)
{
	struct keel_rndv body = { .id = id, .position = position };

	if (keel_reg_is_held(&send->segment)) {
		body.addr = (uintptr_t)send->segment.addr;
		body.len = send->segment.len;
		body.rkey = send->segment.mr->rkey;
	}
	*(struct keel_rndv *)keel_packet_body(packet) = keel_rndv_swap(&body);
}

static void finish_send(struct keel_op *op, int cause)
{
	put_segment(op);
	keel_engine_count_zero_copy(op->remote->engine, cause ? 0 : send_of(op)->len);
	keel_op_complete(op, cause);
}

/* The packet may outlive its operation, so it finds that by the id. */
static void rewind_rts(struct keel_tx *tx)
{
	struct keel_link *link = keel_link_of(tx->wr.channel);
	const struct keel_rndv *body = keel_packet_body(keel_packet_of(tx));
	struct keel_op *op = keel_op_find(keel_remote_of(link), &send_ops, body->id);

	if (op)
		keel_link_queue_first(link, &op->pending, KEEL_PENDING_ORDERED);
	keel_packet_free(keel_packet_of(tx));
}

static bool post_rts(struct keel_pending *pending, enum keel_pending_class class)
{
	static const struct keel_tx_ops rts_ops = { keel_packet_complete_unreported, rewind_rts };
	struct keel_op *op = keel_op_of(pending);
	struct rndv_send *send = send_of(op);
	struct keel_link *link = keel_op_link(op);
	const struct keel_header header = { KEEL_PKT_RTS, .arg = htole64(send->tag) };
	struct keel_packet *packet;

	if (link->flow.paused || !keel_link_can_post(link))
		return false;
	/* Without a segment, the receiver asks for one when it has matched the message. */
	if (!keel_reg_is_held(&send->segment) || send->segment.reg_ctx != keel_link_reg_ctx(link)) {
		keel_reg_put(&send->segment);
		get_segment(send, KEEL_REG_ADVANCE);
	}
	packet = keel_op_create_packet(op->remote, &rts_ops, 0, header, op->flags, send->data,
				       sizeof(struct keel_rndv));
	if (!packet)
		return keel_link_end(link, KEEL_CAUSE_NO_MEMORY);
	write_body(packet, send, op->by_id.key, send->len);
	if (!keel_link_post_or_free(link, packet))
		return false;
	op->started = true;
	keel_link_dequeue(link, pending);
	return true;
}

static const struct keel_op_ops send_ops = { post_rts, finish_send, put_segment };

static void send_seg_rsp(struct keel_task *task)
{
	struct rndv_send *send = keel_container_of(task, struct rndv_send, respond);
	struct keel_header header = { KEEL_PKT_SEG_RSP, .arg = htole64(send->recv_id) };
	struct keel_link *link = keel_op_link(&send->op);
	struct keel_packet *packet;
	int ret;

	keel_reg_put(&send->segment);
	ret = get_segment(send, KEEL_REG_REQUESTED);
	/* Not in the pending queue, where it would block the packets that free the memory. */
	if (ret == -FI_EAGAIN) {
		keel_link_wait_for_resources(link->group, task);
		return;
	}
	if (ret) {
		send->cause = keel_reg_cause(ret);
		header.flags = KEEL_HEADER_FAILED;
	}
	packet = keel_link_send_control(link, header, sizeof(struct keel_rndv),
					KEEL_TX_THIS_CONNECTION);
	if (packet)
		write_body(packet, send, 0, send->offset);
}

int keel_rndv_send_start(struct keel_remote *remote, const struct fi_msg_tagged *msg, size_t len,
			 uint64_t flags)
{
	struct keel_op *op = keel_op_create(remote, &send_ops, msg->context, flags);
	struct rndv_send *send;
	int ret = 0;

	if (!op)
		return -FI_ENOMEM;
	send = send_of(op);
	keel_iov_copy(send->iov, msg->msg_iov, msg->iov_count);
	send->iov_count = msg->iov_count;
	send->len = len;
	send->tag = msg->tag;
	send->data = msg->data;
	send->segment = (struct keel_reg){ 0 };
	send->offset = 0;
	send->cause = KEEL_CAUSE_NONE;
	keel_task_init(&send->respond, send_seg_rsp);
	/* Now, so that a bad buffer fails the call. A peer that is away gets no memory. */
	if (remote->link.primary.state != KEEL_CHANNEL_CLOSED || !remote->connections_ended)
		ret = get_segment(send, KEEL_REG_ADVANCE);
	if (ret && ret != -FI_EAGAIN && ret != -FI_ENODEV) {
		keel_op_destroy(op);
		return ret;
	}
	keel_op_assign_id(op);
	keel_op_submit(op);
	return 0;
}

bool keel_rndv_handle_seg_req(struct keel_remote *remote, const struct keel_header *header,
			      size_t len)
{
	struct keel_op *op = keel_op_find(remote, &send_ops, header->arg);
	const struct keel_rndv *body = keel_header_body(header);

	if (!op || len != sizeof(*body) || le64toh(body->position) >= send_of(op)->len)
		return false;
	put_segment(op);
	send_of(op)->recv_id = le64toh(body->id);
	send_of(op)->offset = le64toh(body->position);
	keel_task_schedule(&send_of(op)->respond, &remote->engine->ep->domain->poller);
	return true;
}

bool keel_rndv_handle_fin(struct keel_remote *remote, const struct keel_header *header, size_t len)
{
	struct keel_op *op = keel_op_find(remote, &send_ops, header->arg);

	if (!op || len)
		return false;
	if (!(header->flags & KEEL_HEADER_FAILED))
		finish_send(op, KEEL_CAUSE_NONE);
	else
		finish_send(op, send_of(op)->cause ? send_of(op)->cause : KEEL_CAUSE_PEER_BUFFER);
	return true;
}
