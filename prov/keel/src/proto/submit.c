/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/submit.h"

struct fence {
	struct keel_op op; /* it has started once it has asked for an ack, or an answer */
	uint64_t earlier;  /* the count of operations that were submitted before it */
};

static void cancel_fence(struct keel_op *op, int cause)
{
	keel_op_destroy(op);
}

static void handle_ack(struct keel_tx *tx, int cause)
{
	struct keel_packet *packet = keel_packet_of(tx);

	keel_op_destroy(packet->context);
	keel_packet_free(packet);
}

/* It keeps its place behind the messages, also in a replay. */
static bool request_answer(struct keel_op *op)
{
	struct keel_link *link = keel_op_link(op);
	struct keel_packet *packet;

	if (!op->by_id.key)
		keel_op_assign_id(op);
	packet = keel_packet_create(
		link, &keel_packet_unreported, KEEL_TX_URGENT,
		(struct keel_header){ KEEL_PKT_ACCESS_REQ, .arg = htole64(op->by_id.key) },
		sizeof(struct keel_header));
	if (!packet)
		return keel_link_end(link, KEEL_CAUSE_NO_MEMORY);
	op->started = keel_link_post_or_free(link, packet);
	return op->started;
}

static bool progress_fence(struct keel_pending *pending, enum keel_pending_class class)
{
	static const struct keel_tx_ops ack_ops = { .complete = handle_ack };
	struct keel_op *op = keel_op_of(pending);
	struct keel_link *link = keel_op_link(op);

	if (op->started || op->remote->held.awaited ||
	    op->remote->ops.completed < keel_container_of(op, struct fence, op)->earlier)
		return false;
	/* What follows may use the bytes of a read, which are not in their place yet. */
	if (op->remote->engine->ep->deferred_reads) {
		keel_link_wait_for_resources(link->group, &link->task);
		return false;
	}
	if (unlikely(op->remote->params.has_hmem) && op->remote->drained_seq != link->tx_seq)
		return request_answer(op);
	/* Between writes and reads alone, the peer's CPU need not take part. */
	if (keel_link_is_acked(link)) {
		keel_op_destroy(op);
		return true;
	}
	return keel_op_request_ack(op, &ack_ops);
}

static const struct keel_op_ops fence_ops = { progress_fence, cancel_fence, NULL };

bool keel_fence_handle_access_rsp(struct keel_remote *remote, const struct keel_header *header,
				  size_t len)
{
	struct keel_op *op = keel_op_find(remote, &fence_ops, header->arg);

	if (!op || len)
		return false;
	remote->drained_seq = remote->link.tx_seq;
	keel_op_destroy(op);
	keel_link_wake(&remote->link);
	return true;
}

int keel_fence_start(struct keel_remote *remote)
{
	struct keel_op *op = keel_op_create(remote, &fence_ops, NULL, 0);

	if (!op)
		return -FI_ENOMEM;
	keel_container_of(op, struct fence, op)->earlier = remote->ops.submitted;
	keel_link_queue(&remote->link, &op->pending, KEEL_PENDING_ORDERED);
	return 0;
}
