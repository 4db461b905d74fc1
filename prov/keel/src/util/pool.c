/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/pool.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

enum {
	OBJECTS_PER_BLOCK = 64
};

void keel_pool_init(struct keel_pool *pool, size_t object_size)
{
	*pool = (struct keel_pool){ .object_size = keel_round_up(object_size, KEEL_CACHE_LINE) };
}

void keel_pool_destroy(struct keel_pool *pool)
{
	while (pool->blocks) {
		struct keel_pool_link *block = pool->blocks;

		pool->blocks = block->next;
		free(block);
	}
	pool->free = NULL;
}

int keel_pool_grow(struct keel_pool *pool)
{
	size_t size = KEEL_CACHE_LINE + OBJECTS_PER_BLOCK * pool->object_size;
	struct keel_pool_link *block = aligned_alloc(KEEL_CACHE_LINE, size);

	if (!block)
		return -FI_ENOMEM;
	block->next = pool->blocks;
	pool->blocks = block;
	for (size_t i = OBJECTS_PER_BLOCK; i-- > 0;)
		keel_pool_put(pool, (char *)block + KEEL_CACHE_LINE + i * pool->object_size);
	return 0;
}
