/* SPDX-License-Identifier: BSD-2-Clause */
#include "config.h"

#include "nic/fork.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

/* rdma-core 35 has these. keel may run with a later one than it was built with. */
#if !HAVE_DECL_IBV_IS_FORK_INITIALIZED
enum ibv_fork_status {
	IBV_FORK_DISABLED,
	IBV_FORK_ENABLED,
	IBV_FORK_UNNEEDED,
};

enum ibv_fork_status ibv_is_fork_initialized(void);
#endif
#pragma weak ibv_is_fork_initialized

static atomic_bool fork_is_guarded;

/* A libibverbs that cannot tell is taken to be guarding. */
static enum ibv_fork_status fork_status(void)
{
	return ibv_is_fork_initialized ? ibv_is_fork_initialized() : IBV_FORK_ENABLED;
}

/* Linux 5.12 copies pinned pages at a fork. libibverbs knows of backports, but only by netlink. */
static bool fork_needs_guard(void)
{
	struct utsname system;

	if (!uname(&system) && strverscmp(system.release, "5.12") >= 0)
		return false;
	return fork_status() != IBV_FORK_UNNEEDED;
}

bool keel_fork_allows_lasting_pins(void)
{
	return !fork_needs_guard() && fork_status() != IBV_FORK_ENABLED;
}

int keel_fork_guard(void)
{
	int ret;

	if (fork_is_guarded || !fork_needs_guard())
		return 0;
	ret = -abs(ibv_fork_init());
	if (!ret)
		fork_is_guarded = true;
	return ret;
}

void keel_fork_guard_if_named(const char *providers)
{
	if (providers && *providers != '^' && strcasestr(providers, "keel"))
		keel_fork_guard();
}

/* Before libfabric 1.19, the verbs provider makes a QP as soon as the plug-ins have been loaded. */
__attribute__((constructor)) static void guard_fork_at_load(void)
{
	keel_fork_guard_if_named(getenv("FI_PROVIDER"));
}

/*
 * With RDMAV_HUGEPAGES_SAFE, libibverbs reads /proc/self/smaps at each registration, so that waits
 * until a huge page is met. ibv_fork_init() looks for the variable at each call. It is shown a copy
 * of the environment, which is never freed, because setenv() would race with any thread's getenv().
 */
static void guard_huge_pages(void)
{
	static char **copy;
	char **original = environ;
	size_t count = 0;

	while (original && original[count])
		count++;
	copy = calloc(count + 2, sizeof(*copy));
	if (!copy)
		return;
	for (size_t i = 0; i < count; i++)
		copy[i] = original[i];
	copy[count] = "RDMAV_HUGEPAGES_SAFE=1";
	environ = copy;
	ibv_fork_init();
	environ = original;
}

/*
 * libibverbs miscounts a range after its madvise() has failed there, and then leaves it unguarded.
 * So the causes are ruled out first: a hole, and an edge inside a huge page.
 */
static bool prepare_guarded_range(void *addr, size_t len)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t lead = (uintptr_t)addr % (size_t)sysconf(_SC_PAGESIZE);
	char *start = (char *)addr - lead;

	if (msync(start, lead + len, MS_ASYNC))
		return false;
	if (madvise(start, lead + len, MADV_DONTFORK) && errno == EINVAL)
		pthread_once(&once, guard_huge_pages);
	return true;
}

struct ibv_mr *keel_fork_reg_mr(struct ibv_pd *pd, void *addr, size_t len, int access)
{
	if (fork_is_guarded && !prepare_guarded_range(addr, len)) {
		errno = EFAULT;
		return NULL;
	}
	/* The function, not the macro of that name, which would need a newer libibverbs. */
	return (ibv_reg_mr)(pd, addr, len, access);
}
