// SPDX-License-Identifier: BSD-2-Clause
#include "warden.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../mpi/harness.h"

struct order {
	void (*before)(void), (*during)(void);
};

static int channel;

long simulate(const char *command)
{
	long (*control)(const char *) = dlsym(dlopen(NULL, RTLD_NOW), "keel_sim_control");
	long result = control ? control(command) : -1;

	if (result < 0)
		errx(EXIT_FAILURE, "the simulator is absent, or refused \"%s\"", command);
	return result;
}

void nap(int ms)
{
	struct timespec left = { .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L };

	while (nanosleep(&left, &left))
		;
}

static const char *file_of(int rank)
{
	const char *folder = getenv("FABTESTS_FOLDER");
	static char path[PATH_MAX];

	if (!folder)
		errx(EXIT_FAILURE, "set FABTESTS_FOLDER to an empty folder");
	snprintf(path, sizeof(path), "%s/%d", folder, rank);
	return path;
}

void await_stopped(int rank)
{
	while (access(file_of(rank), F_OK))
		nap(2);
}

void continue_rank(int rank)
{
	if (unlink(file_of(rank)))
		err(EXIT_FAILURE, "rank %d is not stopped", rank);
}

void await_continue(void)
{
	while (!access(file_of(job.rank), F_OK))
		nap(2);
}

static void carry_out(const struct order *order, pid_t child)
{
	char command[32];

	if (order->before)
		order->before();
	snprintf(command, sizeof(command), "stop %d", (int)child);
	simulate(command);
	if (close(creat(file_of(job.rank), 0600)))
		err(EXIT_FAILURE, "%s", file_of(job.rank));
	order->during();
	kill(child, SIGCONT);
	if (!order->before)
		send(channel, "", 1, MSG_NOSIGNAL);
}

void warden_start(void)
{
	struct order order;
	int ends[2], status;
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		err(EXIT_FAILURE, "socketpair");
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "fork");
	channel = ends[!child];
	close(ends[!!child]);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		return;
	}
	while (read(channel, &order, sizeof(order)) == sizeof(order))
		carry_out(&order, child);
	if (waitpid(child, &status, 0) != child)
		err(EXIT_FAILURE, "waitpid");
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

void stop_later(void (*before)(void), void (*during)(void))
{
	const struct order order = { before, during };

	check(write(channel, &order, sizeof(order)) == sizeof(order), "the warden has gone");
}

void stop_now(void (*during)(void))
{
	char byte;

	stop_later(NULL, during);
	check(read(channel, &byte, 1) == 1, "the warden has gone");
}
