/* SPDX-License-Identifier: BSD-2-Clause */
/* What limits or slows the registration of memory. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "checks.h"

enum {
	/* keel pins at most an eighth of the limit for each use, so below this pieces get small. */
	AMPLE_LIMIT = 64 << 20
};

/* It tries, because root in a user namespace shows CAP_IPC_LOCK and is held to the limit. */
static bool can_lock(size_t size)
{
	void *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

	if (area == MAP_FAILED)
		return false;
	munmap(area, size);
	return true;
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

void check_registration_cache(struct report *report)
{
	report_finding(report, (struct topic){ .check = "registration_cache" }, LEVEL_NOTE,
		       "this version of keel has no registration cache, so each large transfer "
		       "registers its buffer; no setting changes that");
}
