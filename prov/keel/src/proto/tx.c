/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/tx.h"

#include <stdlib.h>
#include <string.h>

#include "proto/bulk.h"
#include "proto/fence.h"

/* Work that has to wait takes no pinned memory: it could starve the work in front of it. */
static bool find_storage(struct keel_tx *tx)
{
	struct keel_link *link = tx->link;

	if ((tx->traits & (KEEL_TX_READ | KEEL_TX_PINNED)) || tx->len <= KEEL_TX_EMBEDDED)
		return true;
	if (keel_tx_is_message(tx) && keel_link_would_post(link)) {
		tx->bounce = keel_lane_get_bounce(link->lane);
		if (tx->bounce) {
			tx->traits |= KEEL_TX_BOUNCE;
			return true;
		}
	}
	tx->heap = malloc(tx->len);
	tx->traits |= KEEL_TX_HEAP;
	return tx->heap;
}

struct keel_tx *keel_tx_create(struct keel_link *link, uint32_t traits, size_t len)
{
	struct keel_tx *tx = keel_pool_get(&link->engine->txs);

	if (!tx)
		return NULL;
	tx->work.done = keel_link_handle_completion;
	tx->link = link;
	tx->serial = 0;
	tx->len = len;
	tx->traits = traits;
	if (!find_storage(tx)) {
		keel_tx_destroy(tx);
		return NULL;
	}
	return tx;
}

struct keel_tx *keel_tx_create_message(struct keel_link *link, uint32_t traits,
				       const struct keel_header *header, size_t len)
{
	struct keel_tx *tx = keel_tx_create(link, traits, sizeof(*header) + len);

	if (tx)
		*keel_tx_header(tx) = *header;
	return tx;
}

static void release_storage(struct keel_tx *tx)
{
	if (tx->traits & KEEL_TX_BOUNCE)
		keel_lane_put_bounce(tx->bounce);
	else if (tx->traits & KEEL_TX_PINNED)
		keel_reg_put(&tx->pin);
	else if (tx->traits & KEEL_TX_HEAP)
		free(tx->heap);
	tx->traits &= ~(KEEL_TX_BOUNCE | KEEL_TX_PINNED | KEEL_TX_HEAP);
}

void keel_tx_destroy(struct keel_tx *tx)
{
	release_storage(tx);
	keel_pool_put(&tx->link->engine->txs, tx);
}

void keel_tx_finish(struct keel_tx *tx, int cause)
{
	struct keel_engine *engine = tx->link->engine;
	struct keel_bulk *bulk = tx->traits & KEEL_TX_PART ? tx->part.bulk : NULL;

	if (bulk) {
		if (!cause && (tx->traits & KEEL_TX_READ) && (tx->traits & KEEL_TX_BOUNCE)) {
			keel_iov_scatter(bulk->local, bulk->local_count, tx->part.offset,
					 keel_tx_payload(tx), tx->len);
			keel_engine_count_copy(engine, tx->len);
		}
	} else if (tx->traits & KEEL_TX_PROBE) {
		tx->link->probing = false;
	} else if (tx->traits & KEEL_TX_FENCE) {
		keel_fence_note_answer(tx->link);
	} else if (tx->traits & KEEL_TX_OPERATION) {
		keel_ep_finish_tx(engine->ep, tx->op.context, tx->op.flags, cause);
	} else if (cause &&
		   !(tx->traits & (KEEL_TX_ANNOUNCEMENT | KEEL_TX_ATOMIC | KEEL_TX_INTERNAL))) {
		bool tagged = keel_tx_header(tx)->flags & KEEL_HEADER_TAGGED;

		keel_ep_finish_tx(engine->ep, NULL, FI_SEND | (tagged ? FI_TAGGED : FI_MSG), cause);
	}
	keel_tx_destroy(tx);
	if (bulk)
		keel_bulk_part_finished(bulk, cause);
}

void keel_tx_finish_all(struct keel_list *list, int cause)
{
	while (!keel_list_empty(list))
		keel_tx_finish(keel_container_of(keel_list_pop(list), struct keel_tx, node), cause);
}

/* keel's own messages are no payload. */
static void copy_contents(void *to, struct keel_tx *tx)
{
	memcpy(to, keel_tx_payload(tx), tx->len);
	if (tx->traits & KEEL_TX_WRITE)
		keel_engine_count_copy(tx->link->engine, tx->len);
	else if (keel_tx_header(tx)->op == KEEL_OP_EAGER)
		keel_engine_count_copy(tx->link->engine, tx->len - sizeof(struct keel_header));
}

bool keel_tx_stage(struct keel_tx *tx)
{
	struct keel_buffer *bounce = keel_lane_get_bounce(tx->link->lane);

	if (!bounce)
		return false;
	if (!(tx->traits & KEEL_TX_READ))
		copy_contents(keel_buffer_data(bounce), tx);
	release_storage(tx);
	tx->bounce = bounce;
	tx->traits |= KEEL_TX_BOUNCE;
	return true;
}

bool keel_tx_unstage(struct keel_tx *tx)
{
	void *copy = tx->bytes;

	if (!(tx->traits & KEEL_TX_BOUNCE))
		return true;
	if (!(tx->traits & KEEL_TX_READ)) {
		if (tx->len > KEEL_TX_EMBEDDED)
			copy = malloc(tx->len);
		if (!copy)
			return false;
		copy_contents(copy, tx);
	}
	release_storage(tx);
	if (copy != tx->bytes) {
		tx->heap = copy;
		tx->traits |= KEEL_TX_HEAP;
	}
	return true;
}
