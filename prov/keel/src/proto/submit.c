/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/submit.h"

struct fence {
	struct keel_op op; /* it has started once it has asked for an ack */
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
	/* Between writes and reads alone, the peer's CPU need not take part. */
	if (keel_link_is_acked(link)) {
		keel_op_destroy(op);
		return true;
	}
	return keel_op_request_ack(op, &ack_ops);
}

int keel_fence_start(struct keel_remote *remote)
{
	static const struct keel_op_ops fence_ops = { progress_fence, cancel_fence, NULL };
	struct keel_op *op = keel_op_create(remote, &fence_ops, NULL, 0);

	if (!op)
		return -FI_ENOMEM;
	keel_container_of(op, struct fence, op)->earlier = remote->ops.submitted;
	keel_link_queue(&remote->link, &op->pending, KEEL_PENDING_ORDERED);
	return 0;
}
