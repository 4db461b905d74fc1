// SPDX-License-Identifier: BSD-2-Clause
/* MPI_THREAD_MULTIPLE: several threads of each rank. */
#include <pthread.h>

#include "harness.h"
#include "tests.h"

enum {
	THREADS = 4,
	ROUNDS = 30,
	BATCH = 6,
	PER_THREAD = ROUNDS * BATCH,
};

static int size_of(int tag)
{
	static const int sizes[] = { EACH_PROTOCOL };

	return sizes[tag % ARRAY_SIZE(sizes)];
}

/* Each is given the first of its own tags. */
static void run_threads(void *(*run)(void *))
{
	pthread_t threads[THREADS];
	int first_tags[THREADS];

	for (int i = 0; i < THREADS; i++) {
		first_tags[i] = i * PER_THREAD;
		check(!pthread_create(&threads[i], NULL, run, &first_tags[i]), "no thread");
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* Every other round sends first, so that messages are both expected and unexpected. */
static void *exchange_batches(void *first_tag)
{
	struct message in[BATCH], out[BATCH];

	for (int round = 0, tag = *(int *)first_tag; round < ROUNDS; round++, tag += BATCH) {
		for (int i = 0; i < BATCH && round % 2; i++)
			start_receive(&in[i], size_of(tag + i), job.partner, tag + i);
		for (int i = 0; i < BATCH; i++)
			start_send(&out[i], size_of(tag + i), job.partner, tag + i);
		for (int i = 0; i < BATCH; i++) {
			if (!(round % 2))
				start_receive(&in[i], size_of(tag + i), job.partner, tag + i);
			finish_receive(&in[i]);
		}
		for (int i = 0; i < BATCH; i++)
			finish_send(&out[i]);
	}
	return NULL;
}

static void four_threads_exchange_messages_both_ways(void)
{
	run_threads(exchange_batches);
}

static _Atomic int times_received[THREADS * PER_THREAD];

static void claim_any(void)
{
	MPI_Message claim;
	MPI_Status status;
	void *data;
	int tag;

	MPI_Mprobe(job.partner, MPI_ANY_TAG, job.comm, &claim, &status);
	tag = status.MPI_TAG;
	check(tag < ARRAY_SIZE(times_received) && !times_received[tag]++, "message %d again", tag);
	data = buffer_alloc(size_of(tag));
	MPI_Mrecv(data, size_of(tag), MPI_BYTE, &claim, &status);
	check_status(&status, job.partner, tag, size_of(tag));
	verify(data, size_of(tag), job.partner, tag);
	buffer_free(data, size_of(tag));
}

static void *send_or_claim(void *first_tag)
{
	for (int i = 0, tag = *(int *)first_tag; i < PER_THREAD; i++, tag++) {
		if (job.leads)
			claim_any();
		else
			send_checked(size_of(tag), job.partner, tag);
	}
	return NULL;
}

static void four_threads_that_probe_for_any_message_each_claim_other_ones(void)
{
	run_threads(send_or_claim);
}

static MPI_Comm own_comms[THREADS];

static void *exchange_on_own_communicator(void *first_tag)
{
	MPI_Comm comm = own_comms[*(int *)first_tag / PER_THREAD];

	for (int tag = *(int *)first_tag, end = tag + 2 * ROUNDS; tag < end; tag++) {
		void *out = buffer_alloc(size_of(tag)), *in = buffer_alloc(size_of(tag));

		fill(out, size_of(tag), tag);
		MPI_Sendrecv(out, size_of(tag), MPI_BYTE, job.partner, tag, in, size_of(tag),
			     MPI_BYTE, job.partner, tag, comm, MPI_STATUS_IGNORE);
		verify(in, size_of(tag), job.partner, tag);
		buffer_free(out, size_of(tag));
		buffer_free(in, size_of(tag));
	}
	return NULL;
}

/* An MPI may then give each thread an endpoint or a context of its own. */
static void four_threads_exchange_messages_on_a_communicator_each(void)
{
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_dup(job.comm, &own_comms[i]);
	run_threads(exchange_on_own_communicator);
}

const struct test thread_tests[] = {
	TEST(four_threads_exchange_messages_both_ways),
	TEST(four_threads_that_probe_for_any_message_each_claim_other_ones),
	TEST(four_threads_exchange_messages_on_a_communicator_each),
	{ 0 },
};
