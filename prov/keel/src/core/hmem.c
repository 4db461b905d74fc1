/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/hmem.h"

#include <string.h>

#include "core/deferred.h"
#include "nic/cause.h"
#include "util/log.h"

/* FI_OPT_CUDA_API_PERMITTED, which libfabric 1.17 lacks. */
#define OPT_CUDA_API_PERMITTED (FI_OPT_XPU_TRIGGER + 1)

struct copy {
	enum keel_copy direction;
	void *host;
	struct keel_region *region;
	const void *device;
	size_t len;
};

int keel_hmem_check(struct keel_worker *worker, struct keel_described vector, uint64_t *flags)
{
	for (size_t i = 0; i < vector.count; i++) {
		const struct iovec *piece = &vector.iov[i];

		if (!piece->iov_len || !keel_desc_is_odd(vector.desc[i]))
			continue;
		if (!keel_region_find(&worker->regions.by_desc, vector.desc[i], piece->iov_base,
				      piece->iov_len)) {
			keel_warn(EP_DATA,
				  "%zu bytes at %p are not in the open region of device memory "
				  "that their descriptor names",
				  piece->iov_len, piece->iov_base);
			return -FI_EINVAL;
		}
		*flags |= KEEL_ON_DEVICE;
	}
	return 0;
}

/* Returns as keel_hmem_gather(). */
static int copy_through(struct keel_reg_ctx *reg_ctx, const struct copy *copy)
{
	int access = copy->direction == KEEL_COPY_TO_DEVICE ? IBV_ACCESS_LOCAL_WRITE : 0, ret;
	const struct ibv_mr *mr;

	if (reg_ctx->nic->failed || keel_nic_open(reg_ctx->nic))
		return KEEL_CAUSE_DEVICE_GONE;
	mr = keel_region_mr_on(copy->region, reg_ctx->nic, access, &reg_ctx->spare_regions);
	ret = mr ? keel_copier_copy(&reg_ctx->copier, reg_ctx->nic, copy->direction, copy->host, mr,
				    copy->device, copy->len)
		 : -FI_EFAULT;
	return ret == -FI_EFAULT ? KEEL_CAUSE_BAD_BUFFER : ret;
}

static int copy_through_any(struct keel_worker *worker, struct keel_reg_ctx *first,
			    const struct copy *copy)
{
	int result = copy->region ? copy_through(first, copy) : KEEL_CAUSE_BAD_BUFFER;

	if (!result || !copy->region)
		return result;
	for (struct keel_reg_ctx *other = &worker->reg_ctx; other;
	     other = keel_rails_next_adapter(worker, other)) {
		int ret = other == first ? result : copy_through(other, copy);

		if (!ret) {
			worker->last_copier = other;
			return 0;
		}
		if (ret == -FI_EAGAIN)
			result = ret;
	}
	if (result == KEEL_CAUSE_BAD_BUFFER)
		keel_warn(EP_DATA,
			  "no adapter can copy %zu bytes of device memory at %p: check that the "
			  "region has the right, and that its memory is still there",
			  copy->len, copy->device);
	return result;
}

/* `ep` is NULL for a gather. */
static int copy_vector(struct keel_worker *worker, struct keel_ep *ep, struct keel_described vector,
		       size_t offset, char *host, size_t len)
{
	int cause = KEEL_CAUSE_NONE;

	for (size_t done = 0, step; done < len && !cause; done += step) {
		const struct iovec piece = keel_iov_at(vector.iov, vector.count, offset + done);
		const void *desc =
			keel_extent_at(vector.iov, vector.desc, vector.count, offset + done).desc;

		step = keel_min(piece.iov_len, len - done);
		if (keel_desc_is_odd(desc))
			cause = copy_through_any(
				worker,
				worker->last_copier ? worker->last_copier : &worker->reg_ctx,
				&(struct copy){ ep ? KEEL_COPY_TO_DEVICE : KEEL_COPY_FROM_DEVICE,
						host + done,
						keel_region_find(&worker->regions.by_desc, desc,
								 piece.iov_base, step),
						piece.iov_base, step });
		else if (ep)
			keel_deferred_scatter(ep, &piece, 1, 0, host + done, step, FI_RECV);
		else
			memcpy(host + done, piece.iov_base, step);
	}
	return cause;
}

int keel_hmem_gather(struct keel_worker *worker, void *to, struct keel_described vector,
		     size_t offset, size_t len)
{
	return copy_vector(worker, NULL, vector, offset, to, len);
}

int keel_hmem_scatter(struct keel_ep *ep, struct keel_described vector, size_t offset,
		      const void *from, size_t len)
{
	if (!keel_ep_takes_data(ep))
		return KEEL_CAUSE_NONE;
	return copy_vector(ep->worker, ep, vector, offset, (char *)from, len);
}

/* An adapter that cannot flush is down, and by the time that is known it has no write left. */
int keel_hmem_flush(struct keel_worker *worker, struct keel_reg_ctx *through, const void *desc,
		    const void *addr)
{
	char byte;
	const struct copy copy = { KEEL_COPY_FROM_DEVICE, &byte,
				   keel_region_find(&worker->regions.by_desc, desc, addr, 1), addr,
				   1 };
	struct keel_reg_ctx *spare = &worker->reg_ctx;
	int ret;

	while (!through && copy.region && (spare = keel_rails_next_adapter(worker, spare))) {
		if (spare->nic->context)
			copy_through(spare, &copy);
	}
	ret = copy_through_any(worker, through ? through : &worker->reg_ctx, &copy);
	/* A rendezvous would take BAD_BUFFER for a failure to register, and go on. */
	return ret == KEEL_CAUSE_BAD_BUFFER ? KEEL_CAUSE_DEVICE : ret;
}

int keel_hmem_flush_vector(struct keel_worker *worker, struct keel_described vector)
{
	int ret = 0;

	for (size_t i = 0; i < vector.count && !ret; i++) {
		if (vector.iov[i].iov_len && keel_desc_is_odd(vector.desc[i]))
			ret = keel_hmem_flush(worker, NULL, vector.desc[i], vector.iov[i].iov_base);
	}
	return ret;
}

/* keel calls no GPU library, and has no way to a device but the adapter's own. */
int keel_hmem_get_option(const struct keel_ep *ep, int name, void *value, size_t *len)
{
	const int p2p = ep->domain->has_hmem ? FI_HMEM_P2P_REQUIRED : FI_HMEM_P2P_DISABLED;

	if (name == FI_OPT_FI_HMEM_P2P)
		return keel_return_option(&p2p, sizeof(p2p), value, len);
	return name == OPT_CUDA_API_PERMITTED
		       ? keel_return_option(&(bool){ false }, sizeof(bool), value, len)
		       : -FI_ENOPROTOOPT;
}

int keel_hmem_set_option(const struct keel_ep *ep, int name, const void *value, size_t len)
{
	int p2p;

	if (name == OPT_CUDA_API_PERMITTED)
		return value && len == sizeof(bool) ? 0 : -FI_EINVAL;
	if (name != FI_OPT_FI_HMEM_P2P)
		return -FI_ENOPROTOOPT;
	if (!value || len != sizeof(p2p))
		return -FI_EINVAL;
	memcpy(&p2p, value, len);
	if (p2p < FI_HMEM_P2P_ENABLED || p2p > FI_HMEM_P2P_DISABLED)
		return -FI_EINVAL;
	return p2p == (ep->domain->has_hmem ? FI_HMEM_P2P_DISABLED : FI_HMEM_P2P_REQUIRED)
		       ? -FI_EOPNOTSUPP
		       : 0;
}
