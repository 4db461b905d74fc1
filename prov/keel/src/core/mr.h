/* SPDX-License-Identifier: BSD-2-Clause */
/* The application's memory regions and windows. Each has just the rights that were asked for. */
#ifndef KEEL_CORE_MR_H
#define KEEL_CORE_MR_H

#include "core/domain.h"
#include <rdma/fi_tagged.h>

#define KEEL_REMOTE_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct keel_cntr;
struct keel_rail_mr;

struct keel_mr {
	struct fid_mr fid; /* its descriptor is the keel_mr itself, plus 1 for a device's */
	uint32_t lkey;
	struct keel_domain *domain;
	void *addr;
	size_t len;
	uint64_t base_addr; /* of the first byte, as peers give it: `addr`, or 0 */
	uint64_t access;
	struct keel_device_memory memory; /* it has a descriptor of its own for a dmabuf */
	/* One of these two is set, unless the region is empty or its adapter had failed. */
	struct ibv_mr *verbs;
	struct ibv_mw *window;
	int verbs_access;     /* of `verbs` */
	struct keel_mr *base; /* of a window, bound or registered; else NULL */
	atomic_int windows;   /* open windows that have this as their base */
	bool has_key;	      /* it is in the domain's table */
	struct keel_key_entry key_entry;
	struct keel_rail_mr *rail_mrs; /* under the domain's `rail_mrs_lock` */
	/* They are the default worker's, and under its lock. */
	struct keel_cntr *read_cntr, *write_cntr; /* count peers' accesses */
};

/* These five are for core/mr_open.c. */
extern struct fi_ops keel_mr_fid_ops;
int keel_mr_verbs_access(const struct keel_nic *nic, uint64_t access);
void keel_mr_explain_refusal(const struct keel_mr *mr, struct keel_nic *nic, int error);
/* Whether a region of this domain can be reached through the endpoint: 0, or -FI_EDOMAIN. */
int keel_mr_check_ep(const struct keel_domain *domain, const struct fid *ep);

/* 0 if the domain's own adapter does not have it. */
static inline uint32_t keel_mr_own_rkey(const struct keel_mr *mr)
{
	if (mr->window)
		return mr->window->rkey;
	return mr->verbs ? mr->verbs->rkey : 0;
}

/* The domain's fi_control() commands that concern keys. */
int keel_mr_domain_control(const struct keel_domain *domain, int command, void *arg);

/* These three need a worker's lock. NULL if no open region has this key. */
static inline struct keel_mr *keel_regions_find(const struct keel_domain *domain, uint64_t key)
{
	struct keel_key_entry *entry = keel_keys_find(&domain->keys, key);

	return entry ? keel_container_of(entry, struct keel_mr, key_entry) : NULL;
}

/* Whether peers can reach any of these buffers. */
bool keel_regions_expose(struct keel_worker *worker, const struct iovec *iov, size_t count);

/* The region's rkey on an adapter. On a spare one it registers, once, and fails as keel_register().
 */
int keel_regions_rkey_on(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey);

/* Whether `len` bytes at `addr` lie within `size` bytes at `start`. */
static inline bool keel_bounds_hold(uint64_t start, uint64_t size, uint64_t addr, uint64_t len)
{
	return addr >= start && len <= size && addr - start <= size - len;
}

/* Whether all of a range that a peer gives lies in the region, and it has all of these rights. */
static inline bool keel_mr_allows(const struct keel_mr *mr, uint64_t addr, uint64_t len,
				  uint64_t rights)
{
	return !(rights & ~mr->access) && keel_bounds_hold(mr->base_addr, mr->len, addr, len);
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

/* The verbs provider takes such a receive as an empty one, and programs post it for no payload. */
static inline const struct fi_msg_tagged *keel_empty_if_no_memory(const struct fi_msg_tagged *msg,
								  struct fi_msg_tagged *empty)
{
	if (msg->iov_count != 1 || !msg->msg_iov || msg->msg_iov->iov_base ||
	    (msg->desc && *msg->desc))
		return msg;
	*empty = (struct fi_msg_tagged){ .context = msg->context };
	return empty;
}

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
