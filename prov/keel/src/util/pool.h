/* SPDX-License-Identifier: BSD-2-Clause */
/* Objects of one size, recycled through a free list. It grows on demand. Callers serialise. */
#ifndef KEEL_UTIL_POOL_H
#define KEEL_UTIL_POOL_H

#include "util/compiler.h"

struct keel_pool_link {
	struct keel_pool_link *next;
};

struct keel_pool {
	struct keel_pool_link *free;
	struct keel_pool_link *blocks;
	size_t object_size;
};

void keel_pool_init(struct keel_pool *pool, size_t object_size);
/* Frees every object, whether or not it was put back. */
void keel_pool_destroy(struct keel_pool *pool);
/* Adds free objects, or returns -FI_ENOMEM. */
int keel_pool_grow(struct keel_pool *pool);

/* For a caller that has seen that `pool->free` is set. */
static inline void *keel_pool_pop(struct keel_pool *pool)
{
	struct keel_pool_link *object = pool->free;

	pool->free = object->next;
	return object;
}

/* Returns an uninitialised object, or NULL if memory has run out. */
static inline void *keel_pool_get(struct keel_pool *pool)
{
	if (unlikely(!pool->free) && keel_pool_grow(pool))
		return NULL;
	return keel_pool_pop(pool);
}

static inline void keel_pool_put(struct keel_pool *pool, void *object)
{
	struct keel_pool_link *link = object;

	link->next = pool->free;
	pool->free = link;
}

/* Puts back objects of which each but the last already begins with a pointer to the next. */
static inline void keel_pool_put_chain(struct keel_pool *pool, void *first, void *last)
{
	keel_pool_put(pool, last);
	pool->free = first;
}

#endif
