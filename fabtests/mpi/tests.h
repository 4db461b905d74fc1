/* SPDX-License-Identifier: BSD-2-Clause */
/* Each topic is one file, which exports its tests as a table that ends with an empty entry. */
#ifndef MPI_TESTS_H
#define MPI_TESTS_H

struct test {
	const char *name;
	void (*run)(void); /* called by every rank */
};

#define TEST(function)                                \
	{                                             \
		.name = #function, .run = (function), \
	}

extern const struct test size_tests[];
extern const struct test slow_tests[];
extern const struct test matching_tests[];
extern const struct test probe_tests[];
extern const struct test completion_tests[];
extern const struct test buffer_tests[];
extern const struct test queue_tests[];
extern const struct test collective_tests[];
extern const struct test one_sided_tests[];
extern const struct test thread_tests[];

#endif
