/* SPDX-License-Identifier: BSD-2-Clause */
/* The application's memory regions and windows. Each has just the rights that were asked for. */
#ifndef KEEL_CORE_MR_H
#define KEEL_CORE_MR_H

#include "core/domain.h"

#define KEEL_REMOTE_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct keel_cntr;
struct keel_rail_mr;

struct keel_mr {
	struct fid_mr fid; /* its descriptor is the keel_mr itself */
	uint32_t lkey;
	struct keel_domain *domain;
	void *addr;
	size_t len;
	uint64_t access;
	/* One of these two is set, unless the region is empty or its adapter had failed. */
	struct ibv_mr *verbs;
	struct ibv_mw *window;
	int verbs_access;     /* of `verbs` */
	struct keel_mr *base; /* of a window, bound or registered; else NULL */
	atomic_int windows;   /* open windows that have this as their base */
	/* Under the domain's lock. */
	struct keel_region *region; /* for transfers; NULL if it is empty or a bound window */
	struct keel_hash_node by_id;
	struct keel_rail_mr *rail_mrs;
	struct keel_cntr *read_cntr, *write_cntr; /* count peers' accesses */
};

extern struct fi_ops_mr keel_mr_ops;

/*
 * Opens a memory window: the adapter's own where that really works, else a registration with the
 * same meaning. Drivers check little of what a window needs, so this checks all of it first.
 */
int keel_window_open(struct fid_domain *fid, const struct fi_keel_window_attr *attr,
		     struct fid_mr **window);
/* The domain's fi_control() commands that concern keys. */
int keel_mr_domain_control(int command, void *arg);

/* These three need the domain's lock. NULL if no open region has this key. */
struct keel_mr *keel_regions_find(struct keel_domain *domain, uint64_t key);

/* Whether peers can reach any of these buffers. */
bool keel_regions_expose(struct keel_domain *domain, const struct iovec *iov, size_t count);

/* The region's rkey on a spare adapter. Registers on first use, and fails as keel_register(). */
int keel_regions_rkey_on(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey);

/* Whether all of a range lies in the region, and it has all of these rights. */
static inline bool keel_mr_allows(const struct keel_mr *mr, uint64_t addr, uint64_t len,
				  uint64_t rights)
{
	return !(rights & ~mr->access) && addr >= (uintptr_t)mr->addr && len <= mr->len &&
	       addr - (uintptr_t)mr->addr <= mr->len - len;
}

static inline uint32_t keel_desc_lkey(const void *desc)
{
	return ((const struct keel_mr *)desc)->lkey;
}

/* Another domain's descriptor would break the connection, so it counts as missing. */
static inline bool keel_desc_is_of(const void *desc, const struct keel_domain *domain)
{
	return desc && ((const struct keel_mr *)desc)->domain == domain;
}

/* Whether every segment that holds a byte has a descriptor. */
static inline bool keel_has_descriptors(const struct keel_domain *domain, const struct iovec *iov,
					void *const *desc, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len && (!desc || !keel_desc_is_of(desc[i], domain)))
			return false;
	}
	return true;
}

/* Logs that a descriptor is missing, and returns the error. */
int keel_refuse_unregistered(void);

/*
 * Describes the first `room` bytes of registered buffers to the adapter, and returns the number of
 * segments. Empty ones are left out, because a length of 0 means 2 GiB to some adapters.
 */
static inline int keel_point_at(struct ibv_sge *sge, const struct iovec *iov, void *const *desc,
				size_t count, size_t room)
{
	int used = 0;

	for (size_t i = 0; i < count; i++) {
		size_t len = keel_min(iov[i].iov_len, room);

		if (len)
			sge[used++] = (struct ibv_sge){ (uintptr_t)iov[i].iov_base, len,
							desc ? keel_desc_lkey(desc[i]) : 0 };
		room -= len;
	}
	return used;
}

#endif
