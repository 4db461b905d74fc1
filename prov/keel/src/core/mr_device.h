/* SPDX-License-Identifier: BSD-2-Clause */
/* What a registration says about device memory. Callers hold no lock. */
#ifndef KEEL_CORE_MR_DEVICE_H
#define KEEL_CORE_MR_DEVICE_H

#include "core/domain.h"

/* FI_MR_DMABUF, from libfabric 1.20. */
#define KEEL_MR_DMABUF (1ULL << 40)
#define KEEL_HMEM_MR_FLAGS (KEEL_MR_DMABUF | FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC)

/* Reads the one element of `attr`. `memory->fd` is then the caller's own descriptor. */
int keel_mr_read_memory(const struct keel_domain *domain, const struct fi_mr_attr *attr,
			uint64_t flags, struct iovec *range, struct keel_device_memory *memory);

/* Logs why an adapter has refused device memory. */
void keel_mr_explain_device(struct keel_nic *nic, const struct keel_device_memory *memory,
			    const void *addr, size_t len);

#endif
