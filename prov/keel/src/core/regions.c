/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/regions.h"

#include <stdlib.h>

#include "core/key.h"

/* A region's registration on a spare adapter. */
struct keel_mirror {
	struct keel_mirror *next;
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
	while (mr->mirrors) {
		struct keel_mirror *mirror = mr->mirrors;

		mr->mirrors = mirror->next;
		ibv_dereg_mr(mirror->verbs);
		free(mirror);
	}
}

static int add_mirror(struct keel_mr *mr, struct keel_nic *nic)
{
	int rights = keel_mr_verbs_access(nic, mr->access & KEEL_REMOTE_RIGHTS);
	struct keel_mirror *mirror = malloc(sizeof(*mirror));
	int ret =
		mirror ? keel_register(nic, mr->addr, mr->len, rights, &mirror->verbs) : -FI_ENOMEM;

	if (ret) {
		keel_explain_register(nic, mr->addr, mr->len, ret);
		free(mirror);
		return ret;
	}
	mirror->next = mr->mirrors;
	mr->mirrors = mirror;
	return 0;
}

int keel_regions_rkey_on(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey)
{
	const struct keel_mirror *mirror = mr->mirrors;
	int ret;

	while (mirror && mirror->verbs->pd != nic->pd)
		mirror = mirror->next;
	ret = mirror ? 0 : add_mirror(mr, nic);
	if (!ret)
		*rkey = (mirror ? mirror : mr->mirrors)->verbs->rkey;
	return ret;
}

struct keel_mr *keel_regions_find(struct keel_domain *domain, uint64_t key)
{
	struct keel_hash_node *node = keel_hash_find(&domain->regions, keel_key_id(key));
	struct keel_mr *mr = node ? keel_container_of(node, struct keel_mr, by_id) : NULL;

	return mr && mr->fid.key == key ? mr : NULL;
}
