/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/mr.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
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

#define KNOWN_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
/* Callers pass their capabilities as the access, so those are let through. */
#define IGNORED_ACCESS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_COLLECTIVE)
/* libfabric's private flag, which ofi_rxm gives for its buffers. No region is cached anyway. */
#define NOT_CACHED (1ULL << 60)

/* struct fi_mr_attr as libfabric 2 has it, whichever headers keel is built with. */
struct mr_attr_2 {
	char common[offsetof(struct fi_mr_attr, device) + sizeof(uint64_t)];
	void *hmem_data;
	size_t page_size;
	struct fid_mr *base_mr;
};

/* A region's registration on a spare adapter. */
struct keel_rail_mr {
	struct keel_rail_mr *next;
	struct ibv_mr *verbs;
};

/* The verbs access flags for libfabric's. */
static int verbs_access(const struct keel_nic *nic, uint64_t access)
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

static void explain_refusal(const struct keel_mr *mr, struct keel_nic *nic, int error)
{
	if (mr->memory.is_device && error != -FI_ENODEV)
		keel_mr_explain_device(nic, &mr->memory, mr->addr, mr->len);
	else
		keel_explain_register(nic, mr->addr, mr->len, error);
}

static int find_or_add_rail_mr(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey)
{
	int rights = verbs_access(nic, mr->access & KEEL_REMOTE_RIGHTS), ret;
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
		explain_refusal(mr, nic, ret);
		free(rail_mr);
		return ret;
	}
	rail_mr->next = mr->rail_mrs;
	mr->rail_mrs = rail_mr;
	*rkey = rail_mr->verbs->rkey;
	return 0;
}

/* 0 if the domain's own adapter does not have it. */
static uint32_t own_rkey(const struct keel_mr *mr)
{
	if (mr->window)
		return mr->window->rkey;
	return mr->verbs ? mr->verbs->rkey : 0;
}

