/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/cache.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "mem/watcher.h"

enum {
	/* Transfers that skip an uncacheable range before it is tried again. */
	UNCACHEABLE_SKIPS = 256
};

static size_t size_of(struct keel_range range)
{
	return range.end - range.start;
}

static struct keel_range pages_of(const void *addr, size_t len)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	return (struct keel_range){ (uintptr_t)addr / page * page,
				    keel_round_up((uintptr_t)addr + len, page) };
}

static bool is_dropped(const struct keel_cache_entry *entry)
{
	return keel_list_empty(&entry->node);
}

static void free_if_unused(struct keel_cache_entry *entry)
{
	if (entry->users)
		return;
	if (entry->mr)
		ibv_dereg_mr(entry->mr);
	free(entry);
}

/* Its pages stay watched: other entries may lie in the same mapping. */
static void unlist(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	keel_hash_remove(&cache->by_address, &entry->by_address);
	keel_list_detach(&entry->node);
	cache->bytes -= size_of(entry->pages);
}

static void drop(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	unlist(cache, entry);
	free_if_unused(entry);
}

static void sweep(struct keel_cache *cache)
{
	struct keel_cache_entry *entry, *next;
	struct keel_range gone;

	while (keel_watcher_next(&cache->position, &gone)) {
		keel_list_for_each_safe(entry, next, &cache->entries, node) {
			if (keel_ranges_overlap(entry->pages, gone)) {
				cache->invalidations++;
				drop(cache, entry);
			}
		}
	}
}

/* Evicts idle entries. Returns whether the cache is now within `max_bytes` and `max_entries`. */
static bool shrink(struct keel_cache *cache, size_t max_bytes)
{
	struct keel_cache_entry *entry, *next;

	keel_list_for_each_safe(entry, next, &cache->entries, node) {
		if (cache->bytes <= max_bytes && cache->by_address.count <= cache->max_entries)
			break;
		if (!entry->users) {
			cache->evictions++;
			drop(cache, entry);
		}
	}
	return cache->bytes <= max_bytes && cache->by_address.count <= cache->max_entries;
}

static struct keel_cache_entry *find(struct keel_cache *cache, uintptr_t addr, size_t len,
				     int access, bool exact)
{
	struct keel_list *chain = keel_hash_chain(&cache->by_address, addr);
	struct keel_cache_entry *entry;

	keel_list_for_each(entry, chain, by_address.chain) {
		if (entry->by_address.key == addr && entry->access == access &&
		    (exact ? entry->len == len : entry->len >= len))
			return entry;
	}
	return NULL;
}

static void release(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	entry->users--;
	if (is_dropped(entry))
		free_if_unused(entry);
	else if (!entry->mr)
		drop(cache, entry);
}

/*
 * Linux reports an unmapping afterwards, when the address may be in use again. So first ask the
 * kernel whether any event is unread, and only then read the journal.
 */
static bool reuse(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	enum keel_uffd_state state = keel_watcher_check(&entry->span);

	entry->users++;
	sweep(cache);
	if (state == KEEL_UFFD_UNWATCHED && !is_dropped(entry)) {
		cache->invalidations++;
		unlist(cache, entry);
	}
	if (state != KEEL_UFFD_WATCHED || is_dropped(entry)) {
		release(cache, entry);
		return false;
	}
	keel_list_move(&cache->entries, &entry->node);
	cache->hits++;
	return true;
}

static bool is_uncacheable(struct keel_cache *cache, struct keel_range pages)
{
	for (size_t i = 0; i < KEEL_CACHE_UNCACHEABLE_RANGES; i++) {
		if (cache->uncacheable[i].skips_left &&
		    keel_ranges_overlap(cache->uncacheable[i].range, pages)) {
			cache->uncacheable[i].skips_left--;
			return true;
		}
	}
	return false;
}

/* The journal is not read again until the new entry is listed, so no later event misses it. */
static bool watch(struct keel_cache *cache, struct keel_range pages, struct keel_span *span)
{
	struct keel_range uncacheable;
	int ret = keel_watcher_add(pages, span, &uncacheable);

	if (ret == -EINVAL) {
		size_t i = cache->uncacheable_count++ % KEEL_CACHE_UNCACHEABLE_RANGES;

		cache->uncacheable[i].range = uncacheable;
		cache->uncacheable[i].skips_left = UNCACHEABLE_SKIPS;
	}
	if (ret)
		return false;
	sweep(cache);
	return keel_watcher_check(span) == KEEL_UFFD_WATCHED && keel_watcher_is_settled(pages);
}

static struct keel_cache_entry *create(struct keel_cache *cache, void *addr, size_t len, int access)
{
	struct keel_range pages = pages_of(addr, len);
	struct keel_cache_entry *entry;
	struct keel_span span;

	if (pages.end <= pages.start || size_of(pages) > cache->max_bytes ||
	    is_uncacheable(cache, pages) || !watch(cache, pages, &span))
		return NULL;
	entry = malloc(sizeof(*entry));
	if (!entry)
		return NULL;
	*entry = (struct keel_cache_entry){
		.len = len, .access = access, .users = 1, .pages = pages, .span = span
	};
	keel_hash_insert(&cache->by_address, &entry->by_address, (uintptr_t)addr);
	keel_list_append(&cache->entries, &entry->node);
	cache->bytes += size_of(pages);
	if (shrink(cache, cache->max_bytes))
		return entry;
	release(cache, entry);
	return NULL;
}

struct keel_cache_entry *keel_cache_take(struct keel_cache *cache, void *addr, size_t len,
					 int access, bool exact)
{
	struct keel_cache_entry *entry;

	pthread_mutex_lock(&cache->lock);
	sweep(cache);
	entry = find(cache, (uintptr_t)addr, len, access, exact);
	if (!entry)
		entry = create(cache, addr, len, access);
	else if (!reuse(cache, entry))
		entry = NULL;
	pthread_mutex_unlock(&cache->lock);
	return entry;
}

void keel_cache_give_back(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	pthread_mutex_lock(&cache->lock);
	release(cache, entry);
	pthread_mutex_unlock(&cache->lock);
}

size_t keel_cache_evict(struct keel_cache *cache, size_t bytes)
{
	size_t before, freed;

	pthread_mutex_lock(&cache->lock);
	before = cache->bytes;
	sweep(cache);
	shrink(cache, before - keel_min(before, bytes));
	freed = before - cache->bytes;
	pthread_mutex_unlock(&cache->lock);
	return freed;
}

void keel_cache_report(struct keel_cache *cache, struct fi_keel_domain_totals *totals)
{
	pthread_mutex_lock(&cache->lock);
	sweep(cache);
	totals->cache_hits += cache->hits;
	totals->cache_evictions += cache->evictions;
	totals->cache_invalidations += cache->invalidations;
	totals->cached_regions += cache->by_address.count;
	totals->cached_bytes += cache->bytes;
	pthread_mutex_unlock(&cache->lock);
}

int keel_cache_init(struct keel_cache *cache, size_t max_bytes, size_t max_entries)
{
	*cache = (struct keel_cache){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .max_bytes = max_bytes,
				      .max_entries = max_entries,
				      .position = keel_watcher_position() };
	keel_list_init(&cache->entries);
	return keel_hash_init(&cache->by_address);
}

void keel_cache_destroy(struct keel_cache *cache)
{
	shrink(cache, 0);
	keel_hash_destroy(&cache->by_address);
	pthread_mutex_destroy(&cache->lock);
}
