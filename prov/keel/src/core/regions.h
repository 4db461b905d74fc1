/* SPDX-License-Identifier: BSD-2-Clause */
/* A domain's regions that peers may reach, by key. Callers hold the domain's lock. */
#ifndef KEEL_CORE_REGIONS_H
#define KEEL_CORE_REGIONS_H

#include "core/mr.h"

/* The verbs access flags for libfabric's. Needs no lock. */
int keel_mr_verbs_access(const struct keel_nic *nic, uint64_t access);

/* Returns the id for the region's key, or 0 if the table is full. */
uint32_t keel_regions_add(struct keel_mr *mr);
void keel_regions_remove(struct keel_mr *mr);

/* NULL if no open region has this key. */
struct keel_mr *keel_regions_find(struct keel_domain *domain, uint64_t key);

/* The region's rkey on a spare adapter. Registers on first use, and fails as keel_register(). */
int keel_regions_rkey_on(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey);

/* Whether all of a range lies in the region, and it has all of these rights. */
static inline bool keel_mr_allows(const struct keel_mr *mr, uint64_t addr, uint64_t len,
				  uint64_t rights)
{
	return !(rights & ~mr->access) && addr >= (uintptr_t)mr->addr && len <= mr->len &&
	       addr - (uintptr_t)mr->addr <= mr->len - len;
}

#endif
