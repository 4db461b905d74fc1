// SPDX-License-Identifier: BSD-2-Clause
/* Collectives, in which every rank talks to several others at once. */
#include "harness.h"
#include "tests.h"

static const int sizes[] = { EACH_PROTOCOL };

static void broadcast_reaches_every_rank_from_every_root(void)
{
	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		for (int root = 0; root < job.size; root++) {
			void *buffer = buffer_alloc(sizes[i]);

			if (job.rank == root)
				fill(buffer, sizes[i], i);
			MPI_Bcast(buffer, sizes[i], MPI_BYTE, root, job.comm);
			verify(buffer, sizes[i], root, i);
			buffer_free(buffer, sizes[i]);
		}
	}
}

/* Element i of rank r is i + r. */
static void check_sums(const int *sums, int count, int ranks)
{
	for (int i = 0; i < count; i++) {
		int expected = ranks * i + ranks * (ranks - 1) / 2;

		check(sums[i] == expected, "sum %d is %d, not %d", i, sums[i], expected);
	}
}

static void reductions_add_every_rank_once(void)
{
	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		int count = sizes[i] / (int)sizeof(int);
		int *terms = buffer_alloc(sizes[i]);
		int *sums = buffer_alloc(sizes[i]);
		MPI_Request request;

		for (int j = 0; j < count; j++)
			terms[j] = j + job.rank;
		MPI_Reduce(terms, sums, count, MPI_INT, MPI_SUM, 0, job.comm);
		if (job.rank == 0)
			check_sums(sums, count, job.size);

		MPI_Scan(terms, sums, count, MPI_INT, MPI_SUM, job.comm);
		check_sums(sums, count, job.rank + 1);

		MPI_Iallreduce(MPI_IN_PLACE, terms, count, MPI_INT, MPI_SUM, job.comm, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		check_sums(terms, count, job.size);
		buffer_free(sums, sizes[i]);
		buffer_free(terms, sizes[i]);
	}
}

static void all_to_all_and_all_gather_place_every_block(void)
{
	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t block = sizes[i], total = block * job.size;
		char *out = buffer_alloc(total);
		char *in = buffer_alloc(total);

		for (int rank = 0; rank < job.size; rank++)
			fill(out + rank * block, sizes[i], rank);
		MPI_Alltoall(out, sizes[i], MPI_BYTE, in, sizes[i], MPI_BYTE, job.comm);
		for (int rank = 0; rank < job.size; rank++)
			verify(in + rank * block, sizes[i], rank, job.rank);

		fill(out, sizes[i], job.size);
		MPI_Allgather(out, sizes[i], MPI_BYTE, in, sizes[i], MPI_BYTE, job.comm);
		for (int rank = 0; rank < job.size; rank++)
			verify(in + rank * block, sizes[i], rank, job.size);
		buffer_free(in, total);
		buffer_free(out, total);
	}
}

static void split_communicators_reduce_apart(void)
{
	MPI_Comm pair;
	int sum;

	MPI_Comm_split(job.comm, job.leads ? job.rank : job.partner, job.rank, &pair);
	MPI_Allreduce(&job.rank, &sum, 1, MPI_INT, MPI_SUM, pair);
	check(sum == job.rank + job.partner, "the sum of the pair's ranks is %d", sum);
	MPI_Comm_free(&pair);
}

const struct test collective_tests[] = {
	TEST(broadcast_reaches_every_rank_from_every_root),
	TEST(reductions_add_every_rank_once),
	TEST(all_to_all_and_all_gather_place_every_block),
	TEST(split_communicators_reduce_apart),
	{ 0 },
};
