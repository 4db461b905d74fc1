/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The registration cache of one domain. An entry is valid while its pages stay mapped. Entries are
 * taken and given back under the worker's lock. The cache has a lock of its own, so that any thread
 * can drop idle entries.
 */
#ifndef KEEL_MEM_CACHE_H
#define KEEL_MEM_CACHE_H

#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/fi_ext_keel.h>
#include <stdatomic.h>

#include "mem/mappings.h"
#include "util/list.h"

#define KEEL_CACHE_UNCACHEABLE_RANGES 8
#define KEEL_CACHE_RECENT (UINT8_MAX + 1)

struct keel_cache_entry {
	struct ibv_mr *mr;	 /* NULL in a new entry, for the caller to set */
	struct keel_range bytes; /* that `mr` covers: whole pages, unless it is exact */

	struct keel_list node; /* in the cache's list; on none once it has been dropped */
	int access;
	bool is_exact;
	uint8_t recent_index; /* the only place where the cache may have it among the `recent` */
	/* The transfers that have taken it, and the cache while it is listed. The last frees it. */
	atomic_uint references;
	struct keel_range pages;
	struct keel_span span; /* `pages`, split at the edges of mappings */
};

struct keel_cache {
	pthread_mutex_t lock;
	struct keel_ranges by_pages;
	/* The entry that was last found for a start address, by a hash of that; or NULL. */
	struct keel_cache_entry *recent[KEEL_CACHE_RECENT];
	struct keel_list entries; /* the least recently used first */
	size_t bytes, max_bytes, max_entries;
	uint64_t position; /* in the watcher's journal */
	uint64_t hits, evictions, invalidations;
	/* Ranges that could not be watched. No event says when that changes, so these expire. */
	struct {
		struct keel_range range;
		unsigned int skips_left; /* lookups until the range is tried again */
	} uncacheable[KEEL_CACHE_UNCACHEABLE_RANGES];
	unsigned int uncacheable_count; /* ever recorded; picks the next slot */
	/* mem/caches.c owns these two. */
	struct keel_list node;
	unsigned int generation;
};

/* The watcher must run while the cache is used. No entry may be in use at destroy. */
void keel_cache_init(struct keel_cache *cache, size_t max_bytes, size_t max_entries);
void keel_cache_destroy(struct keel_cache *cache);

/*
 * An entry for the buffer, or NULL if it has to be registered for this use alone. It may have more
 * rights, and more bytes unless it has to be `exact`. It outlives its use, so `access` has no
 * remote right.
 */
struct keel_cache_entry *keel_cache_take(struct keel_cache *cache, void *addr, size_t len,
					 int access, bool exact);
/* The same, if a buffer at this address has been found lately. Its entry has a region. */
struct keel_cache_entry *keel_cache_take_recent(struct keel_cache *cache, void *addr, size_t len,
						int access);
/* An entry that still has no region is dropped. */
void keel_cache_give_back(struct keel_cache *cache, struct keel_cache_entry *entry);

/*
 * Any thread may call these two. Evicting drops the entries whose pages have gone, and then idle
 * ones until `bytes` are freed or none is left. It returns how many bytes were freed.
 */
size_t keel_cache_evict(struct keel_cache *cache, size_t bytes);
void keel_cache_report(struct keel_cache *cache, struct fi_keel_domain_totals *totals);

#endif
