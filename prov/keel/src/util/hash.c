/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/hash.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

enum {
	INITIAL_BITS = 6
};

static int allocate_buckets(struct keel_hash *hash, unsigned int bits)
{
	size_t count = (size_t)1 << bits;
	struct keel_list *buckets = calloc(count, sizeof(*buckets));

	if (!buckets)
		return -FI_ENOMEM;
	for (size_t i = 0; i < count; i++)
		keel_list_init(&buckets[i]);
	hash->buckets = buckets;
	hash->bucket_count = count;
	hash->shift = 64 - bits;
	return 0;
}

int keel_hash_init(struct keel_hash *hash)
{
	*hash = (struct keel_hash){ 0 };
	return allocate_buckets(hash, INITIAL_BITS);
}

void keel_hash_destroy(struct keel_hash *hash)
{
	free(hash->buckets);
	*hash = (struct keel_hash){ 0 };
}

void keel_hash_grow(struct keel_hash *hash)
{
	struct keel_list *old = hash->buckets;
	size_t old_count = hash->bucket_count;
	struct keel_hash_node *node, *next;

	if (allocate_buckets(hash, 64 - hash->shift + 1))
		return;
	for (size_t i = 0; i < old_count; i++) {
		keel_list_for_each_safe(node, next, &old[i], chain)
			keel_list_append(keel_hash_chain(hash, node->key), &node->chain);
	}
	free(old);
}
