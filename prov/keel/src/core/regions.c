/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/regions.h"

#include <stdlib.h>

#include "core/key.h"

/* A region's registration on a spare adapter. */
struct keel_rail_mr {
	struct keel_rail_mr *next;
	struct ibv_mr *verbs;
};

int keel_mr_verbs_access(const struct keel_nic *nic, uint64_t access)
{
	int rights = 0;

	if (access & FI_RECV)
		rights |= IBV_ACCESS_LOCAL_WRITE;
	if (access & FI_READ)
		rights |= keel_read_sink_access(nic);
	if (access & FI_REMOTE_READ)
		rights |= IBV_ACCESS_REMOTE_READ;
	if (access & FI_REMOTE_WRITE)
		rights |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
	/* The adapter's atomics always return the old value, so they are reads too. */
	if ((access & KEEL_REMOTE_RIGHTS) == KEEL_REMOTE_RIGHTS &&
	    !keel_nic_has_quirk(nic, KEEL_QUIRK_NO_ATOMICS))
		rights |= IBV_ACCESS_REMOTE_ATOMIC;
	return rights;
}

uint32_t keel_regions_add(struct keel_mr *mr)
{
	struct keel_regions *regions = &mr->domain->regions;
	struct fi_keel_domain_totals *totals = &mr->domain->totals;
	uint32_t id;

	if (mr->base)
		++*(mr->window ? &totals->windows_bound : &totals->windows_registered);
	if (regions->by_id.count == KEEL_REGION_IDS - 1)
		return 0;
	/* Ids are used in turn, to keep a closed region's key invalid for as long as possible. */
	do {
		id = ++regions->last_id % KEEL_REGION_IDS;
	} while (!id || keel_hash_find(&regions->by_id, id));
	keel_hash_insert(&regions->by_id, &mr->by_id, id);
	return id;
}

void keel_regions_remove(struct keel_mr *mr)
{
	keel_hash_remove(&mr->domain->regions.by_id, &mr->by_id);
	while (mr->rail_mrs) {
		struct keel_rail_mr *rail_mr = mr->rail_mrs;

		mr->rail_mrs = rail_mr->next;
		ibv_dereg_mr(rail_mr->verbs);
		free(rail_mr);
	}
}

int keel_regions_rkey_on(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey)
{
	int rights = keel_mr_verbs_access(nic, mr->access & KEEL_REMOTE_RIGHTS), ret;
	struct keel_rail_mr *rail_mr;

	for (rail_mr = mr->rail_mrs; rail_mr; rail_mr = rail_mr->next) {
		if (rail_mr->verbs->pd == nic->pd) {
			*rkey = rail_mr->verbs->rkey;
			return 0;
		}
	}
	rail_mr = malloc(sizeof(*rail_mr));
	ret = rail_mr ? keel_register(nic, mr->addr, mr->len, rights, &rail_mr->verbs) : -FI_ENOMEM;
	if (ret) {
		keel_explain_register(nic, mr->addr, mr->len, ret);
		free(rail_mr);
		return ret;
	}
	rail_mr->next = mr->rail_mrs;
	mr->rail_mrs = rail_mr;
	*rkey = rail_mr->verbs->rkey;
	return 0;
}

struct keel_mr *keel_regions_find(struct keel_domain *domain, uint64_t key)
{
	struct keel_hash_node *node = keel_hash_find(&domain->regions.by_id, keel_key_id(key));
	struct keel_mr *mr = node ? keel_container_of(node, struct keel_mr, by_id) : NULL;

	return mr && mr->fid.key == key ? mr : NULL;
}
