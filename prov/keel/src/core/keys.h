/* SPDX-License-Identifier: BSD-2-Clause */
/* A domain's table of the regions that peers can name, and how their keys are chosen. */
#ifndef KEEL_CORE_KEYS_H
#define KEEL_CORE_KEYS_H

#include <rdma/fabric.h>
#include <stdbool.h>

#include "core/key.h"
#include "util/hash.h"

struct keel_keys {
	struct keel_hash table;
	uint32_t last_id, last_serial;
	bool are_chosen;  /* by the application: no FI_MR_PROV_KEY */
	bool use_offsets; /* no FI_MR_VIRT_ADDR */
	bool are_short;	  /* keel's own, in 4 bytes */
};

/* A region's place in the table. */
struct keel_key_entry {
	struct keel_hash_node node;
	uint64_t key;
	uint32_t serial; /* differs from that of the regions that had the key before; never 0 */
};

/* Takes the modes from the info that a domain is opened with. Returns 0 or -FI_ENOMEM. */
int keel_keys_init(struct keel_keys *keys, const struct fi_info *info);
void keel_keys_destroy(struct keel_keys *keys);

/* Returns 0, or -FI_ENOKEY if an open region has the key. */
int keel_keys_add_chosen(struct keel_keys *keys, struct keel_key_entry *entry, uint64_t key);

/* Makes a key from `rkey`, which is 0 if there is none. Returns 0, or -FI_ENOMEM for a full table.
 */
int keel_keys_add(struct keel_keys *keys, struct keel_key_entry *entry, uint32_t rkey,
		  bool on_device);

static inline void keel_keys_remove(struct keel_keys *keys, struct keel_key_entry *entry)
{
	keel_hash_remove(&keys->table, &entry->node);
}

/* NULL if no open region has this key. */
struct keel_key_entry *keel_keys_find(const struct keel_keys *keys, uint64_t key);

/* Whether a key and an address mean nothing to the adapter, so that initiators have to ask. */
static inline bool keel_keys_need_translation(const struct keel_keys *keys)
{
	return keys->are_chosen || keys->use_offsets;
}

static inline size_t keel_keys_size(const struct keel_keys *keys)
{
	return keys->are_short ? sizeof(uint32_t) : sizeof(uint64_t);
}

#endif
