/* SPDX-License-Identifier: BSD-2-Clause */
#include "spy.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../common/check.h"

#undef ibv_reg_mr

static struct region {
	const struct ibv_mr *mr;
	uintptr_t start;
	size_t len;
	int access;
} regions[4096];

static size_t region_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool watcher_is_held;

#define REAL(function) ((__typeof__(&(function)))dlvsym(RTLD_NEXT, #function, "IBVERBS_1.1"))

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	struct ibv_mr *mr = REAL(ibv_reg_mr)(pd, addr, length, access);

	if (!mr)
		return NULL;
	pthread_mutex_lock(&lock);
	require(region_count < ARRAY_SIZE(regions));
	regions[region_count++] = (struct region){ mr, (uintptr_t)addr, length, access };
	pthread_mutex_unlock(&lock);
	return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < region_count; i++) {
		if (regions[i].mr == mr)
			regions[i] = regions[--region_count];
	}
	pthread_mutex_unlock(&lock);
	return REAL(ibv_dereg_mr)(mr);
}

/* `byte` is NULL for any. */
size_t regions_over(const void *byte, int access)
{
	size_t count = 0;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < region_count; i++)
		count += (!byte || (uintptr_t)byte - regions[i].start < regions[i].len) &&
			 (regions[i].access & access) == access;
	pthread_mutex_unlock(&lock);
	return count;
}

size_t regions_with(int access)
{
	return regions_over(NULL, access);
}

static bool is_watcher(void)
{
	char name[16] = "";

	prctl(PR_GET_NAME, name);
	return !strcmp(name, "keel-watcher");
}

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	struct timespec span = { timeout / 1000, timeout % 1000 * 1000000L };
	int ret = (int)syscall(SYS_ppoll, fds, nfds, timeout < 0 ? NULL : &span, NULL, 0);

	while (watcher_is_held && is_watcher())
		sleep_ms(1);
	return ret;
}

void hold_watcher(bool held)
{
	watcher_is_held = held;
}
