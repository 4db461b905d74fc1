/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/mr.h"

#include <stdlib.h>
#include <string.h>

#include "core/cntr.h"
#include "core/ep.h"
#include "core/key.h"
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

/* Under the domain's lock. Returns the id for the region's key, or 0 if the table is full. */
static uint32_t add_region(struct keel_mr *mr)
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
	keel_ranges_destroy(&regions->by_addr);
	return id;
}

static void remove_region(struct keel_mr *mr)
{
	keel_hash_remove(&mr->domain->regions.by_id, &mr->by_id);
	keel_ranges_destroy(&mr->domain->regions.by_addr);
	while (mr->rail_mrs) {
		struct keel_rail_mr *rail_mr = mr->rail_mrs;

		mr->rail_mrs = rail_mr->next;
		ibv_dereg_mr(rail_mr->verbs);
		free(rail_mr);
	}
}

int keel_regions_rkey_on(struct keel_mr *mr, struct keel_nic *nic, uint32_t *rkey)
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

bool keel_regions_expose(struct keel_domain *domain, const struct iovec *iov, size_t count)
{
	struct keel_regions *regions = &domain->regions;

	if (regions->by_id.count && !regions->by_addr.count)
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

static int revoke(struct keel_mr *mr)
{
	int ret = 0;

	if (mr->window)
		ret = abs(ibv_dealloc_mw(mr->window));
	else if (mr->verbs)
		ret = abs(ibv_dereg_mr(mr->verbs));
	/* EIO is from a device that has been removed, and has taken the region with it. */
	if (!ret || ret == EIO)
		return 0;
	keel_warn(MR, "%s: a region cannot be deregistered: %s", mr->domain->nic.caps.name,
		  fi_strerror(ret));
	return -ret;
}

static bool has_posted_users(const struct keel_region *region)
{
	const struct keel_reg *reg;

	keel_list_for_each(reg, &region->users, in_region) {
		if (reg->mr == region->mr && !reg->window)
			return true;
	}
	return false;
}

/* Posted work needs only the adapter, and is waited for. A segment may be open for any time. */
static void end_transfers_use(struct keel_mr *mr)
{
	struct keel_region *region = mr->region;
	uint64_t start = keel_now();
	struct keel_reg *reg, *next;

	while (has_posted_users(region))
		keel_domain_pause(mr->domain, keel_now() - start);
	keel_list_for_each_safe(reg, next, &region->users, in_region) {
		if (reg->mr == region->mr)
			keel_reg_put(reg);
	}
}

/* Transfers that use the registration inherit it, unless peers can reach it. */
static void withdraw_descriptor(struct keel_mr *mr)
{
	struct keel_region *region = mr->region;

	keel_domain_lock_slow(mr->domain);
	keel_region_unlist(&mr->domain->regions.by_desc, region);
	if (!keel_list_empty(&region->users) &&
	    (mr->verbs_access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)))
		end_transfers_use(mr);
	else if (!keel_list_empty(&region->users))
		mr->verbs = NULL;
	if (mr->verbs)
		region->mr = NULL;
	keel_region_abandon(region);
	mr->region = NULL;
	keel_domain_unlock_slow(mr->domain);
}

static int close_mr(struct fid *fid)
{
	struct keel_mr *mr = mr_of(fid);
	int ret;

	if (atomic_load(&mr->windows))
		return -FI_EBUSY;
	if (mr->region)
		withdraw_descriptor(mr);
	ret = revoke(mr);
	if (ret)
		return ret;
	if (mr->by_id.key) {
		keel_domain_lock_slow(mr->domain);
		remove_region(mr);
		keel_domain_unlock_slow(mr->domain);
	}
	if (mr->read_cntr)
		atomic_fetch_sub(&mr->read_cntr->users, 1);
	if (mr->write_cntr)
		atomic_fetch_sub(&mr->write_cntr->users, 1);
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
	atomic_fetch_add(&cntr->users, __builtin_popcountll(flags));
	return 0;
}

/* Whether a region of this domain can be reached through the endpoint: 0, or -FI_EDOMAIN. */
static int check_ep(const struct keel_domain *domain, const struct fid *ep)
{
	if (ep->fclass != FI_CLASS_EP)
		return -FI_EINVAL;
	/* Another provider's endpoint is in another domain too. */
	if (ep->ops->bind == keel_ep_bind &&
	    keel_container_of(ep, struct keel_ep, fid.fid)->domain == domain)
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
	if (other && other->fclass == FI_CLASS_EP)
		return flags ? -FI_EBADFLAGS : check_ep(mr->domain, other);
	if (!cntr)
		return -FI_EINVAL;
	if (cntr->domain != mr->domain)
		return -FI_EDOMAIN;
	keel_domain_lock_slow(mr->domain);
	ret = bind_cntr(mr, cntr, flags);
	keel_domain_unlock_slow(mr->domain);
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
	ret = keel_return_option(&mr->fid.key, sizeof(mr->fid.key), raw->raw_key, raw->key_size);
	if (!ret)
		*raw->base_addr = (uintptr_t)mr->addr;
	return ret;
}

