/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/mr.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/cntr_parts.h"
#include "core/ep.h"
#include "core/grant.h"
#include "core/mr_device.h"
#include "core/unsupported.h"
#include "util/clock.h"
#include "util/log.h"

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

void keel_mr_explain_refusal(const struct keel_mr *mr, struct keel_nic *nic, int error)
{
	if (mr->memory.is_device && error != -FI_ENODEV)
		keel_mr_explain_device(nic, &mr->memory, mr->addr, mr->len);
	else
		keel_explain_register(nic, mr->addr, mr->len, error);
}

static int find_or_add_rail_mr(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey)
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
	ret = rail_mr ? keel_register_any(nic, &mr->memory, mr->addr, mr->len, &rights,
					  &rail_mr->verbs)
		      : -FI_ENOMEM;
	if (ret) {
		keel_mr_explain_refusal(mr, nic, ret);
		free(rail_mr);
		return ret;
	}
	rail_mr->next = mr->rail_mrs;
	mr->rail_mrs = rail_mr;
	*rkey = rail_mr->verbs->rkey;
	return 0;
}

int keel_regions_rkey_on(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey)
{
	int ret;

	if (nic->pd == mr->domain->worker.nic.pd && (mr->window || mr->verbs)) {
		*rkey = keel_mr_own_rkey(mr);
		return 0;
	}
	pthread_mutex_lock(&mr->domain->rail_mrs_lock);
	ret = find_or_add_rail_mr(mr, nic, rkey);
	pthread_mutex_unlock(&mr->domain->rail_mrs_lock);
	return ret;
}

bool keel_regions_expose(struct keel_worker *worker, const struct iovec *iov, size_t count)
{
	struct keel_regions *regions = &worker->regions;

	if (worker->domain->keys.table.count && !regions->by_addr.count)
		keel_region_index_shared(&regions->by_desc, &regions->by_addr);
	for (size_t i = 0; i < count; i++) {
		const uintptr_t start = (uintptr_t)iov[i].iov_base;
		size_t cursor = SIZE_MAX;

		if (iov[i].iov_len &&
		    keel_ranges_next(&regions->by_addr,
				     (struct keel_range){ start, start + iov[i].iov_len }, &cursor))
			return true;
	}
	return false;
}

static struct keel_mr *mr_of(struct fid *fid)
{
	return keel_container_of(fid, struct keel_mr, fid.fid);
}

static int deregister(struct keel_mr *mr)
{
	int ret = 0;

	if (mr->window)
		ret = abs(ibv_dealloc_mw(mr->window));
	else if (mr->verbs)
		ret = abs(ibv_dereg_mr(mr->verbs));
	/* EIO is from a device that has been removed, and has taken the region with it. */
	if (!ret || ret == EIO)
		return 0;
	keel_warn(MR, "%s: a region cannot be deregistered: %s", mr->domain->worker.nic.caps.name,
		  fi_strerror(ret));
	return -ret;
}

static bool has_posted_users(const struct keel_region *region)
{
	const struct keel_reg *reg;

	keel_list_for_each(reg, &region->users, in_region) {
		if (reg->mr == region->mr && !reg->is_segment)
			return true;
	}
	return false;
}

/* Posted work needs only the adapter, and is waited for. A segment may be open for any time. */
static void end_transfers_use(struct keel_worker *worker, struct keel_region *region)
{
	uint64_t start = keel_now();
	struct keel_reg *reg, *next;

	while (has_posted_users(region))
		keel_worker_pause(worker, keel_now() - start);
	keel_list_for_each_safe(reg, next, &region->users, in_region) {
		if (reg->mr == region->mr)
			keel_reg_put(reg);
	}
}

/* The default worker's transfers inherit the registration, unless peers can reach it. */
static void abandon_region(struct keel_mr *mr, struct keel_worker *worker,
			   struct keel_region *region)
{
	bool is_in_use = !keel_list_empty(&region->users);

	if (is_in_use && !worker->index &&
	    !(mr->verbs_access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE))) {
		mr->verbs = NULL;
	} else {
		end_transfers_use(worker, region);
		region->mr = NULL;
	}
	keel_region_abandon(region);
}

/* Under all the locks. Leaves each worker's region, if it has one, at that worker's index. */
static void unlist(struct keel_mr *mr, struct keel_region *regions[KEEL_MAX_CONTEXTS])
{
	if (mr->has_key)
		keel_keys_remove(&mr->domain->keys, &mr->key_entry);
	keel_workers_for_each(worker, mr->domain) {
		struct keel_region *region = keel_region_find(&worker->regions.by_desc,
							      mr->fid.mem_desc, mr->addr, mr->len);

		if (region)
			keel_region_unlist(&worker->regions.by_desc, region);
		if (mr->has_key)
			keel_ranges_destroy(&worker->regions.by_addr);
		regions[worker->index] = region;
	}
	mr->has_key = false;
}

/* Under the worker's lock. A key that the adapter checks by itself needs no wait for peers. */
static void withdraw_from(struct keel_mr *mr, struct keel_worker *worker,
			  struct keel_region *region)
{
	keel_grants_revoke(worker, mr, keel_keys_need_translation(&mr->domain->keys));
	if (region)
		abandon_region(mr, worker, region);
}

