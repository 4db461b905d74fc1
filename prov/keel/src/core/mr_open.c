/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/mr_open.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/mr.h"
#include "core/mr_device.h"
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
	mr->verbs_access = keel_mr_verbs_access(nic, mr->access) | extra_access(mr);
	ret = keel_register_any(nic, &mr->memory, mr->addr, mr->len, &mr->verbs_access, &mr->verbs);
	if (!ret)
		mr->lkey = mr->verbs->lkey;
	else if (runs_on_spares(mr->domain))
		ret = 0;
	else
		keel_mr_explain_refusal(mr, nic, ret);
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
		mr->fid.key = keys->are_short ? keel_mr_own_rkey(mr)
					      : keel_key_make(0, keel_mr_own_rkey(mr));
		if (is_chosen)
			mr->fid.key = *requested;
		return 0;
	}
	ret = is_chosen ? keel_keys_add_chosen(keys, &mr->key_entry, *requested)
			: keel_keys_add(keys, &mr->key_entry, keel_mr_own_rkey(mr),
					mr->memory.is_device);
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
	int rights = keel_mr_verbs_access(&domain->worker.nic, mr->access), ret = -FI_EOPNOTSUPP;

	while (region->window)
		region = region->base;
	/* A transfer has to know a device's descriptor, and a bound window's is not listed. */
	if (mr->len && !mr->memory.is_device && region->verbs &&
	    (region->verbs_access & IBV_ACCESS_MW_BIND) && (mr->access & KEEL_REMOTE_RIGHTS) &&
	    keel_mw_bind_is_supported(&domain->mw_bind) &&
	    !(rights & ~keel_mr_verbs_access(&domain->worker.nic, region->access)))
		ret = keel_mw_bind_window(
			&domain->mw_bind, region->verbs, mr->addr, mr->len,
			keel_mr_verbs_access(&domain->worker.nic, mr->access & KEEL_REMOTE_RIGHTS) &
				remote,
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
	mr->fid = (struct fid_mr){ { FI_CLASS_MR, attr->context, &keel_mr_fid_ops }, NULL, 0 };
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
		fi_close(&mr->fid.fid);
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
	base = attr->base->fid.ops == &keel_mr_fid_ops
		       ? keel_container_of(attr->base, struct keel_mr, fid)
		       : NULL;
	ret = check_base(domain, base, attr);
	if (!ret && attr->ep)
		ret = keel_mr_check_ep(domain, &attr->ep->fid);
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
