/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/register.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#include <pthread.h>

#include "mem/caches.h"
#include "nic/fork.h"
#include "nic/limits.h"
#include "util/log.h"

void keel_explain_register(struct keel_nic *nic, const void *addr, size_t len, int error)
{
	size_t kib = (len + KEEL_KIB - 1) / KEEL_KIB;
	const char *name = nic->caps.name;

	if (error == -FI_ENODEV)
		keel_warn(
			MR,
			"%s: cannot register memory: the adapter has failed; see the kernel's log",
			name);
	else if (error != -FI_ENOMEM)
		keel_warn(MR,
			  "%s: cannot register %zu bytes at %p: the memory is not mapped, or is "
			  "read-only or a shared file and would be written",
			  name, len, addr);
	else if (len > nic->caps.max_region)
		keel_warn(MR,
			  "%s: cannot register %zu KiB: one region holds %zu KiB at most; "
			  "register it in parts",
			  name, kib, nic->caps.max_region / KEEL_KIB);
	else
		keel_limits_explain(nic, KEEL_RESOURCE_MR, len, error);
}

static int error_of_refusal(void)
{
	/* The event that reports the failure may still be on its way. */
	if (errno == EIO || errno == ENODEV)
		return -FI_ENODEV;
	/* EPERM is the answer to a limit of 0. */
	if (errno != ENOMEM && errno != EPERM && errno != EAGAIN && errno != ENOSPC)
		return -FI_EFAULT;
	return -FI_ENOMEM;
}

int keel_register_in(struct ibv_pd *pd, void *addr, size_t len, int access, struct ibv_mr **mr)
{
	do {
		*mr = keel_fork_reg_mr(pd, addr, len, access);
		/* Before rdma-core 28, the flag is passed to a kernel that may not know it. */
		if (!*mr && errno == EINVAL && (access & KEEL_ACCESS_RELAXED))
			*mr = keel_fork_reg_mr(pd, addr, len, access & ~KEEL_ACCESS_RELAXED);
		if (*mr)
			return 0;
		if (error_of_refusal() != -FI_ENOMEM)
			return error_of_refusal();
	} while (keel_caches_reclaim(len));
	return -FI_ENOMEM;
}

int keel_register(struct keel_nic *nic, void *addr, size_t len, int access, struct ibv_mr **mr)
{
	return len > nic->caps.max_region ? -FI_ENOMEM
					  : keel_register_in(nic->pd, addr, len, access, mr);
}

/* Linux pins for writing what windows can be bound to. */
int keel_register_try_binds(struct keel_nic *nic, void *addr, size_t len, int *access,
			    struct ibv_mr **mr)
{
	int ret = keel_register(nic, addr, len, *access, mr);

	if (ret != -FI_EFAULT ||
	    (*access & (IBV_ACCESS_MW_BIND | IBV_ACCESS_LOCAL_WRITE)) != IBV_ACCESS_MW_BIND)
		return ret;
	*access &= ~IBV_ACCESS_MW_BIND;
	return keel_register(nic, addr, len, *access, mr);
}

int keel_register_any(struct keel_nic *nic, const struct keel_device_memory *memory, void *addr,
		      size_t len, int *access, struct ibv_mr **mr)
{
	if (memory->is_device)
		*access &= ~KEEL_ACCESS_RELAXED;
	if (!memory->is_device || memory->fd < 0)
		return keel_register_try_binds(nic, addr, len, access, mr);
	*access &= ~IBV_ACCESS_MW_BIND;
	*mr = ibv_reg_dmabuf_mr(nic->pd, (uintptr_t)addr - memory->base, len, (uintptr_t)addr,
				memory->fd, *access);
	return *mr ? 0 : error_of_refusal();
}

static bool host_gains_by_relaxing;

/* Zen's memory controllers take strictly ordered writes well below the speed of a fast adapter. */
static void identify_host(void)
{
#ifdef __x86_64__
	const unsigned int first_zen_family = 0x17;
	unsigned int eax, ebx, ecx, edx;

	if (__get_cpuid(0, &eax, &ebx, &ecx, &edx) && ebx == signature_AMD_ebx &&
	    __get_cpuid(1, &eax, &ebx, &ecx, &edx))
		host_gains_by_relaxing = (eax >> 8 & 0xf) + (eax >> 20 & 0xff) >= first_zen_family;
#endif
}

int keel_relaxed_access(const struct keel_nic *nic)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (nic->settings->relaxed_ordering != KEEL_AUTO)
		return nic->settings->relaxed_ordering ? KEEL_ACCESS_RELAXED : 0;
	pthread_once(&once, identify_host);
	return host_gains_by_relaxing ? KEEL_ACCESS_RELAXED : 0;
}

int keel_send_source_access(const struct keel_nic *nic)
{
	const unsigned int type_2 = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;

	return !nic->caps.iwarp && (nic->caps.attr.device_cap_flags & type_2) ? IBV_ACCESS_MW_BIND
									      : 0;
}

int keel_read_sink_access(const struct keel_nic *nic)
{
	return IBV_ACCESS_LOCAL_WRITE |
	       (keel_nic_has_quirk(nic, KEEL_QUIRK_NO_LOCAL_READ_SINK) ? IBV_ACCESS_REMOTE_WRITE
								       : 0);
}
