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

static struct keel_range pages_of(struct keel_range bytes)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	return (struct keel_range){ bytes.start / page * page, keel_round_up(bytes.end, page) };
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
	keel_ranges_remove(&cache->by_pages, entry->pages, entry);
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
	struct keel_cache_entry *entry;
	struct keel_range gone;

	while (keel_watcher_next(&cache->position, &gone)) {
		size_t cursor = SIZE_MAX;

		while ((entry = keel_ranges_next(&cache->by_pages, gone, &cursor))) {
			cache->invalidations++;
			drop(cache, entry);
		}
	}
}

/* Evicts idle entries. Returns whether the cache is now within `max_bytes` and `max_entries`. */
static bool shrink(struct keel_cache *cache, size_t max_bytes)
{
	struct keel_cache_entry *entry, *next;

	keel_list_for_each_safe(entry, next, &cache->entries, node) {
		if (cache->bytes <= max_bytes && cache->by_pages.count <= cache->max_entries)
			break;
		if (!entry->users) {
			cache->evictions++;
			drop(cache, entry);
		}
	}
	return cache->bytes <= max_bytes && cache->by_pages.count <= cache->max_entries;
}

/* Whether `entry` can be used in place of `other`. */
static bool serves(const struct keel_cache_entry *entry, const struct keel_cache_entry *other)
{
	return !(other->access & ~entry->access) && keel_range_holds(entry->bytes, other->bytes) &&
	       (!other->is_exact || size_of(entry->bytes) == size_of(other->bytes));
}

static struct keel_cache_entry *find(struct keel_cache *cache,
				     const struct keel_cache_entry *wanted)
{
	const struct keel_range first_byte = { wanted->bytes.start, wanted->bytes.start + 1 };
	struct keel_cache_entry *entry;
	size_t cursor = SIZE_MAX;

	do
		entry = keel_ranges_next(&cache->by_pages, first_byte, &cursor);
	while (entry && !serves(entry, wanted));
	return entry;
}

/* They would count the same pages against the limits again. */
static void drop_superseded(struct keel_cache *cache, const struct keel_cache_entry *by)
{
	struct keel_cache_entry *entry;
	size_t cursor = SIZE_MAX;

	while ((entry = keel_ranges_next(&cache->by_pages, by->pages, &cursor))) {
		if (!entry->users && serves(by, entry))
			drop(cache, entry);
	}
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
	return keel_watcher_covers(span) && keel_watcher_is_settled(pages);
}

static struct keel_cache_entry *create(struct keel_cache *cache, struct keel_cache_entry *wanted)
{
	struct keel_range pages = pages_of(wanted->bytes);
	struct keel_cache_entry *entry;

	if (pages.end <= pages.start || size_of(pages) > cache->max_bytes ||
	    is_uncacheable(cache, pages) || !watch(cache, pages, &wanted->span))
		return NULL;
	wanted->pages = pages;
	if (!wanted->is_exact)
		wanted->bytes = pages;
	drop_superseded(cache, wanted);
	entry = malloc(sizeof(*entry));
	if (!entry || !keel_ranges_add(&cache->by_pages, pages, entry)) {
		free(entry);
		return NULL;
	}
	*entry = *wanted;
	entry->users = 1;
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
	struct keel_cache_entry *entry, wanted = {
		.bytes = { (uintptr_t)addr, (uintptr_t)addr + len },
		.access = access,
		.is_exact = exact,
	};

	if (wanted.bytes.end <= wanted.bytes.start)
		return NULL;
	pthread_mutex_lock(&cache->lock);
	sweep(cache);
	entry = find(cache, &wanted);
	if (!entry)
		entry = create(cache, &wanted);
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
	totals->cached_regions += cache->by_pages.count;
	totals->cached_bytes += cache->bytes;
	pthread_mutex_unlock(&cache->lock);
}

void keel_cache_init(struct keel_cache *cache, size_t max_bytes, size_t max_entries)
{
	*cache = (struct keel_cache){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .max_bytes = max_bytes,
				      .max_entries = max_entries,
				      .position = keel_watcher_position() };
	keel_list_init(&cache->entries);
}

void keel_cache_destroy(struct keel_cache *cache)
{
	shrink(cache, 0);
	keel_ranges_destroy(&cache->by_pages);
	pthread_mutex_destroy(&cache->lock);
}
