/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The application's regions, as transfers find them by descriptor. Without FI_MR_LOCAL a descriptor
 * may be any value, so it is only ever a key in a table. Callers hold the worker's lock.
 */
#ifndef KEEL_MEM_REGION_H
#define KEEL_MEM_REGION_H

#include "mem/ranges.h"
#include "mem/register.h"
#include "util/hash.h"

struct keel_region_spare;

/* What regions have registered on one spare adapter. It outlives them. */
struct keel_spare_account {
	size_t bytes, limit;
	uint64_t registrations;
};

struct keel_region {
	struct keel_hash_node by_desc;
	void *addr;
	size_t len;
	bool is_writable, is_sent; /* what it needs on a spare adapter: local write, and windows */
	bool is_shared;		   /* peers can reach it, so its ordering is strict */
	struct keel_device_memory memory; /* its `fd` is valid while the region is listed */
	struct ibv_mr *mr;		  /* on the domain's own adapter; NULL if that had failed */
	int access;			  /* of `mr` */
	struct keel_region_spare *spares;
	struct keel_list users; /* each struct keel_reg that relies on it */
	bool abandoned;
};

/* `model` has the fields from `addr` to `access`. NULL without memory. */
struct keel_region *keel_region_open(struct keel_hash *table, const void *desc,
				     const struct keel_region *model);
/* Fills an empty table with regions like those of another. It stays empty after -FI_ENOMEM. */
int keel_region_copy_all(struct keel_hash *table, const struct keel_hash *from);

/* No later transfer finds it. */
void keel_region_unlist(struct keel_hash *table, struct keel_region *region);
/* For one that is unlisted. It is freed with its last user, and deregisters `mr` unless NULL. */
void keel_region_abandon(struct keel_region *region);
void keel_region_remove_user(struct keel_region *region, struct keel_list *user);

/* Fills an empty index with the regions that peers can reach. Without memory, it lacks some. */
void keel_region_index_shared(const struct keel_hash *table, struct keel_ranges *index);

/* NULL unless `desc` names an open region that holds the whole range. */
struct keel_region *keel_region_find(const struct keel_hash *table, const void *desc,
				     const void *addr, size_t len);
/*
 * Its registration on an adapter, or NULL if that lacks any of `access`. On a spare adapter it is
 * registered at the first call, if that adapter's account has room or the memory is a device's.
 */
struct ibv_mr *keel_region_mr_on(struct keel_region *region, struct keel_nic *nic, int access,
				 struct keel_spare_account *account);

/* The descriptor of a device's region is odd, so that a call needs no search to tell. */
static inline bool keel_desc_is_odd(const void *desc)
{
	return (uintptr_t)desc & 1;
}

/*
 * One of a call's descriptors. A program that has registered nothing may have left the pointer to
 * them unset.
 */
static inline void *keel_desc_at(const struct keel_hash *table, void *const *desc, size_t i)
{
	return table->count && desc ? desc[i] : NULL;
}

static inline void keel_desc_copy(const struct keel_hash *table, void **to, void *const *desc,
				  size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] = keel_desc_at(table, desc, i);
}

#endif