/* The default worker comes last, since the others may use the registration that it inherits. */
static void withdraw(struct keel_mr *mr)
{
	struct keel_region *regions[KEEL_MAX_CONTEXTS] = { NULL };
	struct keel_worker *first = &mr->domain->worker;

	keel_domain_lock_all(mr->domain);
	unlist(mr, regions);
	if (first->next) {
		keel_domain_unlock_all(mr->domain);
		for (struct keel_worker *worker = first->next; worker; worker = worker->next) {
			keel_worker_lock_slow(worker);
			withdraw_from(mr, worker, regions[worker->index]);
			keel_worker_unlock_slow(worker);
		}
		keel_worker_lock_slow(first);
	}
	withdraw_from(mr, first, regions[0]);
	keel_worker_unlock_slow(first);
}

static int close_mr(struct fid *fid)
{
	struct keel_mr *mr = mr_of(fid);
	int ret;

	if (atomic_load(&mr->windows))
		return -FI_EBUSY;
	withdraw(mr);
	ret = deregister(mr);
	if (ret)
		return ret;

	while (mr->rail_mrs) {
		struct keel_rail_mr *rail_mr = mr->rail_mrs;

		mr->rail_mrs = rail_mr->next;
		ibv_dereg_mr(rail_mr->verbs);
		free(rail_mr);
	}
	if (mr->memory.fd >= 0)
		close(mr->memory.fd);
	if (mr->read_cntr)
		atomic_fetch_sub(&mr->read_cntr->sink.users, 1);
	if (mr->write_cntr)
		atomic_fetch_sub(&mr->write_cntr->sink.users, 1);
	if (mr->base)
		atomic_fetch_sub(&mr->base->windows, 1);
	atomic_fetch_sub(&mr->domain->users, 1);
	free(mr);
	return 0;
}

static int bind_cntr(struct keel_mr *mr, struct keel_cntr *cntr, uint64_t flags)
{
	if (!flags || (flags & ~KEEL_REMOTE_RIGHTS))
		return -FI_EBADFLAGS;
	if (((flags & FI_REMOTE_READ) && mr->read_cntr) ||
	    ((flags & FI_REMOTE_WRITE) && mr->write_cntr))
		return -FI_EINVAL;
	if (flags & FI_REMOTE_READ)
		mr->read_cntr = cntr;
	if (flags & FI_REMOTE_WRITE)
		mr->write_cntr = cntr;
	atomic_fetch_add(&cntr->sink.users, __builtin_popcountll(flags));
	return 0;
}

int keel_mr_check_ep(const struct keel_domain *domain, const struct fid *ep)
{
	if (!keel_fid_is_endpoint(ep))
		return -FI_EINVAL;
	/* Another provider's endpoint is in another domain too. */
	if (keel_ep_is_of(ep, domain))
		return 0;
	keel_warn(MR,
		  "the endpoint is in another domain than the region or window; open both in one");
	return -FI_EDOMAIN;
}

static int bind_mr(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct keel_cntr *cntr = other ? keel_cntr_of(other) : NULL;
	struct keel_mr *mr = mr_of(fid);
	int ret;

	/* Binding an endpoint changes nothing: all of the domain's endpoints reach the region. */
	if (other && keel_fid_is_endpoint(other))
		return flags ? -FI_EBADFLAGS : keel_mr_check_ep(mr->domain, other);
	if (!cntr)
		return -FI_EINVAL;
	if (cntr->worker->domain != mr->domain)
		return -FI_EDOMAIN;
	ret = keel_cntr_get_part(cntr, &mr->domain->worker, &cntr);
	if (ret)
		return ret;
	keel_worker_lock_slow(&mr->domain->worker);
	ret = bind_cntr(mr, cntr, flags);
	keel_worker_unlock_slow(&mr->domain->worker);
	return ret;
}

int keel_refuse_unregistered(void)
{
	keel_warn(EP_DATA, "a buffer has no descriptor from the endpoint's domain; this endpoint "
			   "type needs FI_MR_LOCAL");
	return -FI_EINVAL;
}

static int control_mr(struct fid *fid, int command, void *arg)
{
	const struct fi_mr_raw_attr *raw = arg;
	const struct keel_mr *mr = mr_of(fid);
	int ret;

	/* A region is enabled from the start. */
	if (command != FI_GET_RAW_MR)
		return command == FI_ENABLE ? 0 : -FI_ENOSYS;
	if (!raw || !raw->base_addr)
		return -FI_EINVAL;
	ret = keel_return_option(&(uint64_t){ htole64(mr->fid.key) },
				 keel_keys_size(&mr->domain->keys), raw->raw_key, raw->key_size);
	if (!ret)
		*raw->base_addr = mr->base_addr;
	return ret;
}

int keel_mr_domain_control(const struct keel_domain *domain, int command, void *arg)
{
	const struct fi_mr_map_raw *map = arg;
	uint64_t key = 0;

	if (command != FI_MAP_RAW_MR)
		return command == FI_UNMAP_KEY ? 0 : -FI_ENOSYS;
	if (!map || !map->key || !map->raw_key ||
	    (map->key_size != sizeof(key) && map->key_size != keel_keys_size(&domain->keys)))
		return -FI_EINVAL;
	memcpy(&key, map->raw_key, map->key_size);
	*map->key = le64toh(key);
	return 0;
}

struct fi_ops keel_mr_fid_ops = KEEL_FID_OPS(close_mr, bind_mr, control_mr);
