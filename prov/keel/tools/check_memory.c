/* SPDX-License-Identifier: BSD-2-Clause */
/* What limits or slows the registration of memory. */
#include "config.h"

#include <infiniband/verbs.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "checks.h"
#include "plugin.h"

enum {
	/* keel pins at most an eighth of the limit for each use, so below this pieces get small. */
	AMPLE_LIMIT = 64 << 20
};

/* Tries it, because root in a user namespace has CAP_IPC_LOCK and is still limited. */
static bool can_lock(size_t size)
{
	void *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

	if (area == MAP_FAILED)
		return false;
	munmap(area, size);
	return true;
}

/* Only a note, since most hosts have no GPU. */
void check_device_memory(struct report *report, const struct machine *machine)
{
	for (size_t i = 0; i < machine->device_count; i++) {
		const struct fi_keel_device *device = &machine->devices[i];
		const struct topic topic = { .check = "device_memory", .device = device->name };

		if (*device->device_memory_obstacle)
			report_finding(report, topic, LEVEL_NOTE,
				       "it cannot reach device memory, as %s",
				       device->device_memory_obstacle);
		else if (strstr(device->device_memory, "pointer"))
			report_finding(report, topic, LEVEL_OK, "it can reach device memory, by %s",
				       device->device_memory);
		else if (*device->device_memory)
			report_finding(report, topic, LEVEL_NOTE,
				       "it can reach device memory only by dmabuf; Open MPI and "
				       "MPICH pass pointers, which need a peer-memory module such "
				       "as nvidia-peermem");
	}
}

void check_locked_memory(struct report *report)
{
	const struct topic topic = { .check = "memlock" };
	struct rlimit limit;
	unsigned long long kib;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY) {
		report_finding(report, topic, LEVEL_OK, "locked memory is unlimited");
		return;
	}
	kib = limit.rlim_cur >> 10;
	if (limit.rlim_cur >= AMPLE_LIMIT) {
		report_finding(report, topic, LEVEL_OK, "the locked-memory limit is %llu KiB", kib);
		return;
	}
	if (can_lock(AMPLE_LIMIT)) {
		report_finding(report, topic, LEVEL_NOTE,
			       "the locked-memory limit is %llu KiB, but CAP_IPC_LOCK lifts it for "
			       "this user",
			       kib);
	} else {
		report_finding(report, topic, LEVEL_WARNING,
			       "the locked-memory limit is only %llu KiB: large transfers go in "
			       "pieces, and larger regions cannot be registered",
			       kib);
	}
	if (limit.rlim_max == RLIM_INFINITY)
		report_remedy(report, "ulimit -l unlimited");
	else
		report_remedy(report, "raise `ulimit -l`: `* - memlock unlimited` in "
				      "/etc/security/limits.conf, LimitMEMLOCK=infinity for a "
				      "service, or --ulimit memlock=-1 for a container");
}

static bool ask_domain(struct fi_info *info, struct fi_keel_domain_totals *totals)
{
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	bool answered = false;

	if (fi_fabric(info->fabric_attr, &fabric, NULL))
		return false;
	if (!fi_domain(fabric, info, &domain, NULL)) {
		answered = !fi_get_val(&domain->fid, FI_KEEL_DOMAIN_TOTALS, totals);
		fi_close(&domain->fid);
	}
	fi_close(&fabric->fid);
	return answered;
}

static bool ask_any_domain(struct fi_keel_domain_totals *totals)
{
	struct fi_info *hints = fi_allocinfo(), *offers = NULL, *offer;
	bool answered = false;

	if (!hints)
		return false;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("keel");
	if (hints->fabric_attr->prov_name &&
	    !fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &offers)) {
		for (offer = offers; offer && !answered; offer = offer->next)
			answered = ask_domain(offer, totals);
		fi_freeinfo(offers);
	}
	fi_freeinfo(hints);
	return answered;
}

void check_registration_cache(struct report *report)
{
	const struct topic topic = { .check = "registration_cache" };
	struct fi_keel_domain_totals totals;

	if (!ask_any_domain(&totals))
		return;
	switch (totals.cache) {
	case FI_KEEL_CACHE_ON:
		report_finding(report, topic, LEVEL_OK, "the registration cache is on");
		break;
	case FI_KEEL_CACHE_OFF:
		report_finding(report, topic, LEVEL_NOTE,
			       "a setting turns the registration cache off, so each large transfer "
			       "copies or registers its buffer");
		report_remedy(report, "unset FI_KEEL_CACHE_SIZE FI_MR_CACHE_MAX_COUNT "
				      "FI_MR_CACHE_MONITOR");
		break;
	default:
		report_finding(report, topic, LEVEL_NOTE,
			       "keel cannot watch mappings here, so there is no registration cache "
			       "and each large transfer copies or registers its buffer");
		report_remedy(report, "use Linux 5.19 (6.10 on arm64) or later, RHEL 9.2, or RHEL "
				      "8.10 with no swap; "
				      "and allow userfaultfd in any seccomp profile");
	}
}

static bool kernel_copies_pinned_pages(void)
{
	struct utsname system;

	if (!uname(&system) && strverscmp(system.release, "5.12") >= 0)
		return true;
#if HAVE_DECL_IBV_IS_FORK_INITIALIZED
	return ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;
#else
	return false;
#endif
}

static bool verbs_guards_forks(void)
{
#if HAVE_DECL_IBV_IS_FORK_INITIALIZED
	return ibv_is_fork_initialized() == IBV_FORK_ENABLED;
#else
	return !ibv_fork_init();
#endif
}

void check_fork(struct report *report)
{
	const struct topic topic = { .check = "fork" };

	if (kernel_copies_pinned_pages()) {
		report_finding(report, topic, LEVEL_OK, "fork() is safe on this kernel");
	} else if (verbs_guards_forks()) {
		report_finding(report, topic, LEVEL_NOTE,
			       "this kernel needs fork protection, and keel turns it on; a child "
			       "lacks the pages that are registered");
		report_remedy(report, "use Linux 5.12 or later; until then set FI_PROVIDER=keel or "
				      "RDMAV_FORK_SAFE=1, so that it is on in time");
	} else {
		report_finding(report, topic, LEVEL_WARNING,
			       "this kernel needs fork protection, and keel could not turn it on: "
			       "fork() or system() can corrupt transfers");
		report_remedy(report, "export RDMAV_FORK_SAFE=1");
	}
}
