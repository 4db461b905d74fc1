/* SPDX-License-Identifier: BSD-2-Clause */
#include "runner.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static struct test {
	const char *suite;
	const char *name;
	void (*run)(void);
	unsigned int seconds;
} tests[1024];

static size_t test_count;

void runner_add(const char *suite, const char *name, void (*run)(void), unsigned int seconds)
{
	require(test_count < ARRAY_SIZE(tests));
	tests[test_count++] = (struct test){ suite, name, run, seconds };
}

static bool passes(const struct test *test)
{
	int64_t start = now_ms();
	bool skipped;
	pid_t child;
	int status;

	fprintf(stderr, "[RUN ] %s::%s\n", test->suite, test->name);
	child = fork();
	require(child >= 0);
	if (!child) {
		alarm(test->seconds);
		test->run();
		exit(0);
	}
	require_eq(waitpid(child, &status, 0), child);
	skipped = WIFEXITED(status) && WEXITSTATUS(status) == RUNNER_SKIPPED;
	if (status && !skipped) {
		fprintf(stderr, "[FAIL] %s::%s: (wait status %#x)\n", test->suite, test->name,
			status);
		return false;
	}
	fprintf(stderr, "[%s] %s::%s: (%.2fs)\n", skipped ? "SKIP" : "PASS", test->suite,
		test->name, (double)(now_ms() - start) / 1000);
	return true;
}

int runner_main(int argc, char **argv)
{
	bool listing = false, failed = false;
	const char *filter = "*";
	char path[256];

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--list"))
			listing = true;
		else if (!strcmp(argv[i], "--filter") && i + 1 < argc)
			filter = argv[++i];
	}
	for (const struct test *test = tests; test < tests + test_count; test++) {
		snprintf(path, sizeof(path), "%s/%s", test->suite, test->name);
		if (listing)
			printf("%s: 1 test\n- %s\n", test->suite, test->name);
		else if (!fnmatch(filter, path, 0))
			failed |= !passes(test);
	}
	return failed;
}

#ifdef __SANITIZE_THREAD__
int main(int argc, char **argv)
{
	return runner_main(argc, argv);
}
#endif
