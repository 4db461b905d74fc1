/* SPDX-License-Identifier: BSD-2-Clause */
/* The second half of proto/link.h: what completions and the peer's counts do to posted work. */
#include "nic/cause.h"
#include "proto/bulk.h"
#include "proto/link.h"

static void release_held(struct keel_link *link)
{
	uint64_t acknowledged = keel_link_acknowledged(link);

	while (!keel_list_empty(&link->held) &&
	       keel_tx_first(&link->held)->serial <= acknowledged) {
		struct keel_tx *tx = keel_tx_first(&link->held);

		keel_list_remove(&tx->node);
		link->headway += keel_tx_is_headway(tx);
		keel_tx_finish(tx, KEEL_CAUSE_NONE);
	}
	link->attentive = link->window || link->ring || !keel_list_empty(&link->held);
	keel_engine_relieve(link->engine);
}

void keel_link_attend(struct keel_link *link, uint8_t header_flags)
{
	uint32_t ring_size = link->lane->inbox.ring_size;

	if ((header_flags & KEEL_HEADER_WANTS_ACK) ||
	    (ring_size && link->received - link->told >= ring_size / 2))
		link->ack_due = true;
	if (!link->up)
		link->ops->heard(link);
	release_held(link);
	if (link->ack_due || link->queued_count)
		keel_link_wake(link);
}

/* The peer's count may need a bounce buffer, its own or ours, so held work cannot have all. */
static void hold(struct keel_link *link, struct keel_tx *tx)
{
	keel_list_append(&link->held, &tx->node);
	if (!keel_lane_bounce_can_grow(link->lane))
		keel_tx_unstage(tx);
}

static_assert(offsetof(struct keel_tx, node.next) == offsetof(struct keel_pool_link, next),
	      "a run of a list is a chain for the pool");

/* Returns how many there were. Nobody is told of these, so they go back without being visited. */
static uint32_t retire_plain(struct keel_link *link, struct keel_tx *first, struct keel_tx *last)
{
	uint32_t retired = last->serial - first->serial + 1;

	keel_list_remove_through(&link->posted, &last->node);
	keel_pool_put_chain(&link->engine->txs, first, last);
	return retired;
}

/* Work completes in order, so the completion of `last` stands for all that was posted before. */
static void retire_through(struct keel_link *link, struct keel_tx *last)
{
	struct keel_engine *engine = link->engine;
	uint32_t retired = 0;
	struct keel_tx *tx;

	link->headway += !(last->traits & (KEEL_TX_HELD | KEEL_TX_PRELIMINARY));
	do {
		tx = keel_tx_first(&link->posted);
		if (tx->serial > link->plain_after) {
			retired += retire_plain(link, tx, last);
			break;
		}
		keel_list_remove(&tx->node);
		retired++;
		if (likely(!tx->traits))
			keel_pool_put(&engine->txs, tx);
		else if (tx->traits & KEEL_TX_HELD)
			hold(link, tx);
		else
			keel_tx_finish(tx, KEEL_CAUSE_NONE);
	} while (tx != last);
	link->in_flight -= retired;
	engine->in_flight -= retired;
}

static bool is_refusal(enum ibv_wc_status status)
{
	return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
	       status == IBV_WC_LOC_PROT_ERR;
}

static void handle_failure(struct keel_link *link, struct keel_tx *failed,
			   enum ibv_wc_status status)
{
	/* Work that fails always has a completion, so what came before the first has succeeded. */
	for (struct keel_tx *tx = keel_tx_first(&link->posted); !link->fault_seen && tx != failed;
	     tx = keel_tx_first(&tx->node))
		keel_tx_note_arrival(tx);
	link->fault_seen = true;
	/* It would only be refused again. */
	if ((failed->traits & KEEL_TX_RDMA) && (failed->traits & KEEL_TX_PART) &&
	    is_refusal(status) && !failed->part.bulk->cause) {
		failed->part.bulk->cause = (int)status;
		link->headway++;
	}
	link->ops->failed(link, (int)status);
}

void keel_link_handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_tx *tx = keel_container_of(work, struct keel_tx, work);
	struct keel_link *link = tx->link;

	if (unlikely(wc->status != IBV_WC_SUCCESS)) {
		handle_failure(link, tx, wc->status);
		return;
	}
	retire_through(link, tx);
	if (unlikely(!keel_list_empty(&link->held)))
		release_held(link);
	if (link->queued_count || link->ack_due)
		keel_link_wake(link);
	keel_engine_relieve(link->engine);
}

/* The newest work that has completed and has no read before it, or NULL. */
static struct keel_tx *find_overtaker(struct keel_link *link)
{
	struct keel_tx *tx, *newest = NULL;

	keel_list_for_each(tx, &link->posted, node) {
		if (tx->traits & KEEL_TX_READ)
			break;
		if (tx->traits & KEEL_TX_OVERTOOK)
			newest = tx;
	}
	return newest;
}

/* Every read is signalled, and its completion does stand for all that was posted before it. */
void keel_link_handle_unordered_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_tx *tx = keel_container_of(work, struct keel_tx, work);
	struct keel_link *link = tx->link;

	if (wc->status) {
		handle_failure(link, tx, wc->status);
		return;
	}
	if (tx->traits & KEEL_TX_READ) {
		link->depth = link->up ? KEEL_LINK_DEPTH : 0;
		keel_link_handle_completion(work, wc);
	} else {
		tx->traits |= KEEL_TX_OVERTOOK;
	}
	tx = find_overtaker(link);
	if (tx)
		keel_link_handle_completion(&tx->work, wc);
}
