/* SPDX-License-Identifier: BSD-2-Clause */
#include "launcher/child.h"

#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "core/world.h"

enum {
	EXIT_CANNOT_RUN = 127
};

static pid_t command;

void sim_extend_variable(const char *variable, const char *value, bool in_front)
{
	const char *old = getenv(variable);
	char *joined;

	if (old && *old
		    ? asprintf(&joined, "%s:%s", in_front ? value : old, in_front ? old : value) < 0
		    : !(joined = strdup(value)))
		errx(EXIT_FAILURE, "out of memory");
	setenv(variable, joined, 1);
	free(joined);
}

const char *sim_own_folder(void)
{
	static char self[PATH_MAX];

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		err(EXIT_FAILURE, "cannot find my own path");
	return dirname(self);
}

void sim_preload(const char *folder, const char *library, const char *make_target)
{
	char path[PATH_MAX + 32];

	if (strpbrk(folder, " :"))
		errx(EXIT_FAILURE,
		     "libraries in '%s' cannot be preloaded: build where the path has no "
		     "space or colon",
		     folder);
	snprintf(path, sizeof(path), "%s/.libs/%s", folder, library);
	if (access(path, R_OK))
		err(EXIT_FAILURE, "%s (run `make %s`)", path, make_target);
	sim_extend_variable("LD_PRELOAD", path, false);
}

void sim_export_world(int world)
{
	char path[48];

	/* The world has no name of its own, so nothing is left of it when this process is gone. */
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), world);
	setenv(SIM_WORLD_VARIABLE, path, 1);
}

static void pass_on(int number, siginfo_t *info, void *context)
{
	/* The terminal signals the command too. */
	if (info->si_code != SI_KERNEL)
		kill(command, number);
}

pid_t sim_start_command(char **argv)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	const struct sigaction action = { .sa_sigaction = pass_on,
					  .sa_flags = SA_SIGINFO | SA_RESTART };
	sigset_t all, before;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	/* The command can run, and have a signal sent here, before the handlers are installed. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	command = fork();
	if (command < 0)
		err(EXIT_FAILURE, "cannot start %s", argv[0]);
	if (!command) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		sigprocmask(SIG_SETMASK, &before, NULL);
		execvp(argv[0], argv);
		err(EXIT_CANNOT_RUN, "%s", argv[0]);
	}
	for (size_t i = 0; i < SIM_COUNT_OF(signals); i++)
		sigaction(signals[i], &action, NULL);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return command;
}
