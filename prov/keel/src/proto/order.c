/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/order.h"

#include "proto/submit.h"

/* A marker, or the entry that waits for it. */
struct half {
	struct keel_op op;
	struct half *other; /* NULL once that has ended */
};

static struct half *half_of(struct keel_op *op)
{
	return keel_container_of(op, struct half, op);
}

/* A marker whose link has failed lets the waiter go too: what it stood for has been reported. */
static void end_half(struct keel_op *op, int cause)
{
	struct half *other = half_of(op)->other;

	if (other) {
		other->other = NULL;
		keel_link_wake(keel_op_link(&other->op));
	}
	keel_op_destroy(op);
}

static bool progress_waiter(struct keel_pending *pending, enum keel_pending_class class)
{
	if (half_of(keel_op_of(pending))->other)
		return false;
	keel_op_destroy(keel_op_of(pending));
	return true;
}

static bool progress_marker(struct keel_pending *pending, enum keel_pending_class class)
{
	end_half(keel_op_of(pending), KEEL_CAUSE_NONE);
	return true;
}

static void handle_ack(struct keel_tx *tx, int cause)
{
	end_half(keel_packet_of(tx)->context, cause);
	keel_packet_free(keel_packet_of(tx));
}

/*
 * The adapter's own ack does not show that the peer's CPU can see a write. That of a packet does.
 */
static bool progress_acked_marker(struct keel_pending *pending, enum keel_pending_class class)
{
	static const struct keel_tx_ops ack_ops = { .complete = handle_ack };
	struct keel_op *op = keel_op_of(pending);

	if (!keel_op_request_ack(op, &ack_ops))
		return false;
	keel_link_dequeue(keel_op_link(op), pending);
	return true;
}

static const struct keel_op_ops waiter_ops = { progress_waiter, end_half, NULL };
static const struct keel_op_ops marker_ops = { progress_marker, end_half, NULL };
static const struct keel_op_ops acked_marker_ops = { progress_acked_marker, end_half, NULL };

/* What is submitted to `second` from now on follows what has been submitted to `first`. */
static int follow(struct keel_remote *first, const struct keel_op_ops *ops,
		  struct keel_remote *second)
{
	struct keel_op *marker = keel_op_create(first, ops, NULL, 0);
	struct keel_op *waiter = marker ? keel_op_create(second, &waiter_ops, NULL, 0) : NULL;

	if (!waiter) {
		if (marker)
			keel_op_destroy(marker);
		return -FI_ENOMEM;
	}
	half_of(marker)->other = half_of(waiter);
	half_of(waiter)->other = half_of(marker);
	keel_link_queue(&first->link, &marker->pending, KEEL_PENDING_ORDERED);
	keel_link_queue(&second->link, &waiter->pending, KEEL_PENDING_ORDERED);
	return 0;
}

static int start_own_fence(struct keel_remote *remote)
{
	remote->order.has_new_fence = true;
	return keel_fence_start(remote);
}

static int prepare_rma(struct keel_remote *remote, struct keel_remote *companion, uint64_t flags)
{
	const struct keel_list *ordered = &remote->link.pending[KEEL_PENDING_ORDERED];

	if ((flags & FI_FENCE) && (start_own_fence(remote) || keel_fence_start(companion)))
		return -FI_ENOMEM;
	if (remote->order.has_new_fence && !keel_list_empty(ordered) &&
	    follow(remote, &marker_ops, companion))
		return -FI_ENOMEM;
	if (remote->engine->rma_follows_sends &&
	    !(keel_list_empty(ordered) && keel_link_is_acked(&remote->link)) &&
	    follow(remote, &acked_marker_ops, companion))
		return -FI_ENOMEM;
	remote->order = (struct keel_order){ .has_new_rma = true };
	if (flags & (FI_WRITE | FI_FENCE))
		keel_link_hold_fast_path(&remote->link, true);
	return 0;
}

static int prepare_packet(struct keel_remote *remote, struct keel_remote *companion, uint64_t flags)
{
	bool fences_rma = (flags & FI_FENCE) && remote->order.has_new_rma;

	/* With no connection and no work, it has been parked, or its session is over. */
	if (companion && (fences_rma || remote->link.fast_path_held) &&
	    (companion->link.primary.state != KEEL_CHANNEL_CLOSED ||
	     keel_remote_has_work(companion)) &&
	    ((fences_rma && keel_fence_start(companion)) ||
	     follow(companion, &acked_marker_ops, remote)))
		return -FI_ENOMEM;
	keel_link_hold_fast_path(&remote->link, false);
	if (!(flags & FI_FENCE))
		return 0;
	remote->order.has_new_rma = false;
	return start_own_fence(remote);
}

int keel_order_prepare(struct keel_remote *remote, struct keel_remote *companion, uint64_t flags)
{
	return flags & FI_RMA ? prepare_rma(remote, companion, flags)
			      : prepare_packet(remote, companion, flags);
}

void keel_order_begin(struct keel_remote *remote)
{
	remote->order.has_new_fence = !keel_list_empty(&remote->link.pending[KEEL_PENDING_ORDERED]);
}

void keel_order_forget(struct keel_remote *remote)
{
	remote->order = (struct keel_order){ 0 };
	keel_link_hold_fast_path(&remote->link, false);
}
