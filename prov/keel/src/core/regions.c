/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/regions.h"

#include <stdlib.h>

#include "core/key.h"

/* A region's registration on a spare adapter. */
struct keel_rail_mr {
	struct keel_rail_mr *next;
	struct ibv_mr *verbs;
};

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
	while (mr->rail_mrs) {
		struct keel_rail_mr *rail_mr = mr->rail_mrs;

		mr->rail_mrs = rail_mr->next;
		ibv_dereg_mr(rail_mr->verbs);
		free(rail_mr);
	}
}

static int add_rail_mr(struct keel_mr *mr, struct keel_nic *nic)
{
	int rights = keel_mr_verbs_access(nic, mr->access & KEEL_REMOTE_RIGHTS);
	struct keel_rail_mr *rail_mr = malloc(sizeof(*rail_mr));
	int ret = rail_mr ? keel_register(nic, mr->addr, mr->len, rights, &rail_mr->verbs)
			  : -FI_ENOMEM;

	if (ret) {
		keel_explain_register(nic, mr->addr, mr->len, ret);
		free(rail_mr);
		return ret;
	}
	rail_mr->next = mr->rail_mrs;
	mr->rail_mrs = rail_mr;
	return 0;
}

int keel_regions_rkey_on(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey)
{
	const struct keel_rail_mr *rail_mr = mr->rail_mrs;
	int ret;

	while (rail_mr && rail_mr->verbs->pd != nic->pd)
		rail_mr = rail_mr->next;
	ret = rail_mr ? 0 : add_rail_mr(mr, nic);
	if (!ret)
		*rkey = (rail_mr ? rail_mr : mr->rail_mrs)->verbs->rkey;
	return ret;
}

struct keel_mr *keel_regions_find(struct keel_domain *domain, uint64_t key)
{
	struct keel_hash_node *node = keel_hash_find(&domain->regions, keel_key_id(key));
	struct keel_mr *mr = node ? keel_container_of(node, struct keel_mr, by_id) : NULL;

	return mr && mr->fid.key == key ? mr : NULL;
}
