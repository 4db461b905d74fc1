/* SPDX-License-Identifier: BSD-2-Clause */
#include "launcher/keeper.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/cm.h"
#include "core/release.h"
#include "core/transport.h"
#include "launcher/netdev.h"

enum {
	TICK_MS = 1
};

/* By place in the table of processes. Place 0 is never used there, and is netlink's here. */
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

int sim_keep_world(pid_t command, int netlink)
{
	int status = 0;

	watched[0] = (struct pollfd){ .fd = netlink, .events = POLLIN };
	while (!waitpid(command, &status, WNOHANG)) {
		if (poll(watched, watched_count, TICK_MS) < 0)
			continue;
		if (watched[0].revents)
			sim_netdev_follow(netlink);
		sim_lock();
		watch_processes();
		sim_cm_retry();
		sim_transport_retry();
		sim_transport_run();
		sim_unlock();
	}
	return status;
}