int keel_regions_rkey_on(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey)
{
	int ret;

	if (nic->pd == mr->domain->worker.nic.pd && (mr->window || mr->verbs)) {
		*rkey = own_rkey(mr);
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

/* Whether a region of this domain can be reached through the endpoint: 0, or -FI_EDOMAIN. */
static int check_ep(const struct keel_domain *domain, const struct fid *ep)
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
		return flags ? -FI_EBADFLAGS : check_ep(mr->domain, other);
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

static struct fi_ops fid_ops = KEEL_FID_OPS(close_mr, bind_mr, control_mr);

static bool runs_on_spares(struct keel_domain *domain)
{
	bool on_spares;

	keel_worker_lock_slow(&domain->worker);
	on_spares = domain->worker.nic.failed && keel_rails_have_spare(&domain->worker.rails);
	keel_worker_unlock_slow(&domain->worker);
	return on_spares;
}

/* What the registration has beyond the rights that were asked for. None lets a peer in. */
static int extra_access(struct keel_mr *mr)
{
	const struct keel_nic *nic = &mr->domain->worker.nic;
	int access = mr->access & FI_SEND ? keel_send_source_access(nic) : 0;

	if (!(mr->access & KEEL_REMOTE_RIGHTS))
		return access | keel_relaxed_access(nic);
	return keel_mw_bind_is_supported(&mr->domain->mw_bind) ? IBV_ACCESS_MW_BIND : access;
}

static int register_mr(struct keel_mr *mr)
{
	struct keel_nic *nic = &mr->domain->worker.nic;
	int ret;

	if (!mr->len)
		return 0;
	mr->verbs_access = verbs_access(nic, mr->access) | extra_access(mr);
	ret = keel_register_any(nic, &mr->memory, mr->addr, mr->len, &mr->verbs_access, &mr->verbs);
	if (!ret)
		mr->lkey = mr->verbs->lkey;
	else if (runs_on_spares(mr->domain))
		ret = 0;
	else
		explain_refusal(mr, nic, ret);
	return ret;
}

/* Under all the locks. Lets each worker's transfers find it. */
static int list_descriptor(struct keel_mr *mr)
{
	const struct keel_region model = {
		.addr = mr->addr,
		.len = mr->len,
		.is_writable = mr->access & (FI_RECV | FI_READ | FI_REMOTE_WRITE),
		.is_sent = mr->access & FI_SEND,
		.is_shared = mr->access & KEEL_REMOTE_RIGHTS,
		.memory = mr->memory,
		.mr = mr->verbs,
		.access = mr->verbs_access,
	};

	if (!mr->len || mr->window)
		return 0;
	keel_workers_for_each(worker, mr->domain) {
		if (!keel_region_open(&worker->regions.by_desc, mr->fid.mem_desc, &model))
			return -FI_ENOMEM;
		if (model.is_shared)
			keel_ranges_destroy(&worker->regions.by_addr);
	}
	return 0;
}

/* Under all the locks. A region that no peer can reach is in no table, and may have any key. */
static int give_key(struct keel_mr *mr, const uint64_t *requested)
{
	struct keel_keys *keys = &mr->domain->keys;
	bool is_chosen = keys->are_chosen && requested;
	int ret;

	if (!(mr->access & KEEL_REMOTE_RIGHTS) && !mr->base) {
		mr->fid.key = keys->are_short ? own_rkey(mr) : keel_key_make(0, own_rkey(mr));
		if (is_chosen)
			mr->fid.key = *requested;
		return 0;
	}
	ret = is_chosen ? keel_keys_add_chosen(keys, &mr->key_entry, *requested)
			: keel_keys_add(keys, &mr->key_entry, own_rkey(mr), mr->memory.is_device);
	if (is_chosen && ret)
		keel_warn(MR,
			  "the key %#" PRIx64 " is in use; close its region, or request another",
			  *requested);
	mr->has_key = !ret;
	keys->last_serial = keys->last_serial % UINT32_MAX + 1;
	mr->key_entry.serial = keys->last_serial;
	mr->fid.key = mr->key_entry.key;
	return ret;
}

static int publish_mr(struct keel_mr *mr, const uint64_t *requested_key)
{
	struct fi_keel_domain_totals *totals = &mr->domain->worker.totals;
	int ret;

	keel_domain_lock_all(mr->domain);
	ret = list_descriptor(mr);
	if (!ret)
		ret = give_key(mr, requested_key);
	if (!ret && mr->base)
		++*(mr->window ? &totals->windows_bound : &totals->windows_registered);
	keel_domain_unlock_all(mr->domain);
	return ret;
}

/* A window is bound to the underlying registration, and uses its lkey: it has no local rights. */
static int bind_or_register(struct keel_mr *mr)
{
	const int remote =
		IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	struct keel_domain *domain = mr->domain;
	const struct keel_mr *region = mr->base;
	int rights = verbs_access(&domain->worker.nic, mr->access), ret = -FI_EOPNOTSUPP;

	while (region->window)
		region = region->base;
	/* A transfer has to know a device's descriptor, and a bound window's is not listed. */
	if (mr->len && !mr->memory.is_device && region->verbs &&
	    (region->verbs_access & IBV_ACCESS_MW_BIND) && (mr->access & KEEL_REMOTE_RIGHTS) &&
	    keel_mw_bind_is_supported(&domain->mw_bind) &&
	    !(rights & ~verbs_access(&domain->worker.nic, region->access)))
		ret = keel_mw_bind_window(
			&domain->mw_bind, region->verbs, mr->addr, mr->len,
			verbs_access(&domain->worker.nic, mr->access & KEEL_REMOTE_RIGHTS) & remote,
			&mr->window);
	mr->lkey = region->lkey;
	return ret == -FI_EOPNOTSUPP ? register_mr(mr) : ret;
}

/* The application may close its descriptor, and a spare adapter may need one later. */
static int take_memory(struct keel_mr *mr, const struct keel_device_memory *memory)
{
	mr->memory = *memory;
	mr->fid.mem_desc = (char *)mr + memory->is_device;
	/* MPICH names only the remote rights, also for what it sends and receives. */
	if (memory->is_device && (mr->access & KEEL_REMOTE_RIGHTS))
		mr->access |=
			FI_SEND | FI_WRITE | (mr->access & FI_REMOTE_WRITE ? FI_RECV | FI_READ : 0);
	if (memory->fd < 0)
		return 0;
	mr->memory.fd = fcntl(memory->fd, F_DUPFD_CLOEXEC, 0);
	return mr->memory.fd < 0 ? keel_errno() : 0;
}

/* `base` is NULL for a region. `attr->base` and `attr->ep` are not looked at. */
static int open_mr(struct keel_domain *domain, struct keel_mr *base,
		   const struct keel_device_memory *memory, const struct fi_keel_window_attr *attr,
		   const uint64_t *requested_key, struct fid_mr **fid)
{
	struct keel_mr *mr;
	int ret;

	if (!fid || (attr->access & ~(KNOWN_ACCESS | IGNORED_ACCESS)) ||
	    attr->len > UINTPTR_MAX - (uintptr_t)attr->buf)
		return -FI_EINVAL;
	/* A counter can be bound to any region, at any time. */
	if (attr->flags &
	    ~(FI_RMA_EVENT | NOT_CACHED | (domain->has_hmem ? KEEL_HMEM_MR_FLAGS : 0)))
		return -FI_EBADFLAGS;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->fid = (struct fid_mr){ { FI_CLASS_MR, attr->context, &fid_ops }, NULL, 0 };
	mr->domain = domain;
	mr->addr = (void *)attr->buf;
	mr->len = attr->len;
	mr->base_addr = domain->keys.use_offsets ? 0 : (uintptr_t)attr->buf;
	mr->access = attr->access & KNOWN_ACCESS;
	mr->base = base;
	atomic_fetch_add(&domain->users, 1);
	if (base)
		atomic_fetch_add(&base->windows, 1);
	ret = take_memory(mr, memory);
	if (!ret)
		ret = base ? bind_or_register(mr) : register_mr(mr);
	if (!ret)
		ret = publish_mr(mr, requested_key);
	if (ret)
		close_mr(&mr->fid.fid);
	else
		*fid = &mr->fid;
	return ret;
}

static int check_base(const struct keel_domain *domain, const struct keel_mr *base,
		      const struct fi_keel_window_attr *attr)
{
	if (!base || base->domain != domain) {
		keel_warn(
			MR,
			"a window's base region is in another domain; open the window in that one");
		return -FI_EDOMAIN;
	}
	if (!keel_bounds_hold((uintptr_t)base->addr, base->len, (uintptr_t)attr->buf, attr->len)) {
		keel_warn(MR,
			  "a window of %zu bytes at %p is not inside its base of %zu bytes at %p",
			  attr->len, attr->buf, base->len, base->addr);
		return -FI_EINVAL;
	}
	if (attr->access & KEEL_REMOTE_RIGHTS & ~base->access) {
		keel_warn(MR, "a window cannot have a remote right that its base lacks");
		return -FI_EACCES;
	}
	return 0;
}

static int open_window(struct keel_domain *domain, const struct fi_keel_window_attr *attr,
		       const uint64_t *requested_key, struct fid_mr **window)
{
	struct keel_mr *base;
	int ret;

	if (!attr || !window || !attr->base || attr->base->fid.fclass != FI_CLASS_MR)
		return -FI_EINVAL;
	base = attr->base->fid.ops == &fid_ops ? mr_of(&attr->base->fid) : NULL;
	ret = check_base(domain, base, attr);
	if (!ret && attr->ep)
		ret = check_ep(domain, &attr->ep->fid);
	return ret ? ret : open_mr(domain, base, &base->memory, attr, requested_key, window);
}

int keel_window_open(struct fid_domain *fid, const struct fi_keel_window_attr *attr,
		     struct fid_mr **window)
{
	return open_window(keel_domain_of(fid), attr, NULL, window);
}

/* The struct of a caller before libfabric 2 ends before `base_mr`. */
static struct fid_mr *base_of(const struct keel_domain *domain, const struct fi_mr_attr *attr)
{
	struct mr_attr_2 whole;

	if (!keel_domain_has_api(domain, FI_VERSION(2, 0)))
		return NULL;
	memcpy(&whole, attr, sizeof(whole));
	return whole.base_mr;
}

static int register_any(struct keel_domain *domain, const struct fi_mr_attr *attr,
			struct fid_mr *base, uint64_t flags, struct fid_mr **mr)
{
	struct keel_device_memory memory;
	struct fi_keel_window_attr range;
	struct iovec bytes;
	int ret;

	if (attr->offset || !attr->mr_iov || attr->iov_count != 1)
		return -FI_EINVAL;
	ret = keel_mr_read_memory(domain, attr, flags, &bytes, &memory);
	if (ret)
		return ret;
	range = (struct fi_keel_window_attr){ .base = base,
					      .buf = bytes.iov_base,
					      .len = bytes.iov_len,
					      .access = attr->access,
					      .context = attr->context,
					      .flags = flags };
	return base ? open_window(domain, &range, &attr->requested_key, mr)
		    : open_mr(domain, NULL, &memory, &range, &attr->requested_key, mr);
}

static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			 struct fid_mr **mr)
{
	struct keel_domain *domain = keel_container_of(fid, struct keel_domain, fid.fid);

	if (!attr || (keel_domain_has_api(domain, FI_VERSION(1, 5)) && attr->auth_key_size))
		return -FI_EINVAL;
	return register_any(domain, attr, base_of(domain, attr), flags, mr);
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **mr, void *context)
{
	const struct fi_mr_attr attr = { .mr_iov = iov,
					 .iov_count = count,
					 .access = access,
					 .offset = offset,
					 .requested_key = requested_key,
					 .context = context };

	return flags & KEEL_MR_DMABUF
		       ? -FI_EBADFLAGS
		       : register_any(keel_container_of(fid, struct keel_domain, fid.fid), &attr,
				      NULL, flags, mr);
}

static int register_buffer(struct fid *fid, const void *buf, size_t len, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **mr, void *context)
{
	return register_vector(fid, &(struct iovec){ (void *)buf, len }, 1, access, offset,
			       requested_key, flags, mr, context);
}

struct fi_ops_mr keel_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = register_buffer,
	.regv = register_vector,
	.regattr = register_attr,
};
