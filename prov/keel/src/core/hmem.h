/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Buffers in device memory, which the CPU never touches. Where keel would copy one, an adapter
 * does. Callers hold the worker's lock, unless it says otherwise.
 */
#ifndef KEEL_CORE_HMEM_H
#define KEEL_CORE_HMEM_H

#include "core/ep.h"

/* Among an operation's flags: some of its local vector is a device's. No flag of
 * libfabric's has the bit, and the masks that fast paths test stay within 32 bits. */
#define KEEL_ON_DEVICE (1ULL << 7)

/* A local vector, with a descriptor for each element. */
struct keel_described {
	const struct iovec *iov;
	void *const *desc;
	size_t count;
};

/* Needs no lock. `desc` may be NULL. */
static inline bool keel_names_device(const struct keel_worker *worker, void *const *desc,
				     size_t count)
{
	for (size_t i = 0; unlikely(worker->reg_ctx.has_hmem) && desc && i < count; i++) {
		if (keel_desc_is_odd(desc[i]))
			return true;
	}
	return false;
}

/* For a vector that does: sets KEEL_ON_DEVICE if it has such a byte. Returns 0 or -FI_EINVAL. */
int keel_hmem_check(struct keel_worker *worker, struct keel_described vector, uint64_t *flags);

/*
 * As keel_iov_gather() and keel_deferred_scatter(). They return an enum keel_cause; or -FI_EAGAIN
 * while no adapter can copy, as when every port is down, and may then be called again.
 */
int keel_hmem_gather(struct keel_worker *worker, void *to, struct keel_described vector,
		     size_t offset, size_t len);
int keel_hmem_scatter(struct keel_ep *ep, struct keel_described vector, size_t offset,
		      const void *from, size_t len);

/*
 * Returns when what the adapter has written to the region is in the device, which a completion in
 * the host's memory does not show. With NULL for `through`, what any adapter has. Returns the same.
 */
int keel_hmem_flush(struct keel_worker *worker, struct keel_reg_ctx *through, const void *desc,
		    const void *addr);
int keel_hmem_flush_vector(struct keel_worker *worker, struct keel_described vector);

/* FI_OPT_FI_HMEM_P2P and FI_OPT_CUDA_API_PERMITTED, or -FI_ENOPROTOOPT. They need no lock. */
int keel_hmem_get_option(const struct keel_ep *ep, int name, void *value, size_t *len);
int keel_hmem_set_option(const struct keel_ep *ep, int name, const void *value, size_t len);

#endif
