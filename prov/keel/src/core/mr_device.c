/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/mr_device.h"

#include "mem/access.h"
#include "nic/hmem.h"
#include "util/log.h"

/* struct fi_mr_dmabuf, to which `mr_iov` then points. */
struct dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	void *base_addr;
};

/* MPICH calls HIP's memory the system's, and a peer-memory module registers it all the same. */
static bool is_device_in_disguise(const struct keel_domain *domain, const struct iovec *range)
{
	const struct keel_nic *nic = &domain->worker.nic;

	return range->iov_len && keel_hmem_probe(nic->context, &nic->caps).pointers &&
	       !keel_is_host_memory(range->iov_base);
}

int keel_mr_read_memory(const struct keel_domain *domain, const struct fi_mr_attr *attr,
			uint64_t flags, struct iovec *range, struct keel_device_memory *memory)
{
	const struct dmabuf *dmabuf = (const void *)attr->mr_iov;

	*memory = (struct keel_device_memory){ .fd = -1 };
	if (!(flags & KEEL_MR_DMABUF)) {
		*range = *attr->mr_iov;
		/* Without FI_HMEM, callers leave `iface` unset. */
		memory->is_device = domain->has_hmem && (attr->iface != FI_HMEM_SYSTEM ||
							 is_device_in_disguise(domain, range));
		return 0;
	}
	if (!domain->has_hmem) {
		keel_warn(MR, "FI_MR_DMABUF needs a domain with FI_HMEM");
		return -FI_EBADFLAGS;
	}
	if (dmabuf->fd < 0 || dmabuf->offset > UINTPTR_MAX - (uintptr_t)dmabuf->base_addr)
		return -FI_EINVAL;
	*memory = (struct keel_device_memory){ true, dmabuf->fd, (uintptr_t)dmabuf->base_addr };
	*range = (struct iovec){ (void *)(memory->base + dmabuf->offset), dmabuf->len };
	return 0;
}

void keel_mr_explain_device(struct keel_nic *nic, const struct keel_device_memory *memory,
			    const void *addr, size_t len)
{
	const struct keel_hmem_support support = keel_hmem_probe(nic->context, &nic->caps);
	const char *why = "check the range, and that the adapter can reach that device over PCIe";

	if (memory->fd >= 0 && !support.dmabuf)
		why = "its driver takes no dmabuf; register the pointer";
	else if (memory->fd < 0 && !support.pointers)
		why = "a pointer needs a peer-memory module, such as nvidia-peermem; load one, or "
		      "register with FI_MR_DMABUF";
	keel_warn(MR, "%s: cannot register %zu bytes of device memory at %p: %s", nic->caps.name,
		  len, addr, why);
}