int keel_mr_domain_control(int command, void *arg)
{
	const struct fi_mr_map_raw *map = arg;

	if (command != FI_MAP_RAW_MR)
		return command == FI_UNMAP_KEY ? 0 : -FI_ENOSYS;
	if (!map || !map->key || !map->raw_key || map->key_size != sizeof(*map->key))
		return -FI_EINVAL;
	memcpy(map->key, map->raw_key, sizeof(*map->key));
	return 0;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_mr, bind_mr, control_mr);

static bool runs_on_spares(struct keel_domain *domain)
{
	bool on_spares;

	keel_domain_lock_slow(domain);
	on_spares = domain->nic.failed && keel_rails_have_spare(&domain->rails);
	keel_domain_unlock_slow(domain);
	return on_spares;
}

/* What the registration has beyond the rights that were asked for. None lets a peer in. */
static int extra_access(struct keel_mr *mr)
{
	const struct keel_nic *nic = &mr->domain->nic;
	int access = mr->access & FI_SEND ? keel_send_source_access(nic) : 0;

	if (!(mr->access & KEEL_REMOTE_RIGHTS))
		return access | keel_relaxed_access(nic);
	return keel_mw_bind_is_supported(&mr->domain->mw_bind) ? IBV_ACCESS_MW_BIND : access;
}

static int register_mr(struct keel_mr *mr)
{
	struct keel_nic *nic = &mr->domain->nic;
	int ret;

	if (!mr->len)
		return 0;
	mr->verbs_access = verbs_access(nic, mr->access) | extra_access(mr);
	ret = keel_register_try_binds(nic, mr->addr, mr->len, &mr->verbs_access, &mr->verbs);
	if (!ret)
		mr->lkey = mr->verbs->lkey;
	else if (runs_on_spares(mr->domain))
		ret = 0;
	else
		keel_explain_register(nic, mr->addr, mr->len, ret);
	return ret;
}

/* Under the domain's lock. Lets transfers find it. False without memory. */
static bool list_descriptor(struct keel_mr *mr)
{
	const struct keel_region model = {
		.addr = mr->addr,
		.len = mr->len,
		.is_writable = mr->access & (FI_RECV | FI_READ | FI_REMOTE_WRITE),
		.is_sent = mr->access & FI_SEND,
		.is_shared = mr->access & KEEL_REMOTE_RIGHTS,
		.mr = mr->verbs,
		.access = mr->verbs_access,
	};

	if (!mr->len || mr->window)
		return true;
	mr->region = keel_region_open(&mr->domain->regions.by_desc, mr->fid.mem_desc, &model);
	return mr->region;
}

/* Gives the region its key, and enters it in the domain's tables. */
static int publish_mr(struct keel_mr *mr)
{
	bool needs_id = (mr->access & KEEL_REMOTE_RIGHTS) || mr->base, listed;
	uint32_t rkey = mr->verbs ? mr->verbs->rkey : 0, id;

	if (mr->window)
		rkey = mr->window->rkey;
	keel_domain_lock_slow(mr->domain);
	id = needs_id ? add_region(mr) : 0;
	mr->fid.key = keel_key_make(id, rkey);
	listed = list_descriptor(mr);
	keel_domain_unlock_slow(mr->domain);
	return listed && (id || !needs_id) ? 0 : -FI_ENOMEM;
}

/* A window is bound to the underlying registration, and uses its lkey: it has no local rights. */
static int bind_or_register(struct keel_mr *mr)
{
	const int remote =
		IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	struct keel_domain *domain = mr->domain;
	const struct keel_mr *region = mr->base;
	int rights = verbs_access(&domain->nic, mr->access), ret = -FI_EOPNOTSUPP;

	while (region->window)
		region = region->base;
	if (mr->len && region->verbs && (region->verbs_access & IBV_ACCESS_MW_BIND) &&
	    (mr->access & KEEL_REMOTE_RIGHTS) && keel_mw_bind_is_supported(&domain->mw_bind) &&
	    !(rights & ~verbs_access(&domain->nic, region->access)))
		ret = keel_mw_bind_window(
			&domain->mw_bind, region->verbs, mr->addr, mr->len,
			verbs_access(&domain->nic, mr->access & KEEL_REMOTE_RIGHTS) & remote,
			&mr->window);
	mr->lkey = region->lkey;
	return ret == -FI_EOPNOTSUPP ? register_mr(mr) : ret;
}

