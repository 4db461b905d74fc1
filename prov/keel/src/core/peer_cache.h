/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's peers by fi_addr_t, for the data path. It owns none of them. Callers serialise. */
#ifndef KEEL_CORE_PEER_CACHE_H
#define KEEL_CORE_PEER_CACHE_H

#include <rdma/fabric.h>

#include "util/compiler.h"

struct keel_peer_cache {
	void **peer;
	size_t size;
};

/* Without memory the cache stays as it is, and the peer is looked up each time. */
void keel_peer_cache_put(struct keel_peer_cache *cache, fi_addr_t addr, void *peer);
void keel_peer_cache_destroy(struct keel_peer_cache *cache);

static inline void *keel_peer_cache_get(const struct keel_peer_cache *cache, fi_addr_t addr)
{
	return likely(addr < cache->size) ? cache->peer[addr] : NULL;
}

static inline void keel_peer_cache_forget(struct keel_peer_cache *cache, fi_addr_t addr)
{
	if (addr < cache->size)
		cache->peer[addr] = NULL;
}

#endif
