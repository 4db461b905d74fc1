// SPDX-License-Identifier: BSD-2-Clause
/*
 * MPI jobs that lose and repeat nothing, on the simulator. Each is a whole job, since some are
 *about its first message or its end. Each takes two ranks, but the last takes four.
 *
 *	mpi_loss JOB
 *
 * FABTESTS_STOP_MS is the length of a stop, and FABTESTS_MIB what is sent before a barrier.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../mpi/harness.h"
#include "warden.h"

enum {
	FLAG_ROUNDS = 40,
	MESSAGES = 300,
	/* The other rank has begun to wait for a stopped one by then. */
	HEAD_START_MS = 300,
};

static struct message messages[2][MESSAGES];

static int number_from(const char *variable, int usual)
{
	const char *text = getenv(variable);

	return text ? (int)strtol(text, NULL, 0) : usual;
}

static int stop_ms(void)
{
	return number_from("FABTESTS_STOP_MS", 4000);
}

/* MPI's own waits spin. */
static void nap_until_complete(MPI_Request request)
{
	for (int done = 0; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), !done;)
		nap(1);
}

static void put_flag(MPI_Win window, int round)
{
	static const char *const breaks[] = { "break-qp 1 after", "break-qp 1 after both" };
	const int64_t value = round + 1;

	simulate(breaks[round % 2]);
	MPI_Put(&value, 1, MPI_INT64_T, job.partner, 0, 1, MPI_INT64_T, window);
	MPI_Win_flush(job.partner, window);
	send_checked(SIZE_INLINE, job.partner, round);
}

static void poll_and_reset_flag(MPI_Win window, volatile int64_t *flag, int round)
{
	/* A put that travels as a message needs the target's progress. */
	for (int found; *flag != round + 1; MPI_Win_sync(window))
		MPI_Iprobe(job.partner, round, job.comm, &found, MPI_STATUS_IGNORE);
	*flag = 0;
	receive_checked(SIZE_INLINE, job.partner, round);
	MPI_Win_sync(window);
	check(!*flag, "the flag of round %d came back after it was reset", round);
}

static void a_flag_stays_reset(void)
{
	static int64_t flag;
	MPI_Win window;

	MPI_Win_create(&flag, sizeof(flag), 1, MPI_INFO_NULL, job.comm, &window);
	MPI_Win_lock_all(0, window);
	for (int round = 0; round < FLAG_ROUNDS; round++) {
		meet_partner();
		if (!job.leads) {
			/* So that the put is the next work request, and no ack of the meeting's. */
			nap(5);
			put_flag(window, round);
		} else {
			poll_and_reset_flag(window, &flag, round);
		}
	}
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	check(simulate("count broken-qps") >= FLAG_ROUNDS / 2, "too few connections broke");
}

/* The messages share a buffer, in which each begins one byte further. */
static void isends_before_a_barrier_complete(void)
{
	enum {
		GROUP = 128,
		DISTINCT = 4001,
		SOURCE_SIZE = DISTINCT + INJECT_LIMIT
	};
	const int count = number_from("FABTESTS_MIB", 16) * (CHUNK_SIZE / INJECT_LIMIT);
	MPI_Request *requests = buffer_alloc(count * sizeof(MPI_Request));
	char *source = buffer_alloc(SOURCE_SIZE),
	     (*in)[INJECT_LIMIT] = buffer_alloc(GROUP * sizeof(*in));

	fill(source, SOURCE_SIZE, 0);
	MPI_Bcast(source, SOURCE_SIZE, MPI_BYTE, 0, job.comm);
	for (int i = 0; !job.leads && i < count; i++)
		MPI_Isend(source + i % DISTINCT, INJECT_LIMIT, MPI_BYTE, job.partner, 0, job.comm,
			  &requests[i]);
	MPI_Barrier(job.comm);
	for (int first = 0; job.leads && first < count; first += GROUP) {
		for (int i = 0; i < GROUP; i++)
			MPI_Irecv(in[i], INJECT_LIMIT, MPI_BYTE, job.partner, 0, job.comm,
				  &requests[i]);
		MPI_Waitall(GROUP, requests, MPI_STATUSES_IGNORE);
		for (int i = 0; i < GROUP; i++)
			check(!memcmp(in[i], source + (first + i) % DISTINCT, INJECT_LIMIT),
			      "message %d is wrong", first + i);
		job.received += GROUP * sizeof(*in);
	}
	if (!job.leads)
		MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
	buffer_free(in, GROUP * sizeof(*in));
	buffer_free(source, SOURCE_SIZE);
	buffer_free(requests, count * sizeof(MPI_Request));
}

