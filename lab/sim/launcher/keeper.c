/* SPDX-License-Identifier: BSD-2-Clause */
#include "launcher/keeper.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/channel.h"
#include "core/cm.h"
#include "core/release.h"
#include "core/transport.h"

/* RHEL 8's headers lack it. The number is the same on x86-64 and arm64. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

enum {
	TICK_MS = 1
};

/* Indexed like the table of processes. That never uses index 0, so here it is for the duties. */
static struct pollfd watched[SIM_MAX_OBJECTS];
static sim_ref watched_process[SIM_MAX_OBJECTS];
static nfds_t watched_count = 1;

static void watch_processes(void)
{
	for (uint32_t place = 1; place < sim_world->tables[SIM_PROCESS].end; place++) {
		struct sim_process *process = sim_at(SIM_PROCESS, place);
		struct pollfd *pidfd = &watched[place];
		bool ended;

		if (place == watched_count) {
			pidfd->fd = -1;
			watched_count++;
		}
		ended = pidfd->revents;
		if (watched_process[place] != process->object.ref) {
			if (pidfd->fd >= 0)
				close(pidfd->fd);
			*pidfd = (struct pollfd){ .fd = -1, .events = POLLIN };
			watched_process[place] = process->object.ref;
			if (process->object.ref)
				pidfd->fd = (int)syscall(SYS_pidfd_open, process->pid, 0);
			ended = pidfd->fd < 0 && errno == ESRCH;
		}
		if (ended && process->object.ref)
			sim_release_process(process);
	}
}

/* Orphans are adopted, so there may be other children to wait for than the command. */
static bool has_ended(pid_t command, int *status)
{
	pid_t child;

	while ((child = waitpid(-1, status, WNOHANG)) > 0) {
		if (child == command)
			return true;
	}
	return child < 0;
}

static pid_t parent_of(const char *pid)
{
	char path[NAME_MAX + 16], line[512] = "";
	const char *name_end;
	FILE *stat;

	snprintf(path, sizeof(path), "/proc/%s/stat", pid);
	stat = fopen(path, "re");
	if (!stat)
		return 0;
	name_end = fgets(line, sizeof(line), stat) ? strrchr(line, ')') : NULL;
	fclose(stat);
	/* The name is followed by the state, and then by the parent. */
	return name_end ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

/* Returns how many children there were. */
static int kill_children(void)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;
	int count = 0;

	while (processes && (entry = readdir(processes))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && parent_of(entry->d_name) == getpid() && !kill(pid, SIGKILL)) {
			waitpid(pid, NULL, 0);
			count++;
		}
	}
	if (processes)
		closedir(processes);
	return count;
}

int sim_keep_world(pid_t command, const struct sim_duties *duties)
{
	int status = 0;

	watched[0] = (struct pollfd){ .fd = duties->fd, .events = POLLIN };
	while (!has_ended(command, &status)) {
		if (poll(watched, watched_count, TICK_MS) < 0)
			continue;
		if (watched[0].revents)
			duties->on_readable(duties->fd);
		sim_lock();
		watch_processes();
		sim_cm_retry();
		sim_transport_end_overdue_break();
		duties->on_tick();
		sim_channel_ring_owed();
		sim_unlock();
	}
	/* A server that the command left behind would keep its TCP port from the next run. */
	while (waitpid(-1, NULL, WNOHANG) >= 0 &&
	       (kill_children() || waitpid(-1, NULL, WNOHANG) > 0))
		;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
