// SPDX-License-Identifier: BSD-2-Clause
/*
 * Every rank exchanges messages with every other, before and after a fault.
 *
 *	mpi_ports COMMAND	rank 0 runs COMMAND in a shell, in between
 */
#include <stdio.h>
#include <stdlib.h>

#include "../mpi/harness.h"

static void exchange_with_all(int length)
{
	for (int step = 1; step < job.size; step++) {
		struct message out;

		start_send(&out, length, (job.rank + step) % job.size, step);
		receive_checked(length, (job.rank + job.size - step) % job.size, step);
		finish_send(&out);
	}
}

static void exchange_each_size(void)
{
	static const int lengths[] = { EACH_PROTOCOL };

	for (int i = 0; i < ARRAY_SIZE(lengths); i++)
		exchange_with_all(lengths[i]);
	MPI_Barrier(job.comm);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	job.comm = MPI_COMM_WORLD;
	MPI_Comm_rank(job.comm, &job.rank);
	MPI_Comm_size(job.comm, &job.size);
	job.test = "before the fault";
	check(argc == 2, "give a command");
	exchange_each_size();

	job.test = "after the fault";
	/* NOLINTNEXTLINE(cert-env33-c): running the caller's command is the point. */
	check(job.rank || !system(argv[1]), "'%s' failed", argv[1]);
	MPI_Barrier(job.comm);
	exchange_each_size();
	if (job.rank == 0)
		printf("2 tests passed on %d ranks; rank 0 received %lld bytes\n", job.size,
		       (long long)job.received);
	MPI_Finalize();
	return 0;
}
