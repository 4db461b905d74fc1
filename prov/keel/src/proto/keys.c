/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/keys.h"

#include <stdlib.h>

#include "core/key.h"
#include "core/regions.h"
#include "nic/cause.h"
#include "proto/bulk.h"

/* Regions get their ids in turn, so those that are open together seldom share a slot. */
enum {
	SLOTS = 256
};

struct translation {
	uint64_t key;
	uint32_t rkey;
	bool known;
};

struct keel_keys {
	bool asking;
	uint64_t asked;
	struct translation slot[SLOTS];
};

static struct translation *slot_of(struct keel_keys *keys, uint64_t key)
{
	return &keys->slot[keel_key_id(key) % SLOTS];
}

/* A rendezvous reads with an rkey that is the present connection's already. */
static bool uses_key(const struct keel_tx *tx)
{
	return (tx->traits & KEEL_TX_RDMA) && tx->len && tx->part.bulk->ordered;
}

/* In front, because the peer's own queue may be waiting for an answer from this side. */
static void send_first(struct keel_link *link, enum keel_op op, uint64_t key, uint64_t data)
{
	struct keel_tx *tx = keel_link_create_control(link, op, 0);

	if (!tx)
		return;
	tx->traits |= KEEL_TX_PRELIMINARY;
	keel_tx_header(tx)->tag = htole64(key);
	keel_tx_header(tx)->data = htole64(data);
	keel_link_enqueue_first(link, tx);
}

bool keel_keys_translate(struct keel_link *link, struct keel_tx *tx)
{
	const struct translation *slot;
	uint64_t key;

	if (!uses_key(tx))
		return true;
	if (!link->keys)
		link->keys = calloc(1, sizeof(*link->keys));
	if (!link->keys) {
		link->ops->ended(link, KEEL_CAUSE_NO_MEMORY);
		return false;
	}
	key = tx->part.remote_key;
	slot = slot_of(link->keys, key);
	if (slot->known && slot->key == key) {
		tx->part.rkey = slot->rkey;
		return true;
	}
	if (!link->keys->asking) {
		link->keys->asking = true;
		link->keys->asked = key;
		send_first(link, KEEL_OP_ASK_KEY, key, 0);
	}
	return false;
}

void keel_keys_forget(struct keel_link *link)
{
	free(link->keys);
	link->keys = NULL;
}

void keel_keys_handle_question(struct keel_link *link, const struct keel_header *header)
{
	uint64_t key = le64toh(header->tag), refusal = 0;
	struct keel_mr *region = keel_regions_find(link->engine->ep->domain, key);
	uint32_t rkey = 0;

	if (!region || !region->len)
		refusal = KEEL_KEY_UNKNOWN;
	else if (keel_regions_rkey_on(region, link->qp.nic, &rkey))
		refusal = KEEL_KEY_UNPINNABLE;
	send_first(link, KEEL_OP_KEY, key, refusal << KEEL_KEY_REFUSAL_SHIFT | rkey);
}

static void fail_first_user(struct keel_link *link, uint64_t key, int cause)
{
	struct keel_tx *tx;

	keel_list_for_each(tx, &link->queued, node) {
		if (!uses_key(tx))
			continue;
		if (tx->part.remote_key == key && !tx->part.bulk->cause)
			tx->part.bulk->cause = cause;
		return;
	}
}

bool keel_keys_handle_answer(struct keel_link *link, const struct keel_header *header)
{
	uint64_t key = le64toh(header->tag), data = le64toh(header->data);
	uint64_t refusal = data >> KEEL_KEY_REFUSAL_SHIFT;
	struct keel_keys *keys = link->keys;

	if (!keys || !keys->asking || keys->asked != key)
		return false;
	keys->asking = false;
	if (refusal == KEEL_KEY_UNPINNABLE)
		fail_first_user(link, key, KEEL_CAUSE_PEER_BUFFER);
	else if (refusal)
		fail_first_user(link, key, IBV_WC_REM_ACCESS_ERR);
	else
		*slot_of(keys, key) = (struct translation){ key, (uint32_t)data, true };
	keel_link_wake(link);
	return true;
}
