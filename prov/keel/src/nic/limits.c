/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/limits.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/log.h"
#include "util/proc.h"

enum {
	/* Linux's default. Raising a lower one by just what is missing would only fail later. */
	USUAL_LIMIT = 8 << 20,
	/* A driver may need a few mappings at once. */
	MAPPINGS_MARGIN = 4,
};

enum reason {
	NO_SHORTAGE,
	LOCKED_MEMORY,
	OTHER_SHORTAGE,
	REASONS,
};

static const struct {
	const char *name;
	const char *attribute;
	size_t offset; /* of that in struct ibv_device_attr */
} resources[] = {
	[KEEL_RESOURCE_MR] = { "region", "max_mr", offsetof(struct ibv_device_attr, max_mr) },
	[KEEL_RESOURCE_QP] = { "QP", "max_qp", offsetof(struct ibv_device_attr, max_qp) },
	[KEEL_RESOURCE_CQ] = { "CQ", "max_cq", offsetof(struct ibv_device_attr, max_cq) },
	[KEEL_RESOURCE_SRQ] = { "SRQ", "max_srq", offsetof(struct ibv_device_attr, max_srq) },
};

static bool (*_Atomic reclaim_idle)(size_t bytes);

void keel_limits_set_reclaim(bool (*reclaim)(size_t bytes))
{
	reclaim_idle = reclaim;
}

static size_t pinned_bytes(void)
{
	return keel_proc_number("/proc/self/status", "VmPin:", 0) * KEEL_KIB;
}

static void *map(size_t bytes)
{
	void *area = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return area == MAP_FAILED ? NULL : area;
}

static bool refuses_to_pin(const struct keel_nic *nic, size_t bytes)
{
	void *area = map(bytes);
	struct ibv_mr *mr = area ? (ibv_reg_mr)(nic->pd, area, bytes, 0) : NULL;

	if (mr)
		ibv_dereg_mr(mr);
	if (area)
		munmap(area, bytes);
	return area && !mr;
}

static bool lacks_locked_memory(const struct keel_nic *nic, enum keel_resource resource,
				size_t bytes)
{
	size_t limit = keel_memlock_limit(), pinned;

	if (limit == SIZE_MAX || (resource != KEEL_RESOURCE_MR && !nic->caps.pins_queues))
		return false;
	pinned = pinned_bytes();
	/*
	 * A region also pins the rest of its first and last page. With no figure, assume the usual.
	 */
	if (resource == KEEL_RESOURCE_MR)
		return !pinned || pinned + bytes + 2 * (size_t)sysconf(_SC_PAGESIZE) > limit;
	/* A queue's size is an estimate, and /proc may be missing. */
	return pinned + 2 * bytes > limit || refuses_to_pin(nic, bytes);
}

/* EPERM answers a locked-memory limit of 0. EAGAIN and ENOSPC come from firmware and cgroups. */
static enum reason find_reason(const struct keel_nic *nic, enum keel_resource resource,
			       size_t bytes, int error)
{
	if (error == -EPERM)
		return keel_memlock_limit() ? NO_SHORTAGE : LOCKED_MEMORY;
	if (error != -ENOMEM && error != -EAGAIN && error != -ENOSPC)
		return NO_SHORTAGE;
	return lacks_locked_memory(nic, resource, bytes) ? LOCKED_MEMORY : OTHER_SHORTAGE;
}

bool keel_limits_make_room(const struct keel_nic *nic, enum keel_resource resource, size_t bytes)
{
	bool (*reclaim)(size_t bytes) = reclaim_idle;
	int error = errno;
	bool made = reclaim && find_reason(nic, resource, bytes, -error) == LOCKED_MEMORY &&
		    reclaim(bytes);

	errno = error;
	return made;
}

static void describe_locked_memory(size_t bytes, char *text, size_t len)
{
	size_t limit = keel_memlock_limit();

	snprintf(text, len,
		 "the locked-memory limit is %zu KiB and %zu KiB is in use; raise `ulimit -l`%s",
		 limit / KEEL_KIB, pinned_bytes() / KEEL_KIB,
		 limit + bytes < USUAL_LIMIT ? " to 8192 or more" : "");
}

static bool lacks_address_space(size_t bytes)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_AS, &limit) &&
	       keel_proc_number("/proc/self/status", "VmSize:", 0) * KEEL_KIB + bytes >
		       limit.rlim_cur;
}

static void describe_other_shortage(const struct keel_nic *nic, enum keel_resource resource,
				    size_t bytes, char *text, size_t len)
{
	const int *most =
		(const void *)((const char *)&nic->caps.attr + resources[resource].offset);
	size_t mappings = keel_mapping_limit();

	if (keel_mapping_count() + MAPPINGS_MARGIN >= mappings)
		snprintf(text, len, "the process has %zu mappings; raise vm.max_map_count",
			 mappings);
	else if (lacks_address_space(bytes))
		snprintf(text, len, "the process has no address space left; raise `ulimit -v`");
	else
		snprintf(text, len,
			 "the adapter has none left, unless the host is out of memory; its %s is "
			 "%d, "
			 "for all processes together; `rdma resource` shows their use",
			 resources[resource].attribute, *most);
}

int keel_limits_explain(struct keel_nic *nic, enum keel_resource resource, size_t bytes, int error)
{
	enum reason reason = find_reason(nic, resource, bytes, error);
	unsigned int bit = 1U << (resource * REASONS + reason);
	char text[200];

	if (atomic_fetch_or(&nic->limits_logged, bit) & bit)
		return reason ? -FI_ENOMEM : error;
	if (reason == LOCKED_MEMORY)
		describe_locked_memory(bytes, text, sizeof(text));
	else if (reason == OTHER_SHORTAGE)
		describe_other_shortage(nic, resource, bytes, text, sizeof(text));
	else
		snprintf(text, sizeof(text), "%s%s", fi_strerror(-error),
			 keel_descriptor_advice(error));
	if (resource == KEEL_RESOURCE_MR && reason == LOCKED_MEMORY)
		keel_warn(MR, "%s: cannot pin %zu KiB: %s", nic->caps.name,
			  (bytes + KEEL_KIB - 1) / KEEL_KIB, text);
	else
		keel_warn(DOMAIN, "%s: cannot create another %s, of %zu KiB: %s", nic->caps.name,
			  resources[resource].name, (bytes + KEEL_KIB - 1) / KEEL_KIB, text);
	return reason ? -FI_ENOMEM : error;
}
