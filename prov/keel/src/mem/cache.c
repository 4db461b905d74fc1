/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/cache.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "mem/journal.h"
#include "mem/watcher.h"
#include "util/hash.h"

enum {
	/* Transfers that skip an uncacheable range before it is tried again. */
	UNCACHEABLE_SKIPS = 256
};

struct wanted {
	struct keel_range bytes;
	int access;
	bool is_exact;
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

/* For one that is listed, under the lock. Only there does an entry gain a reference. */
static bool is_in_use(const struct keel_cache_entry *entry)
{
	return entry->references > 1;
}

static void put(struct keel_cache_entry *entry)
{
	if (--entry->references)
		return;
	if (entry->mr)
		ibv_dereg_mr(entry->mr);
	free(entry);
}

static void forget_recent(struct keel_cache *cache, const struct keel_cache_entry *entry)
{
	if (cache->recent[entry->recent_index] == entry)
		cache->recent[entry->recent_index] = NULL;
}

/* Its pages stay watched: other entries may lie in the same mapping. */
static void unlist(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	forget_recent(cache, entry);
	keel_ranges_remove(&cache->by_pages, entry->pages, entry);
	keel_list_detach(&entry->node);
	cache->bytes -= size_of(entry->pages);
}

static void drop(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	unlist(cache, entry);
	put(entry);
}

static KEEL_NOINLINE void read_journal(struct keel_cache *cache)
{
	struct keel_cache_entry *entry;
	struct keel_range gone;

	while (keel_journal_next(&cache->position, &gone)) {
		size_t cursor = SIZE_MAX;

		while ((entry = keel_ranges_next(&cache->by_pages, gone, &cursor))) {
			cache->invalidations++;
			drop(cache, entry);
		}
	}
}

static void sweep(struct keel_cache *cache)
{
	if (keel_journal_has_news(cache->position))
		read_journal(cache);
}

/* Evicts idle entries. Returns whether the cache is now within `max_bytes` and `max_entries`. */
static bool shrink(struct keel_cache *cache, size_t max_bytes)
{
	struct keel_cache_entry *entry, *next;

	keel_list_for_each_safe(entry, next, &cache->entries, node) {
		if (cache->bytes <= max_bytes && cache->by_pages.count <= cache->max_entries)
			break;
		if (!is_in_use(entry)) {
			cache->evictions++;
			drop(cache, entry);
		}
	}
	return cache->bytes <= max_bytes && cache->by_pages.count <= cache->max_entries;
}

static bool serves(const struct keel_cache_entry *entry, const struct wanted *wanted)
{
	return !(wanted->access & ~entry->access) &&
	       keel_range_holds(entry->bytes, wanted->bytes) &&
	       (!wanted->is_exact || size_of(entry->bytes) == size_of(wanted->bytes));
}

static uint8_t recent_index_of(uintptr_t start)
{
	return keel_hash_mix(start) >> 56;
}

static struct keel_cache_entry *find(struct keel_cache *cache, const struct wanted *wanted)
{
	const struct keel_range first_byte = { wanted->bytes.start, wanted->bytes.start + 1 };
	uint8_t index = recent_index_of(first_byte.start);
	struct keel_cache_entry *entry = cache->recent[index];
	size_t cursor = SIZE_MAX;

	if (likely(entry && serves(entry, wanted)))
		return entry;
	do
		entry = keel_ranges_next(&cache->by_pages, first_byte, &cursor);
	while (entry && !serves(entry, wanted));
	if (entry) {
		forget_recent(cache, entry);
		entry->recent_index = index;
		cache->recent[index] = entry;
	}
	return entry;
}

/* They would count the same pages against the limits again. */
static void drop_superseded(struct keel_cache *cache, const struct keel_cache_entry *by)
{
	struct keel_cache_entry *entry;
	size_t cursor = SIZE_MAX;

	while ((entry = keel_ranges_next(&cache->by_pages, by->pages, &cursor))) {
		if (!is_in_use(entry) &&
		    serves(by, &(struct wanted){ entry->bytes, entry->access, entry->is_exact }))
			drop(cache, entry);
	}
}

static void release(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	if (!entry->mr && !is_dropped(entry)) {
		unlist(cache, entry);
		entry->references--;
	}
	put(entry);
}

/*
 * Linux reports an unmapping afterwards, when the address may be in use again. So first ask the
 * kernel whether any event is unread, and only then read the journal.
 */
KEEL_INLINE bool reuse(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	enum keel_uffd_state state = keel_watcher_check(&entry->span);

	entry->references++;
	sweep(cache);
	if (state == KEEL_UFFD_UNWATCHED && !is_dropped(entry)) {
		cache->invalidations++;
		unlist(cache, entry);
		entry->references--;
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

static KEEL_NOINLINE struct keel_cache_entry *create(struct keel_cache *cache,
						     const struct wanted *wanted)
{
	struct keel_range pages = pages_of(wanted->bytes);
	struct keel_cache_entry *entry, model = { .bytes = wanted->is_exact ? wanted->bytes : pages,
						  .access = wanted->access,
						  .is_exact = wanted->is_exact,
						  .references = 2,
						  .pages = pages };

	if (pages.end <= pages.start || size_of(pages) > cache->max_bytes ||
	    is_uncacheable(cache, pages) || !watch(cache, pages, &model.span))
		return NULL;
	drop_superseded(cache, &model);
	entry = malloc(sizeof(*entry));
	if (!entry || !keel_ranges_add(&cache->by_pages, pages, entry)) {
		free(entry);
		return NULL;
	}
	*entry = model;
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
	const struct wanted wanted = { { (uintptr_t)addr, (uintptr_t)addr + len }, access, exact };
	struct keel_cache_entry *entry;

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

struct keel_cache_entry *keel_cache_take_recent(struct keel_cache *cache, void *addr, size_t len,
						int access)
{
	const struct wanted wanted = { { (uintptr_t)addr, (uintptr_t)addr + len }, access, false };
	struct keel_cache_entry *entry;

	pthread_mutex_lock(&cache->lock);
	entry = cache->recent[recent_index_of(wanted.bytes.start)];
	if (!entry || !entry->mr || !serves(entry, &wanted) || !reuse(cache, entry))
		entry = NULL;
	pthread_mutex_unlock(&cache->lock);
	return entry;
}

void keel_cache_give_back(struct keel_cache *cache, struct keel_cache_entry *entry)
{
	if (likely(entry->mr)) {
		put(entry);
		return;
	}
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
				      .position = keel_journal_position() };
	keel_list_init(&cache->entries);
}

void keel_cache_destroy(struct keel_cache *cache)
{
	shrink(cache, 0);
	keel_ranges_destroy(&cache->by_pages);
	pthread_mutex_destroy(&cache->lock);
}
