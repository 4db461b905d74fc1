/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/mr.h"

#include <stdlib.h>
#include <string.h>

#include "core/unsupported.h"
#include "util/log.h"

#define KNOWN_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
/* Callers pass their capabilities as the access, so those are let through. */
#define IGNORED_ACCESS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_COLLECTIVE)

static struct keel_mr *mr_of(struct fid *fid)
{
	return keel_container_of(fid, struct keel_mr, fid.fid);
}

static int close_mr(struct fid *fid)
{
	struct keel_mr *mr = mr_of(fid);
	int ret = mr->verbs ? abs(ibv_dereg_mr(mr->verbs)) : 0;

	/* EIO is from a device that has been removed, and has taken the region with it. */
	if (ret && ret != EIO) {
		keel_warn(MR, "%s: a region cannot be deregistered: %s",
			  mr->domain->nic.traits.name, fi_strerror(ret));
		return -ret;
	}
	atomic_fetch_sub(&mr->domain->users, 1);
	free(mr);
	return 0;
}

int keel_refuse_unregistered(void)
{
	keel_warn(EP_DATA, "a buffer has no descriptor; this endpoint type needs FI_MR_LOCAL");
	return -FI_EINVAL;
}

static int get_raw_key(const struct keel_mr *mr, const struct fi_mr_raw_attr *raw)
{
	size_t room = *raw->key_size;

	*raw->key_size = sizeof(mr->fid.key);
	if (room < sizeof(mr->fid.key))
		return -FI_ETOOSMALL;
	*raw->base_addr = mr->verbs ? (uintptr_t)mr->verbs->addr : 0;
	memcpy(raw->raw_key, &mr->fid.key, sizeof(mr->fid.key));
	return 0;
}

static int control_mr(struct fid *fid, int command, void *arg)
{
	if (command == FI_GET_RAW_MR)
		return get_raw_key(mr_of(fid), arg);
	/* A region is enabled from the start. */
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

int keel_mr_domain_control(struct fid *fid, int command, void *arg)
{
	const struct fi_mr_map_raw *map = arg;

	if (command != FI_MAP_RAW_MR)
		return command == FI_UNMAP_KEY ? 0 : -FI_ENOSYS;
	if (map->key_size != sizeof(*map->key))
		return -FI_EINVAL;
	memcpy(map->key, map->raw_key, sizeof(*map->key));
	return 0;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_mr, keel_no_bind, control_mr);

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
	return rights;
}

static int register_buffer(struct fid *fid, const void *buf, size_t len, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **mr_fid, void *context)
{
	struct keel_domain *domain = keel_container_of(fid, struct keel_domain, fid.fid);
	struct keel_nic *nic = &domain->nic;
	struct keel_mr *mr;
	int ret;

	if (!mr_fid || offset || (access & ~(KNOWN_ACCESS | IGNORED_ACCESS)))
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	ret = len ? keel_register(nic, (void *)buf, len, verbs_access(nic, access), &mr->verbs) : 0;
	if (ret) {
		keel_explain_register(nic, buf, len, ret);
		free(mr);
		return ret;
	}
	mr->fid.fid = (struct fid){ FI_CLASS_MR, context, &fid_ops };
	mr->fid.mem_desc = mr;
	if (mr->verbs) {
		mr->fid.key = mr->verbs->rkey;
		mr->lkey = mr->verbs->lkey;
	}
	mr->domain = domain;
	atomic_fetch_add(&domain->users, 1);
	*mr_fid = &mr->fid;
	return 0;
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

/* Without FI_HMEM, `iface` and the fields after it are ignored, and callers leave them unset. */
static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			 struct fid_mr **mr)
{
	if (!attr || attr->auth_key_size)
		return -FI_EINVAL;
	return register_vector(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
			       attr->requested_key, flags, mr, attr->context);
}

struct fi_ops_mr keel_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = register_buffer,
	.regv = register_vector,
	.regattr = register_attr,
};
