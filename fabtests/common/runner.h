/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The main() of each test program. It runs every test in a child process, and prints TAP.
 *
 *   PROGRAM [--list] [--filter GLOB]...
 *
 * Criterion's runner does not serve here. It cannot start under TSan, and it executes the program
 * again for each test: loading libfabric takes longer than most tests, above all in a guest.
 */
#ifndef FABTESTS_RUNNER_H
#define FABTESTS_RUNNER_H

struct test {
	const char *name;     /* SUITE/TEST */
	void (*run)(void);    /* passes if it returns, and its process then exits with 0 */
	unsigned int seconds; /* the time limit */
	struct test *next;
};

void runner_add(struct test *test);
_Noreturn void skip_test(const char *reason);

#define DEFINE_TEST(suite, name, seconds)                                                         \
	static void run_##suite##_##name(void);                                                   \
	__attribute__((constructor)) static void add_##suite##_##name(void)                       \
	{                                                                                         \
		static struct test test = { #suite "/" #name, run_##suite##_##name, seconds, 0 }; \
		runner_add(&test);                                                                \
	}                                                                                         \
	static void run_##suite##_##name(void)

#endif
