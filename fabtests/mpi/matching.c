// SPDX-License-Identifier: BSD-2-Clause
/* Which receive takes which message: order, wildcards, sources and communicators. */
#include <stdlib.h>

#include "harness.h"
#include "tests.h"

enum {
	COUNT = 40,
	TAG = 7
};

/* Small messages follow large ones, which they would overtake with a queue for each protocol. */
static int mixed_size(int number)
{
	static const int sizes[] = { SIZE_RENDEZVOUS, 0, EAGER_LIMIT + 1, SIZE_INLINE, SIZE_EAGER };

	return sizes[number % ARRAY_SIZE(sizes)];
}

/* The messages share one tag, and the receives cycle through every way of asking for it. */
static void exchange_under_one_tag(bool expected)
{
	MPI_Request sends[COUNT], receives[COUNT];
	MPI_Status statuses[COUNT];
	void *in[COUNT], *out[COUNT];

	for (int phase = 0; phase < 2; phase++) {
		bool posting = expected == (phase == 0);

		for (int i = 0; i < COUNT; i++) {
			if (posting) {
				in[i] = buffer_alloc(SIZE_RENDEZVOUS);
				MPI_Irecv(in[i], SIZE_RENDEZVOUS, MPI_BYTE,
					  i & 1 ? MPI_ANY_SOURCE : job.partner,
					  i & 2 ? MPI_ANY_TAG : TAG, job.comm, &receives[i]);
			} else {
				out[i] = buffer_alloc(mixed_size(i));
				fill(out[i], mixed_size(i), i);
				MPI_Isend(out[i], mixed_size(i), MPI_BYTE, job.partner, TAG,
					  job.comm, &sends[i]);
			}
		}
		/* meet_partner()'s own message would match a wildcard. */
		MPI_Barrier(MPI_COMM_WORLD);
	}

	MPI_Waitall(COUNT, receives, statuses);
	for (int i = 0; i < COUNT; i++) {
		check_status(&statuses[i], job.partner, TAG, mixed_size(i));
		verify(in[i], mixed_size(i), job.partner, i);
		buffer_free(in[i], SIZE_RENDEZVOUS);
		MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
		buffer_free(out[i], mixed_size(i));
	}
}

static void mixed_sizes_match_posted_receives_in_order(void)
{
	exchange_under_one_tag(true);
}

static void mixed_sizes_wait_unexpected_in_order(void)
{
	exchange_under_one_tag(false);
}

static void wildcards_report_the_source_and_keep_its_order(void)
{
	void *buffer = buffer_alloc(SIZE_RENDEZVOUS);
	int *next = calloc(job.size, sizeof(*next));
	MPI_Status status;

	check(next, "out of memory");
	for (int i = 0; job.rank != 0 && i < COUNT; i++)
		send_checked(mixed_size(i), 0, i);

	for (int i = 0; job.rank == 0 && i < COUNT * (job.size - 1); i++) {
		int source, number;

		MPI_Recv(buffer, SIZE_RENDEZVOUS, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, job.comm,
			 &status);
		source = status.MPI_SOURCE;
		check(source > 0 && source < job.size, "a message came from rank %d", source);
		number = next[source]++;
		check_status(&status, source, number, mixed_size(number));
		verify(buffer, mixed_size(number), source, number);
	}
	free(next);
	buffer_free(buffer, SIZE_RENDEZVOUS);
}

/* Each rank's message to itself is the oldest that it holds, and is asked for last. */
static void directed_receives_pass_over_other_sources(void)
{
	struct message *out = calloc(job.size, sizeof(*out));

	check(out, "out of memory");
	for (int i = 0; i < job.size; i++)
		start_send(&out[i], SIZE_EAGER, (job.rank + i) % job.size, TAG);
	MPI_Barrier(job.comm);
	for (int i = 1; i <= job.size; i++)
		receive_checked(SIZE_EAGER, (job.rank + i) % job.size, TAG);
	for (int i = 0; i < job.size; i++)
		finish_send(&out[i]);
	free(out);
}

static void wildcards_stay_within_their_communicator(void)
{
	MPI_Request wildcard;
	MPI_Comm other;
	int value = -1;

	MPI_Comm_dup(job.comm, &other);
	MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, other, &wildcard);
	meet_partner();
	MPI_Send(&job.rank, 1, MPI_INT, job.partner, TAG, other);
	MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
	check(value == job.partner, "the wildcard received %d, not %d", value, job.partner);
	MPI_Comm_free(&other);
}

static void sends_to_self_arrive(void)
{
	static const int sizes[] = { 0, EACH_PROTOCOL, CHUNK_SIZE + 1 };
	struct message message;

	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		start_receive(&message, sizes[i], job.rank, i);
		send_checked(sizes[i], job.rank, i);
		finish_receive(&message);

		start_send(&message, sizes[i], job.rank, i);
		receive_checked(sizes[i], job.rank, i);
		finish_send(&message);
	}
}

const struct test matching_tests[] = {
	TEST(mixed_sizes_match_posted_receives_in_order),
	TEST(mixed_sizes_wait_unexpected_in_order),
	TEST(wildcards_report_the_source_and_keep_its_order),
	TEST(directed_receives_pass_over_other_sources),
	TEST(wildcards_stay_within_their_communicator),
	TEST(sends_to_self_arrive),
	{ 0 },
};
