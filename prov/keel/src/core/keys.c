/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/keys.h"

#include <rdma/fi_errno.h>

#include "core/hints.h"

int keel_keys_init(struct keel_keys *keys, const struct fi_info *info)
{
	const struct fi_domain_attr *attr = info->domain_attr;
	bool is_rdm = info->ep_attr && info->ep_attr->type == FI_EP_RDM;
	int mode = attr->mr_mode & KEEL_MR_BASIC ? KEEL_MR_FOR_RMA : attr->mr_mode;

	/* An entry for messages alone has no modes, which says nothing about keys. */
	if (!is_rdm || !(info->caps & (FI_RMA | FI_ATOMIC)))
		mode = KEEL_MR_FOR_RMA;
	*keys = (struct keel_keys){
		.are_chosen = !(mode & FI_MR_PROV_KEY),
		.use_offsets = !(mode & FI_MR_VIRT_ADDR),
		.are_short = (mode & FI_MR_PROV_KEY) && attr->mr_key_size &&
			     attr->mr_key_size <= sizeof(uint32_t),
	};
	return keel_hash_init(&keys->table);
}

void keel_keys_destroy(struct keel_keys *keys)
{
	keel_hash_destroy(&keys->table);
}

/* A key of keel's is filed under its rkey, so that it is found with or without its upper half. */
static uint64_t hash_key_of(const struct keel_keys *keys, uint64_t key)
{
	return keys->are_chosen || !(uint32_t)key ? key : (uint32_t)key;
}

struct keel_key_entry *keel_keys_find(const struct keel_keys *keys, uint64_t key)
{
	struct keel_list *chain = keel_hash_chain(&keys->table, hash_key_of(keys, key));
	struct keel_key_entry *entry;

	keel_list_for_each(entry, chain, node.chain) {
		if (likely(entry->key == key) || entry->node.key == key)
			return entry;
	}
	return NULL;
}

int keel_keys_add_chosen(struct keel_keys *keys, struct keel_key_entry *entry, uint64_t key)
{
	if (keel_keys_find(keys, key))
		return -FI_ENOKEY;
	entry->key = key;
	keel_hash_insert(&keys->table, &entry->node, hash_key_of(keys, key));
	return 0;
}

/* Ids are used in turn, to keep a closed region's key invalid for as long as possible. */
static uint32_t next_id(struct keel_keys *keys)
{
	keys->last_id = keys->last_id % (KEEL_REGION_IDS - 1) + 1;
	return keys->last_id;
}

/* With a check byte of 0, one damaged byte could leave the rkey alone, which is a key too. */
static uint64_t next_long_key(struct keel_keys *keys, uint32_t rkey, bool on_device)
{
	uint64_t key;

	do
		key = keel_key_make(next_id(keys) | (on_device ? KEEL_ID_ON_DEVICE : 0), rkey);
	while (rkey && !(key >> 56));
	return key;
}

int keel_keys_add(struct keel_keys *keys, struct keel_key_entry *entry, uint32_t rkey,
		  bool on_device)
{
	if (keys->table.count >= KEEL_REGION_IDS - 1)
		return -FI_ENOMEM;
	if (keys->are_short && rkey) {
		entry->key = rkey;
		keel_hash_insert(&keys->table, &entry->node, rkey);
		return 0;
	}
	while (keel_keys_add_chosen(keys, entry,
				    keys->are_short ? next_id(keys)
						    : next_long_key(keys, rkey, on_device)))
		;
	return 0;
}
