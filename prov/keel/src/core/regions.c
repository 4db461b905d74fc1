/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/regions.h"

#include "core/key.h"

int keel_regions_add(struct keel_mr *mr, uint32_t rkey)
{
	struct keel_domain *domain = mr->domain;
	uint32_t id;

	if (domain->regions.count == KEEL_REGION_IDS - 1)
		return -FI_ENOMEM;
	/* In turn, so that a closed region's key stays wrong for as long as possible. */
	do {
		id = ++domain->last_region_id % KEEL_REGION_IDS;
	} while (!id || keel_hash_find(&domain->regions, id));
	keel_hash_insert(&domain->regions, &mr->by_id, id);
	mr->fid.key = keel_key_make(id, rkey);
	return 0;
}

void keel_regions_remove(struct keel_mr *mr)
{
	keel_hash_remove(&mr->domain->regions, &mr->by_id);
}

struct keel_mr *keel_regions_find(struct keel_domain *domain, uint64_t key)
{
	struct keel_hash_node *node = keel_hash_find(&domain->regions, keel_key_id(key));
	struct keel_mr *mr = node ? keel_container_of(node, struct keel_mr, by_id) : NULL;

	return mr && mr->fid.key == key ? mr : NULL;
}