static int size_of(int number)
{
	static const int sizes[] = { EACH_PROTOCOL };

	return sizes[number % ARRAY_SIZE(sizes)];
}

static void exchange(void)
{
	for (int i = 0; i < MESSAGES; i++) {
		start_receive(&messages[0][i], size_of(i), job.partner, i);
		start_send(&messages[1][i], size_of(i), job.partner, i);
	}
	for (int i = 0; i < MESSAGES; i++) {
		nap_until_complete(messages[0][i].request);
		finish_receive(&messages[0][i]);
		finish_send(&messages[1][i]);
	}
}

static void give_head_start(void)
{
	nap(HEAD_START_MS);
}

static void outlast_timeout(void)
{
	nap(stop_ms());
}

/*
 * One rank of a whole job is stopped first and continued last, so the other waits for it all along.
 */
static void outlast_partner(void)
{
	await_stopped(job.partner);
	outlast_timeout();
	give_head_start();
}

static void follow_partner(void)
{
	await_stopped(job.partner);
	give_head_start();
}

/* Both ranks' requests are held back, so their QPs last. */
static void await_requests(void)
{
	for (int looks = 0; looks < 10; nap(10))
		looks = simulate("count qps") >= 2 ? looks + 1 : 0;
}

static void release_and_outlast_timeout(void)
{
	simulate("hold-requests 0");
	outlast_timeout();
}

static void release_and_outlast_partner(void)
{
	simulate("hold-requests 0");
	outlast_partner();
}

/* MPICH makes first contact within MPI_Init(), so these two come before that. */
static void stop_rank_at_first_contact(void)
{
	simulate("hold-requests 1000");
	if (job.rank == 1)
		stop_later(await_requests, release_and_outlast_timeout);
}

static void stop_job_at_first_contact(void)
{
	simulate("hold-requests 1000");
	if (job.rank == 1)
		stop_later(await_requests, release_and_outlast_partner);
	else
		stop_later(follow_partner, outlast_timeout);
}

static void one_rank_is_stopped_before_first_contact(void)
{
	if (job.leads) {
		await_stopped(job.partner);
		check(!simulate("count qps"), "this MPI has made contact in MPI_Init");
	} else {
		stop_now(outlast_timeout);
	}
	exchange();
}

static void the_job_is_stopped_in_a_reconnection(void)
{
	meet_partner();
	if (job.leads) {
		await_stopped(job.partner);
		simulate("break-qp 10 after both");
		stop_later(give_head_start, outlast_timeout);
	} else {
		stop_now(outlast_partner);
	}
	exchange();
	check(simulate("count broken-qps") == 1, "no connection broke");
}

/* Rank 1 sends messages and finalizes, while rank 0 is stopped. */
static void stop_during_finalize(bool whole_job)
{
	if (job.leads) {
		stop_now(whole_job ? outlast_partner : outlast_timeout);
		for (int i = 0; i < MESSAGES; i++)
			receive_checked(SIZE_INLINE, job.partner, i);
		return;
	}
	await_stopped(job.partner);
	/* Otherwise rank 0's adapter might take them all. */
	simulate("break-qp 10 after both");
	for (int i = 0; i < MESSAGES; i++)
		send_checked(SIZE_INLINE, job.partner, i);
	if (whole_job)
		stop_later(give_head_start, outlast_timeout);
}