/* `base` is NULL for a region. `attr->base` and `attr->ep` are not looked at. */
static int open_mr(struct keel_domain *domain, struct keel_mr *base,
		   const struct fi_keel_window_attr *attr, struct fid_mr **fid)
{
	struct keel_mr *mr;
	int ret;

	if (!fid || (attr->access & ~(KNOWN_ACCESS | IGNORED_ACCESS)) ||
	    attr->len > UINTPTR_MAX - (uintptr_t)attr->buf)
		return -FI_EINVAL;
	/* A counter can be bound to any region, at any time. */
	if (attr->flags & ~(FI_RMA_EVENT | NOT_CACHED))
		return -FI_EBADFLAGS;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->fid = (struct fid_mr){ { FI_CLASS_MR, attr->context, &fid_ops }, .mem_desc = mr };
	mr->domain = domain;
	mr->addr = (void *)attr->buf;
	mr->len = attr->len;
	mr->access = attr->access & KNOWN_ACCESS;
	mr->base = base;
	atomic_fetch_add(&domain->users, 1);
	if (base)
		atomic_fetch_add(&base->windows, 1);
	ret = base ? bind_or_register(mr) : register_mr(mr);
	if (!ret)
		ret = publish_mr(mr);
	if (ret)
		close_mr(&mr->fid.fid);
	else
		*fid = &mr->fid;
	return ret;
}

static int register_buffer(struct fid *fid, const void *buf, size_t len, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **mr_fid, void *context)
{
	struct keel_domain *domain = keel_container_of(fid, struct keel_domain, fid.fid);
	const struct fi_keel_window_attr attr = {
		.buf = (void *)buf, .len = len, .access = access, .context = context, .flags = flags
	};

	return offset ? -FI_EINVAL : open_mr(domain, NULL, &attr, mr_fid);
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **mr, void *context)
{
	if (!iov || count != 1)
		return -FI_EINVAL;
	return register_buffer(fid, iov->iov_base, iov->iov_len, access, offset, requested_key,
			       flags, mr, context);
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
	if (!keel_mr_allows(base, (uintptr_t)attr->buf, attr->len, 0)) {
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

int keel_window_open(struct fid_domain *fid, const struct fi_keel_window_attr *attr,
		     struct fid_mr **window)
{
	struct keel_domain *domain = keel_domain_of(fid);
	struct keel_mr *base;
	int ret;

	if (!attr || !window || !attr->base || attr->base->fid.fclass != FI_CLASS_MR)
		return -FI_EINVAL;
	base = attr->base->fid.ops == &fid_ops ? mr_of(&attr->base->fid) : NULL;
	ret = check_base(domain, base, attr);
	if (!ret && attr->ep)
		ret = check_ep(domain, &attr->ep->fid);
	return ret ? ret : open_mr(domain, base, attr, window);
}

/* The struct of a caller before libfabric 2 ends before `base_mr`. */
static struct fid_mr *base_of(const struct keel_domain *domain, const struct fi_mr_attr *attr)
{
	struct mr_attr_2 whole;

	if (domain->fabric->fid.api_version < FI_VERSION(2, 0))
		return NULL;
	memcpy(&whole, attr, sizeof(whole));
	return whole.base_mr;
}

/* Without FI_HMEM, `iface` and `device` are ignored, and callers leave them unset. */
static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			 struct fid_mr **mr)
{
	struct keel_domain *domain = keel_container_of(fid, struct keel_domain, fid.fid);
	struct fi_keel_window_attr range;

	if (!attr || attr->auth_key_size || attr->offset || !attr->mr_iov || attr->iov_count != 1)
		return -FI_EINVAL;
	range = (struct fi_keel_window_attr){ .base = base_of(domain, attr),
					      .buf = attr->mr_iov->iov_base,
					      .len = attr->mr_iov->iov_len,
					      .access = attr->access,
					      .context = attr->context,
					      .flags = flags };
	return range.base ? keel_window_open(&domain->fid, &range, mr)
			  : open_mr(domain, NULL, &range, mr);
}

struct fi_ops_mr keel_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = register_buffer,
	.regv = register_vector,
	.regattr = register_attr,
};
