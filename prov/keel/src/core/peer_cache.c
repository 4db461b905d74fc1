/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/peer_cache.h"

#include <stdlib.h>

void keel_peer_cache_put(struct keel_peer_cache *cache, fi_addr_t addr, void *peer)
{
	if (addr >= cache->size) {
		size_t size = keel_next_power_of_two(addr + 1);
		void **grown = calloc(size, sizeof(*grown));

		if (!grown)
			return;
		for (size_t i = 0; i < cache->size; i++)
			grown[i] = cache->peer[i];
		free(cache->peer);
		*cache = (struct keel_peer_cache){ grown, size };
	}
	cache->peer[addr] = peer;
}

void keel_peer_cache_destroy(struct keel_peer_cache *cache)
{
	free(cache->peer);
}
