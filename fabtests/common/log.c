/* SPDX-License-Identifier: BSD-2-Clause */
#include "log.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "check.h"

static int captured = -1, real_stderr = -1;

static char *log_read(void)
{
	static char text[1 << 16];
	ssize_t len = pread(captured, text, sizeof(text) - 1, 0);

	text[MAX(len, 0)] = '\0';
	return text;
}

/* So that the test's log still shows them. */
static void log_replay(void)
{
	dup2(real_stderr, STDERR_FILENO);
	fputs(log_read(), stderr);
}

/* A test that fails aborts, and has written the reason there too. abort() is synchronous. */
static void replay_at_abort(int number)
{
	log_replay();
}

void log_capture(void)
{
	must(setenv("FI_LOG_LEVEL", "warn", 1));
	captured = memfd_create("log", MFD_CLOEXEC);
	real_stderr = dup(STDERR_FILENO);
	require(captured >= 0 && real_stderr >= 0);
	require_eq(dup2(captured, STDERR_FILENO), STDERR_FILENO);
	must(atexit(log_replay));
	must(sigaction(SIGABRT, &(struct sigaction){ .sa_handler = replay_at_abort }, NULL));
}

int log_count(const char *text)
{
	char *rest = log_read(), *line;
	int count = 0;

	while ((line = strsep(&rest, "\n")))
		count += strstr(line, ":keel:") && strstr(line, text);
	return count;
}
