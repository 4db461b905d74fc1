/* SPDX-License-Identifier: BSD-2-Clause */
#include "runner.h"

#include <fnmatch.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* Shared with the child, so that a test which exits early with 0 does not pass. */
struct outcome {
	bool returned;
	char skip_reason[128];
};

static struct outcome *outcome;
static struct test *all_tests, **last_test = &all_tests;
static volatile pid_t child;
static volatile sig_atomic_t timed_out;

void runner_add(struct test *test)
{
	*last_test = test;
	last_test = &test->next;
}

void skip_test(const char *reason)
{
	snprintf(outcome->skip_reason, sizeof(outcome->skip_reason), "%s", reason);
	_exit(0);
}

/* The parent keeps the time, since a test may be stopped or have blocked its signals. */
static void kill_child(int number)
{
	timed_out = true;
	kill(child, SIGKILL);
}

static _Noreturn void run_in_child(const struct test *test)
{
	must(prctl(PR_SET_PDEATHSIG, SIGKILL));
	signal(SIGALRM, SIG_DFL);
	require_eq(dup2(STDERR_FILENO, STDOUT_FILENO), STDOUT_FILENO);
	test->run();
	outcome->returned = true;
	/* Not _exit(): the sanitizers look for leaks at exit. */
	exit(0);
}

/* Returns the child's wait status. */
static int run(const struct test *test)
{
	int status;

	*outcome = (struct outcome){ 0 };
	timed_out = false;
	child = fork();
	require(child >= 0);
	if (!child)
		run_in_child(test);
	alarm(test->seconds);
	require_eq(waitpid(child, &status, 0), child);
	alarm(0);
	return status;
}

static bool passes(const struct test *test)
{
	int64_t start = now_ms();
	int status;

	fprintf(stderr, "running %s\n", test->name);
	status = run(test);
	if (!status && outcome->returned) {
		printf("ok - %s (%.2fs)\n", test->name, (double)(now_ms() - start) / 1000);
		return true;
	}
	if (!status && outcome->skip_reason[0]) {
		printf("ok - %s # SKIP %s\n", test->name, outcome->skip_reason);
		return true;
	}
	if (timed_out)
		printf("not ok - %s (still running after %u s)\n", test->name, test->seconds);
	else if (WIFSIGNALED(status))
		printf("not ok - %s (%s)\n", test->name, strsignal(WTERMSIG(status)));
	else
		printf("not ok - %s (exited with %d)\n", test->name, WEXITSTATUS(status));
	return false;
}

static bool matches_any(const char *name, char *const *globs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!fnmatch(globs[i], name, 0))
			return true;
	}
	return false;
}

/* Drops the tests that no glob matches, if there is any glob. Returns how many are left. */
static size_t filter_tests(char *const *globs, size_t count)
{
	size_t left = 0;

	for (struct test **link = &all_tests; *link;) {
		if (count && !matches_any((*link)->name, globs, count)) {
			*link = (*link)->next;
			continue;
		}
		link = &(*link)->next;
		left++;
	}
	return left;
}

static bool all_pass(size_t count)
{
	const struct sigaction on_alarm = { .sa_handler = kill_child, .sa_flags = SA_RESTART };
	bool passed = true;

	outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	require(outcome != MAP_FAILED);
	must(sigaction(SIGALRM, &on_alarm, NULL));
	/* A child would print again whatever is buffered. */
	setlinebuf(stdout);
	printf("1..%zu\n", count);
	for (const struct test *test = all_tests; test; test = test->next)
		passed &= passes(test);
	return passed;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "list", no_argument, NULL, 'l' },
		{ "filter", required_argument, NULL, 'f' },
		{ 0 },
	};
	size_t glob_count = 0, count;
	bool listing = false;
	char *globs[argc];
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1 && option != '?') {
		if (option == 'l')
			listing = true;
		else
			globs[glob_count++] = optarg;
	}
	if (option == '?' || optind < argc) {
		fprintf(stderr, "usage: %s [--list] [--filter GLOB]...\n", argv[0]);
		return 2;
	}

	count = filter_tests(globs, glob_count);
	if (!count) {
		fprintf(stderr, "%s: no test matches; see --list\n", argv[0]);
		return 2;
	}
	if (!listing)
		return !all_pass(count);
	for (const struct test *test = all_tests; test; test = test->next)
		puts(test->name);
	return 0;
}
