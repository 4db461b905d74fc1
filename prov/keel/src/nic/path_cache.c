/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/path_cache.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "util/clock.h"

/* The connections to one port fail together, and a new record is not to blame for that. */
#define TRUSTED_FOR KEEL_SECOND

enum {
	SELECTOR_EXACTLY = 2 << 6,
	REVERSIBLE = 1 << 7,
};

struct keel_path_record {
	struct keel_hash_node by_ports;
	struct rdma_ib_addr ports;
	struct ibv_path_data data;
	uint64_t resolved_at; /* 0 unless `data` holds */
	uint64_t epoch;
	struct keel_path_query *asker;
	struct keel_list waiters;
};

static uint64_t key_of(const struct rdma_ib_addr *ports)
{
	return keel_hash_mix(be64toh(ports->dgid.global.interface_id)) ^
	       be64toh(ports->sgid.global.interface_id);
}

static struct keel_path_record *find(const struct keel_path_cache *cache,
				     const struct rdma_ib_addr *ports)
{
	struct keel_path_record *record;
	struct keel_list *chain;

	if (!cache->by_ports.buckets)
		return NULL;
	chain = keel_hash_chain(&cache->by_ports, key_of(ports));
	keel_list_for_each(record, chain, by_ports.chain) {
		if (record->ports.pkey == ports->pkey &&
		    !memcmp(record->ports.dgid.raw, ports->dgid.raw, sizeof(ports->dgid)) &&
		    !memcmp(record->ports.sgid.raw, ports->sgid.raw, sizeof(ports->sgid)))
			return record;
	}
	return NULL;
}

/* NULL without memory. */
static struct keel_path_record *find_or_add(struct keel_path_cache *cache,
					    const struct rdma_ib_addr *ports)
{
	struct keel_path_record *record = find(cache, ports);

	if (record || (!cache->by_ports.buckets && keel_hash_init(&cache->by_ports)))
		return record;
	record = calloc(1, sizeof(*record));
	if (!record)
		return NULL;
	record->ports = *ports;
	keel_list_init(&record->waiters);
	keel_hash_insert(&cache->by_ports, &record->by_ports, key_of(ports));
	return record;
}

void keel_path_cache_destroy(struct keel_path_cache *cache)
{
	struct keel_path_record *record, *next;

	for (size_t i = 0; cache->by_ports.buckets && i < cache->by_ports.bucket_count; i++) {
		keel_list_for_each_safe(record, next, &cache->by_ports.buckets[i], by_ports.chain)
			free(record);
	}
	keel_hash_destroy(&cache->by_ports);
}

/* The form on the wire. The kernel takes only a path with exactly these flags. */
static struct ibv_path_data pack(const struct ibv_sa_path_rec *path)
{
	return (struct ibv_path_data){
		.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		.path = { .dgid = path->dgid,
			  .sgid = path->sgid,
			  .dlid = path->dlid,
			  .slid = path->slid,
			  .flowlabel_hoplimit =
				  htobe32(be32toh(path->flow_label) << 8 | path->hop_limit),
			  .tclass = path->traffic_class,
			  .reversible_numpath = (path->reversible ? REVERSIBLE : 0) | 1,
			  .pkey = path->pkey,
			  .qosclass_sl = htobe16(path->sl),
			  .mtu = SELECTOR_EXACTLY | path->mtu,
			  .rate = SELECTOR_EXACTLY | path->rate,
			  .packetlifetime = SELECTOR_EXACTLY | path->packet_life_time,
			  .preference = path->preference },
	};
}

static bool is_old(const struct keel_path_record *record)
{
	return keel_now() - record->resolved_at >= TRUSTED_FOR;
}

int keel_path_cache_resolve(struct keel_path_cache *cache, struct keel_path_query *query,
			    struct rdma_cm_id *id)
{
	struct keel_path_record *record = find_or_add(cache, &id->route.addr.addr.ibaddr);

	if (record && record->resolved_at && record->epoch == cache->epoch &&
	    !rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &record->data,
			     sizeof(record->data))) {
		query->record_was_old = is_old(record);
		return 0;
	}
	/* Only once, or a queue of ids would each wait out the failures of all before it. */
	if (record && record->asker && !query->has_waited) {
		query->has_waited = true;
		query->record = record;
		keel_list_append(&record->waiters, &query->node);
		return 0;
	}
	if (rdma_resolve_route(id, KEEL_RESOLVE_TIMEOUT_MS))
		return -1;
	if (record && !record->asker) {
		record->asker = query;
		query->record = record;
	}
	return 0;
}

void keel_path_cache_finish(struct keel_path_cache *cache, struct keel_path_query *query,
			    const struct rdma_cm_id *resolved)
{
	struct keel_path_record *record = query->record;

	if (!record)
		return;
	query->record = NULL;
	if (record->asker != query) {
		keel_list_remove(&query->node);
		return;
	}
	record->asker = NULL;
	if (resolved && resolved->route.num_paths) {
		record->data = pack(resolved->route.path_rec);
		record->resolved_at = keel_now();
		record->epoch = cache->epoch;
	}
	while (!keel_list_empty(&record->waiters)) {
		query = keel_container_of(keel_list_pop(&record->waiters), struct keel_path_query,
					  node);
		query->record = NULL;
		query->wake(query);
	}
}

void keel_path_cache_suspect(struct keel_path_cache *cache, const struct rdma_cm_id *id)
{
	struct keel_path_record *record = find(cache, &id->route.addr.addr.ibaddr);

	if (record && is_old(record))
		record->resolved_at = 0;
}
