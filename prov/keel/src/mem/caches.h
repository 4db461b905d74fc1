/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All of the process's caches, which share the watcher and the locked-memory limit. The control
 * thread sweeps them, so that a region whose pages have gone does not wait for the next transfer.
 */
#ifndef KEEL_MEM_CACHES_H
#define KEEL_MEM_CACHES_H

#include "mem/cache.h"

/* Callers hold no worker's lock. If the system allows no cache, opening fails. */
bool keel_caches_open(struct keel_cache *cache, size_t max_bytes, size_t max_entries);
void keel_caches_close(struct keel_cache *cache);

/* Logs why opening failed, once for the process. It is for when a transfer lacks the cache. */
void keel_caches_explain_absence(void);

/* Evicts about so many bytes, from any caches. Returns false if none had an idle entry. */
bool keel_caches_reclaim(size_t bytes);

/* Ends the watcher although caches remain: the process is exiting. */
void keel_caches_shutdown(void);

/* Of the process: a child's is one more. */
extern unsigned int keel_caches_generation __attribute__((visibility("hidden")));

/* False in a child of the process that opened the cache, which must leave it alone. */
static inline bool keel_caches_include(const struct keel_cache *cache)
{
	return cache->generation == keel_caches_generation;
}

#endif
