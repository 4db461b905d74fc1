// SPDX-License-Identifier: BSD-2-Clause
/*
 * Exercises MPI on an even number of ranks, and checks every byte that arrives.
 *
 *	keel_mpi [TEXT]		runs the tests whose names or topics hold TEXT, or all but the slow
 *	keel_mpi threads	runs those that need MPI_THREAD_MULTIPLE
 */
#include <stdio.h>
#include <string.h>

#include "harness.h"
#include "tests.h"

static const struct {
	const char *name;
	const struct test *tests;
} topics[] = {
	{ "sizes", size_tests },
	{ "matching", matching_tests },
	{ "probe", probe_tests },
	{ "completion", completion_tests },
	{ "buffers", buffer_tests },
	{ "queues", queue_tests },
	{ "collectives", collective_tests },
	{ "one_sided", one_sided_tests },
	{ "threads", thread_tests },
	{ "slow", slow_tests },
};

static void run_test(const struct test *test)
{
	double start = MPI_Wtime();

	job.test = test->name;
	MPI_Comm_dup(MPI_COMM_WORLD, &job.comm);
	test->run();
	MPI_Barrier(MPI_COMM_WORLD);
	/* With mtl_ofi_thread_grouping, Open MPI 5.0 would close a CQ and go on reading it. */
	if (!job.threaded)
		MPI_Comm_free(&job.comm);

	if (job.rank == 0) {
		printf("ok %s (%.1f s)\n", test->name, MPI_Wtime() - start);
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	const char *filter = argc > 1 ? argv[1] : "";
	int count = 0, level;

	/* The others run without it, because an MPI then asks for another threading model. */
	job.threaded = !strcmp(filter, "threads");
	MPI_Init_thread(&argc, &argv, job.threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
			&level);
	MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job.size);
	job.test = "start-up";
	check(job.size % 2 == 0, "the number of ranks must be even, not %d", job.size);
	check(!job.threaded || level == MPI_THREAD_MULTIPLE, "the thread level is only %d", level);
	job.partner = (job.rank + job.size / 2) % job.size;
	job.leads = job.rank < job.partner;

	for (int i = 0; i < ARRAY_SIZE(topics); i++) {
		if (topics[i].tests == slow_tests && !*filter)
			continue;
		if ((topics[i].tests == thread_tests) != job.threaded)
			continue;
		for (const struct test *test = topics[i].tests; test->name; test++) {
			if (!strstr(test->name, filter) && !strstr(topics[i].name, filter))
				continue;
			run_test(test);
			count++;
		}
	}
	check(count, "no test's name holds '%s'", filter);

	if (job.rank == 0)
		printf("%d tests passed on %d ranks; rank 0 received %lld bytes\n", count, job.size,
		       (long long)job.received);
	MPI_Finalize();
	return 0;
}
