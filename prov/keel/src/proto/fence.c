/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/fence.h"

#include "proto/atomic.h"
#include "proto/offer.h"
#include "proto/rma.h"

void keel_fence_hold(struct keel_link *link, struct keel_tx *tx)
{
	keel_list_append(&link->fenced, &tx->node);
	link->fenced_count++;
}

int keel_fence_raise(struct keel_link *link)
{
	/* If it has to be sent, it is a message that only asks for the peer's count. */
	struct keel_tx *fence = keel_tx_create_message(
		link, KEEL_TX_FENCE | KEEL_TX_INTERNAL | KEEL_TX_SIGNALED | KEEL_TX_HELD,
		&(struct keel_header){ .op = KEEL_OP_WRITTEN }, 0);

	if (!fence)
		return -FI_ENOMEM;
	fence->op.flags = link->engine->next_id;
	keel_fence_hold(link, fence);
	link->express_below = 0;
	keel_link_wake(link);
	return 0;
}

static bool has_earlier_operations(const struct keel_link *link, uint64_t last_id)
{
	return (!keel_list_empty(&link->rmas) &&
		keel_container_of(link->rmas.next, struct keel_rma, node)->id <= last_id) ||
	       (!keel_list_empty(&link->atomics) &&
		keel_container_of(link->atomics.next, struct keel_atomic, node)->id <= last_id) ||
	       (!keel_list_empty(&link->offers) &&
		keel_container_of(link->offers.next, struct keel_offer, node)->by_id.key <=
			last_id);
}

void keel_fence_advance(struct keel_link *link)
{
	while (link->fenced_count && !link->fence_asked) {
		struct keel_tx *tx = keel_tx_first(&link->fenced);
		bool is_fence = tx->traits & KEEL_TX_FENCE;

		if (is_fence && has_earlier_operations(link, tx->op.flags))
			return;
		keel_list_remove(&tx->node);
		link->fenced_count--;
		/* Between writes and reads alone, the peer's CPU need not take part. */
		if (is_fence && !link->queued_count && keel_link_is_caught_up(link)) {
			keel_tx_destroy(tx);
			continue;
		}
		link->fence_asked = is_fence;
		keel_link_enqueue(link, tx);
	}
}
