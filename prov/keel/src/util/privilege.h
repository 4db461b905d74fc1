/* SPDX-License-Identifier: BSD-2-Clause */
/* The process's capabilities. */
#ifndef KEEL_UTIL_PRIVILEGE_H
#define KEEL_UTIL_PRIVILEGE_H

#include <linux/capability.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* `capability` is CAP_NET_RAW, say. */
static inline bool keel_is_capable(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, caps) &&
	       (caps[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

/* Tests with mmap(): root in a user namespace has CAP_IPC_LOCK, but is still held to the limit. */
static inline bool keel_may_lock_beyond(size_t limit)
{
	size_t size = limit + (size_t)sysconf(_SC_PAGESIZE);
	void *area;

	if (!keel_is_capable(CAP_IPC_LOCK))
		return false;
	area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
	return area != MAP_FAILED && !munmap(area, size);
}

#endif
