/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/hash.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

enum {
	INITIAL_BITS = 6,
	/* A table shrinks only when it has so many buckets for each node, and for one more. */
	SPARSE = 256,
};

static int allocate_buckets(struct keel_hash *hash, unsigned int bits)
{
	size_t count = (size_t)1 << bits;
	struct keel_list *buckets = reallocarray(NULL, count, sizeof(*buckets));

	if (!buckets)
		return -FI_ENOMEM;
	for (size_t i = 0; i < count; i++)
		keel_list_init(&buckets[i]);
	hash->buckets = buckets;
	hash->bucket_count = count;
	hash->shift = 64 - bits;
	return 0;
}

static unsigned int bits_for(size_t count)
{
	unsigned int bits = INITIAL_BITS;

	while ((size_t)1 << bits <= count)
		bits++;
	return bits;
}

int keel_hash_init_for(struct keel_hash *hash, size_t count)
{
	*hash = (struct keel_hash){ 0 };
	return allocate_buckets(hash, bits_for(count));
}

int keel_hash_init(struct keel_hash *hash)
{
	return keel_hash_init_for(hash, 0);
}

void keel_hash_destroy(struct keel_hash *hash)
{
	free(hash->buckets);
	*hash = (struct keel_hash){ 0 };
}

void keel_hash_resize(struct keel_hash *hash, size_t count)
{
	struct keel_list *old = hash->buckets;
	struct keel_hash_node *node, *next;

	if (allocate_buckets(hash, bits_for(count)))
		return;
	for (size_t i = 0, left = hash->count; left; i++) {
		keel_list_for_each_safe(node, next, &old[i], chain) {
			keel_list_append(keel_hash_chain(hash, node->key), &node->chain);
			left--;
		}
	}
	free(old);
}

void keel_hash_trim(struct keel_hash *hash)
{
	if (hash->count < hash->bucket_count / SPARSE)
		keel_hash_resize(hash, hash->count);
}
