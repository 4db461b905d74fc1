/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * InfiniBand path records, one for each pair of ports. The kernel keeps none, and would ask the
 * subnet administrator for each connection. Callers hold the reactor's lock. Zeroed structs are
 * ready for use.
 */
#ifndef KEEL_NIC_PATH_CACHE_H
#define KEEL_NIC_PATH_CACHE_H

#include <rdma/rdma_cma.h>

#include "util/hash.h"

#define KEEL_RESOLVE_TIMEOUT_MS 5000

struct keel_path_record;

struct keel_path_cache {
	struct keel_hash by_ports;
	uint64_t epoch; /* records of an earlier one are stale */
};

/* One id's need of a record. */
struct keel_path_query {
	struct keel_path_record
		*record; /* while it asks for that, or waits for another that does */
	struct keel_list node;
	bool has_waited;
	bool record_was_old; /* when the id took it from the cache */
	/*
	 * The other has finished. keel_path_cache_resolve() is due again, but not from this call.
	 */
	void (*wake)(struct keel_path_query *query);
};

void keel_path_cache_destroy(struct keel_path_cache *cache);

/* Takes the place of rdma_resolve_route(), and returns as that does. */
int keel_path_cache_resolve(struct keel_path_cache *cache, struct keel_path_query *query,
			    struct rdma_cm_id *id);
/* Ends the query, if it is under way: with the id whose route is now resolved, or with NULL. */
void keel_path_cache_finish(struct keel_path_cache *cache, struct keel_path_query *query,
			    const struct rdma_cm_id *resolved);

/* The path of this id has not worked, so one of its ports may have a new LID. */
void keel_path_cache_suspect(struct keel_path_cache *cache, const struct rdma_cm_id *id);

static inline void keel_path_cache_invalidate(struct keel_path_cache *cache)
{
	cache->epoch++;
}

#endif