static void one_rank_is_stopped_during_finalize(void)
{
	stop_during_finalize(false);
}

static void the_job_is_stopped_during_finalize(void)
{
	stop_during_finalize(true);
}

/* Ranks 1 and 2 stay stopped until rank 0 has finished with rank 3. */
static void stopped_ranks_do_not_hold_up_a_third(void)
{
	static const int sizes[] = { EACH_PROTOCOL, 3 * CHUNK_SIZE };
	const int healthy = 3, size = 4096;

	check(job.size == 4, "this job takes four ranks");
	for (int i = 1; i < job.size; i++)
		MPI_Sendrecv(NULL, 0, MPI_BYTE, (job.rank + i) % job.size, 0, NULL, 0, MPI_BYTE,
			     (job.rank + job.size - i) % job.size, 0, job.comm, MPI_STATUS_IGNORE);
	if (job.rank && job.rank != healthy) {
		stop_now(await_continue);
		for (int i = 0; i < MESSAGES; i++)
			receive_checked(size, 0, i);
		return;
	}
	for (int rank = 1; !job.rank && rank < healthy; rank++) {
		await_stopped(rank);
		for (int i = 0; i < MESSAGES; i++)
			start_send(&messages[rank - 1][i], size, rank, i);
	}
	for (int i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		if (!job.rank == !(i % 2))
			send_checked(sizes[i / 2], healthy - job.rank, i);
		else
			receive_checked(sizes[i / 2], healthy - job.rank, i);
	}
	for (int rank = 1; !job.rank && rank < healthy; rank++)
		continue_rank(rank);
	for (int i = 0; !job.rank && i < 2 * MESSAGES; i++)
		finish_send(&messages[i % 2][i / 2]);
}

static const struct {
	const char *name;
	void (*run)(void), (*before_init)(void);
} jobs[] = {
	{ "a-flag-stays-reset", a_flag_stays_reset, NULL },
	{ "isends-before-a-barrier", isends_before_a_barrier_complete, NULL },
	{ "rank-stopped-before-first-contact", one_rank_is_stopped_before_first_contact, NULL },
	{ "rank-stopped-at-first-contact", exchange, stop_rank_at_first_contact },
	{ "job-stopped-at-first-contact", exchange, stop_job_at_first_contact },
	{ "job-stopped-in-a-reconnection", the_job_is_stopped_in_a_reconnection, NULL },
	{ "rank-stopped-during-finalize", one_rank_is_stopped_during_finalize, NULL },
	{ "job-stopped-during-finalize", the_job_is_stopped_during_finalize, NULL },
	{ "stopped-ranks-and-a-third", stopped_ranks_do_not_hold_up_a_third, NULL },
};

int main(int argc, char **argv)
{
	int chosen = 0;

	while (chosen < ARRAY_SIZE(jobs) && (argc != 2 || strcmp(argv[1], jobs[chosen].name) != 0))
		chosen++;
	if (chosen == ARRAY_SIZE(jobs)) {
		fprintf(stderr, "usage: %s JOB\n", argv[0]);
		return 2;
	}
	/* The launchers of MPICH and of Open MPI say so before MPI does. */
	job.rank = number_from("PMI_RANK", number_from("OMPI_COMM_WORLD_RANK", 0));
	job.partner = job.rank ^ 1;
	job.leads = job.rank < job.partner;
	job.comm = MPI_COMM_WORLD;
	job.test = jobs[chosen].name;
	warden_start();
	if (jobs[chosen].before_init)
		jobs[chosen].before_init();
	MPI_Init(&argc, &argv);
	MPI_Comm_size(job.comm, &job.size);

	jobs[chosen].run();
	MPI_Finalize();
	if (job.rank == 0)
		printf("1 tests passed on %d ranks; rank 0 received %lld bytes\n", job.size,
		       (long long)job.received);
	return 0;
}
