/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_among(long fd, const int *fds, size_t count)
{
	while (count && fds[count - 1] != fd)
		count--;
	return count;
}

/* opendir() would allocate. What is open beyond the process's limit is not the application's. */
static void close_all_but(const int *keep, size_t count)
{
	alignas(struct dirent64) char entries[4096];
	int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	const struct dirent64 *entry;
	long len;

	while ((len = syscall(SYS_getdents64, folder, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < len; at += entry->d_reclen) {
			char *end;
			long fd;

			entry = (const struct dirent64 *)&entries[at];
			fd = strtol(entry->d_name, &end, 10);
			if (!*end && fd != folder && fd < getdtablesize() &&
			    !is_among(fd, keep, count))
				syscall(SYS_close, fd);
		}
	}
}

pid_t keel_child_start(void (*run)(void), const int *keep, size_t count)
{
	pid_t parent = getpid(), child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);

	if (child)
		return child < 0 ? -errno : child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		kill(getpid(), SIGKILL);
	close_all_but(keep, count);
	run();
	for (;;)
		pause();
}

void keel_child_kill(pid_t child)
{
	kill(child, SIGKILL);
	waitpid(child, NULL, __WALL);
}
