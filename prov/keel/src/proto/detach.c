/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/detach.h"

#include "nic/cause.h"
#include "proto/bulk.h"
#include "proto/keys.h"
#include "proto/offer.h"

enum {
	WORK_LISTS = 5
};

/* Calls `visit` on all of the link's work, and then finishes what it has returned true for. */
static void sift(struct keel_link *link, bool (*visit)(struct keel_tx *tx), int cause)
{
	struct keel_list *lists[WORK_LISTS] = { &link->held, &link->posted, &link->queued,
						&link->parked, &link->fenced };
	struct keel_tx *tx, *next;
	struct keel_list dropped;

	keel_list_init(&dropped);
	for (size_t i = 0; i < WORK_LISTS; i++) {
		keel_list_for_each_safe(tx, next, lists[i], node) {
			if (!visit(tx))
				continue;
			keel_list_move(&dropped, &tx->node);
			link->queued_count -= lists[i] == &link->queued;
			link->fenced_count -= lists[i] == &link->fenced;
		}
	}
	keel_tx_finish_all(&dropped, cause);
}

/* A message may have been counted, so it cannot be taken out. It can be made to say nothing. */
static bool leave_adapter(struct keel_tx *tx)
{
	if (!keel_tx_unstage(tx))
		tx->link->ops->ended(tx->link, KEEL_CAUSE_NO_MEMORY);
	if (tx->traits & KEEL_TX_PINNED)
		keel_reg_put(&tx->pin);
	if (keel_tx_is_op(tx, KEEL_OP_ASK_KEY) || keel_tx_is_op(tx, KEEL_OP_KEY))
		*keel_tx_header(tx) = (struct keel_header){ .op = KEEL_OP_ACK };
	if ((tx->traits & KEEL_TX_RDMA) && (tx->traits & KEEL_TX_PART))
		tx->part.rkey = (uint32_t)tx->part.remote_key;
	return tx->traits & KEEL_TX_PROBE;
}

/* A window that is cut short is followed by a request for the rest, like any other. */
static bool leave_window(struct keel_tx *tx)
{
	if (keel_tx_is_op(tx, KEEL_OP_ANNOUNCE) || keel_tx_is_op(tx, KEEL_OP_WINDOW))
		((struct keel_rendezvous *)(keel_tx_header(tx) + 1))->window_len = 0;
	if (!(tx->traits & KEEL_TX_PART) || tx->part.bulk->ordered)
		return false;
	keel_bulk_cut_short(tx);
	return true;
}

void keel_detach_windows(struct keel_link *link)
{
	link->windows_ended++;
	keel_offer_close_windows(link);
	sift(link, leave_window, KEEL_CAUSE_NONE);
}

void keel_detach_work(struct keel_link *link)
{
	keel_keys_forget(link);
	sift(link, leave_adapter, KEEL_CAUSE_CANCELED);
	if (link->windows_lapse)
		keel_detach_windows(link);
}
