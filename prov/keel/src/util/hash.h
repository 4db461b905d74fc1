/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An intrusive hash table with 64-bit keys. Nodes with equal keys are allowed, and keep the order
 * of their insertion. Insertion cannot fail: without memory to grow, chains get longer.
 */
#ifndef KEEL_UTIL_HASH_H
#define KEEL_UTIL_HASH_H

#include <stdint.h>

#include "util/list.h"

struct keel_hash_node {
	struct keel_list chain;
	uint64_t key;
};

struct keel_hash {
	struct keel_list *buckets;
	size_t count;
	size_t bucket_count;
	unsigned int shift; /* leaves as many bits of a hash as index the buckets */
};

int keel_hash_init(struct keel_hash *hash);
/* The same, with buckets as after keel_hash_resize(). */
int keel_hash_init_for(struct keel_hash *hash, size_t count);
void keel_hash_destroy(struct keel_hash *hash);
/* Gives it more than `count` buckets, and up to twice as many. */
void keel_hash_resize(struct keel_hash *hash, size_t count);
/* Shrinks a table that is nearly empty. */
void keel_hash_trim(struct keel_hash *hash);

/* Every bit of the key reaches the top bits of the product. */
static inline uint64_t keel_hash_mix(uint64_t key)
{
	return key * 0x9e3779b97f4a7c15ULL;
}

/* The chain that holds all nodes with this key, among others. */
static inline struct keel_list *keel_hash_chain(const struct keel_hash *hash, uint64_t key)
{
	return &hash->buckets[keel_hash_mix(key) >> hash->shift];
}

static inline bool keel_hash_is_full(const struct keel_hash *hash)
{
	return hash->count >= hash->bucket_count;
}

/* For a caller that grows the table itself. */
static inline void keel_hash_add(struct keel_hash *hash, struct keel_hash_node *node, uint64_t key)
{
	hash->count++;
	node->key = key;
	keel_list_append(keel_hash_chain(hash, key), &node->chain);
}

static inline void keel_hash_insert(struct keel_hash *hash, struct keel_hash_node *node,
				    uint64_t key)
{
	if (unlikely(keel_hash_is_full(hash)))
		keel_hash_resize(hash, hash->count);
	keel_hash_add(hash, node, key);
}

static inline void keel_hash_remove(struct keel_hash *hash, struct keel_hash_node *node)
{
	keel_list_remove(&node->chain);
	hash->count--;
}

static inline struct keel_hash_node *keel_hash_find(const struct keel_hash *hash, uint64_t key)
{
	struct keel_list *chain = keel_hash_chain(hash, key);
	struct keel_hash_node *node;

	keel_list_for_each(node, chain, chain) {
		if (likely(node->key == key))
			return node;
	}
	return NULL;
}

#endif
