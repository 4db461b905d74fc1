/* SPDX-License-Identifier: BSD-2-Clause */
/* Objects of one size, recycled through a free list. It grows on demand. Callers serialise. */
#ifndef KEEL_UTIL_POOL_H
#define KEEL_UTIL_POOL_H

#include "util/list.h"

struct keel_pool_link {
	struct keel_pool_link *next;
};

struct keel_pool {
	struct keel_pool_link *free;
	struct keel_list blocks; /* first those that have free objects of their own */
	size_t block_count;
	size_t object_size;
};

/* An object may take up to a few KiB, and has cache lines of its own. */
void keel_pool_init(struct keel_pool *pool, size_t object_size);
/* The same with no room between objects, whose size is a multiple of their alignment. */
void keel_pool_init_packed(struct keel_pool *pool, size_t object_size);
/* Frees every object, whether or not it was put back. */
void keel_pool_destroy(struct keel_pool *pool);
/* For a pool that has no free object: adds some, or returns -FI_ENOMEM. */
int keel_pool_grow(struct keel_pool *pool);
/* Whether it has more memory than keel_pool_trim() always keeps. */
bool keel_pool_is_large(const struct keel_pool *pool);
/* Frees blocks that have no object in use. Its time is bounded, so many take several calls. */
void keel_pool_trim(struct keel_pool *pool);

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
