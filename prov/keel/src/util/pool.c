/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/pool.h"

#include <rdma/fi_errno.h>
#include <stdint.h>
#include <stdlib.h>

/* Blocks are aligned to this, so that an object's address gives its block. */
#define BLOCK_ALIGNMENT (16 * KEEL_KIB)
/* The rest is for the allocator's header, which lets one block follow another with no gap. */
#define BLOCK_SIZE (BLOCK_ALIGNMENT - 2 * sizeof(size_t))

enum {
	KEPT_BLOCKS = 2,
	/* About a millisecond, if each is a cache miss. */
	MOST_TRIMMED_OBJECTS = 16384,
};

/* The first cache line of a block. */
struct block {
	struct keel_list node;
	struct keel_pool_link *free; /* objects that trimming has taken off the pool's list */
	size_t free_count;
};

static struct block *first_block(const struct keel_pool *pool)
{
	return keel_container_of(pool->blocks.next, struct block, node);
}

static size_t objects_per_block(const struct keel_pool *pool)
{
	return (BLOCK_SIZE - KEEL_CACHE_LINE) / pool->object_size;
}

static void free_block(struct keel_pool *pool, struct block *block)
{
	keel_list_remove(&block->node);
	pool->block_count--;
	free(block);
}

void keel_pool_init_packed(struct keel_pool *pool, size_t object_size)
{
	*pool = (struct keel_pool){ .object_size = object_size };
	keel_list_init(&pool->blocks);
}

void keel_pool_init(struct keel_pool *pool, size_t object_size)
{
	keel_pool_init_packed(pool, keel_round_up(object_size, KEEL_CACHE_LINE));
}

void keel_pool_destroy(struct keel_pool *pool)
{
	struct block *block, *next;

	if (!pool->block_count)
		return;
	keel_list_for_each_safe(block, next, &pool->blocks, node)
		free(block);
	keel_pool_init_packed(pool, pool->object_size);
}

/* For a pool whose own list is empty. False if no block has a free object. */
static bool refill_from_block(struct keel_pool *pool)
{
	struct block *block = first_block(pool);

	if (!pool->block_count || !block->free)
		return false;
	pool->free = block->free;
	block->free = NULL;
	block->free_count = 0;
	keel_list_move(&pool->blocks, &block->node);
	return true;
}

int keel_pool_grow(struct keel_pool *pool)
{
	struct block *block;
	void *memory;

	if (refill_from_block(pool))
		return 0;
	if (posix_memalign(&memory, BLOCK_ALIGNMENT, BLOCK_SIZE))
		return -FI_ENOMEM;
	block = memory;
	*block = (struct block){ 0 };
	keel_list_append(&pool->blocks, &block->node);
	pool->block_count++;
	for (size_t i = objects_per_block(pool); i-- > 0;)
		keel_pool_put(pool, (char *)memory + KEEL_CACHE_LINE + i * pool->object_size);
	return 0;
}

bool keel_pool_is_large(const struct keel_pool *pool)
{
	return pool->block_count > KEPT_BLOCKS;
}

void keel_pool_trim(struct keel_pool *pool)
{
	size_t whole = objects_per_block(pool);

	for (int i = 0; i < MOST_TRIMMED_OBJECTS && pool->free && keel_pool_is_large(pool); i++) {
		struct keel_pool_link *object = keel_pool_pop(pool);
		struct block *block =
			(void *)((char *)object - (uintptr_t)object % BLOCK_ALIGNMENT);

		object->next = block->free;
		block->free = object;
		if (++block->free_count == whole) {
			free_block(pool, block);
		} else if (block->free_count == 1) {
			keel_list_remove(&block->node);
			keel_list_append(pool->blocks.next, &block->node);
		}
	}
	/* Fast paths need a free object. */
	if (!pool->free)
		refill_from_block(pool);
}
