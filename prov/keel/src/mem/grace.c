/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/grace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Linux builds a CPU clock's id from the complement of a thread's id, and these. */
enum {
	CLOCK_USER_TIME = 1,
	CLOCK_OF_THREAD = 4,
	CLOCK_ID_SHIFT = 3,
};

struct keel_grace_thread {
	pid_t thread;
	int64_t user_time;
};

/* Negative if unknown. The figure in /proc will not do: it is scaled, and grows in the kernel. */
static int64_t user_time(pid_t thread)
{
	unsigned int id = ~(unsigned int)thread << CLOCK_ID_SHIFT;
	struct timespec time;

	if (clock_gettime((clockid_t)(id | CLOCK_OF_THREAD | CLOCK_USER_TIME), &time))
		return -1;
	return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static bool is_asleep_or_gone(pid_t thread)
{
	char path[64], text[128];
	const char *name_end;
	ssize_t len;
	int fd;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", thread);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT;
	len = read(fd, text, sizeof(text) - 1);
	close(fd);
	if (len <= 0)
		return false;
	text[len] = '\0';
	name_end = strrchr(text, ')');
	return name_end && strlen(name_end) > 2 && strchr("STtZX", name_end[2]);
}

static bool is_cleared(const struct keel_grace_thread *pending)
{
	return pending->thread == syscall(SYS_gettid) ||
	       (pending->user_time >= 0 && user_time(pending->thread) > pending->user_time) ||
	       is_asleep_or_gone(pending->thread);
}

static size_t count_threads(DIR *tasks)
{
	struct stat status;

	return fstat(dirfd(tasks), &status) || status.st_nlink < 2 ? 0 : status.st_nlink - 2;
}

/* A listing can skip a thread when another exits, so it counts only if the numbers agree. */
static bool list_threads(struct keel_grace *grace, DIR *tasks, pid_t exempt)
{
	size_t expected = count_threads(tasks), listed = 0;
	const struct dirent *task;

	grace->pending = expected ? calloc(expected, sizeof(*grace->pending)) : NULL;
	if (!grace->pending)
		return false;
	while ((task = readdir(tasks))) {
		pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);

		if (thread && ++listed <= expected && thread != exempt)
			grace->pending[grace->count++] =
				(struct keel_grace_thread){ thread, user_time(thread) };
	}
	return listed == expected && count_threads(tasks) == expected;
}

bool keel_grace_begin(struct keel_grace *grace, pid_t exempt)
{
	DIR *tasks = opendir("/proc/self/task");
	bool listed;

	keel_grace_abandon(grace);
	if (!tasks)
		return false;
	listed = list_threads(grace, tasks, exempt);
	closedir(tasks);
	if (!listed)
		keel_grace_abandon(grace);
	return listed;
}

bool keel_grace_is_over(struct keel_grace *grace)
{
	size_t left = 0;

	for (size_t i = 0; i < grace->count; i++) {
		if (!is_cleared(&grace->pending[i]))
			grace->pending[left++] = grace->pending[i];
	}
	grace->count = left;
	return !left;
}

void keel_grace_abandon(struct keel_grace *grace)
{
	free(grace->pending);
	*grace = (struct keel_grace){ 0 };
}
