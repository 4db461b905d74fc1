/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stands in for Criterion's runner under TSan, where that cannot start: it maps its arena at
 * addresses that TSan reserves. It takes --list and --filter, and reports in Criterion's words.
 */
#ifndef FABTESTS_RUNNER_H
#define FABTESTS_RUNNER_H

#define RUNNER_SKIPPED 77

void runner_add(const char *suite, const char *name, void (*run)(void), unsigned int seconds);
int runner_main(int argc, char **argv);

#ifdef __SANITIZE_THREAD__
#define DEFINE_TEST(suite, name, seconds)                                   \
	static void run_##suite##_##name(void);                             \
	__attribute__((constructor)) static void add_##suite##_##name(void) \
	{                                                                   \
		runner_add(#suite, #name, run_##suite##_##name, seconds);   \
	}                                                                   \
	static void run_##suite##_##name(void)
#define skip_test(reason) _exit(RUNNER_SKIPPED)
#else
#define DEFINE_TEST(suite, name, seconds) Test(suite, name, .timeout = (seconds))
#define skip_test(reason) cr_skip_test(reason)
#endif

#endif
