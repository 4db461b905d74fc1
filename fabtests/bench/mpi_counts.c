/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Under callgrind: the instructions of MPI_Irecv, MPI_Isend and MPI_Waitall, for each message of a
 * window that rank 0 sends to rank 1. Waiting, and making and checking the data, are not counted.
 * usage: mpi_counts FIFO_TO_RANK_0 FIFO_TO_RANK_1
 */
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include "hold.h"

/* As in shapes.c. */
enum {
	WINDOW = 32,
	WARM_UP_ROUNDS = 16,
	ROUNDS_IN_SAMPLE = 4,
	SAMPLES = 7,
	LARGEST = 1024
};

enum rank {
	SENDER,
	RECEIVER
};

enum step {
	POST,
	WAIT
};

static const char *const figures[][2] = {
	[SENDER] = { [POST] = "mpi/isend", [WAIT] = "mpi/waitall-send" },
	[RECEIVER] = { [POST] = "mpi/irecv", [WAIT] = "mpi/waitall-recv" },
};

static int rank, from_peer, to_peer;
static unsigned char buffers[WINDOW][LARGEST];
static MPI_Request requests[WINDOW];
static _Thread_local bool is_counting;

static void require(bool holds, const char *complaint)
{
	if (holds)
		return;
	fprintf(stderr, "mpi_counts: %s\n", complaint);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void set_counting(bool counts)
{
	if (counts != is_counting)
		CALLGRIND_TOGGLE_COLLECT;
	is_counting = counts;
}

/* On the software ConnectX, any sleep lasts until the adapter has done its work. */
static void wait_for_wire(void)
{
	bool was_counting = is_counting;

	set_counting(false);
	usleep(1);
	set_counting(was_counting);
}

/* It replaces the C library's. With mpi_yield_when_idle, Open MPI calls it after an empty poll. */
int sched_yield(void)
{
	wait_for_wire();
	return 0;
}

/* MPI_Barrier would do some of the window's work, uncounted. */
static void meet_peer(void)
{
	char token = 0;

	wait_for_wire();
	require(write(to_peer, &token, 1) == 1 && read(from_peer, &token, 1) == 1,
		"cannot reach the other rank");
}

static void post_window(int size, bool counts)
{
	set_counting(counts);
	for (int i = 0; i < WINDOW; i++) {
		if (rank == SENDER)
			MPI_Isend(buffers[i], size, MPI_BYTE, RECEIVER, i, MPI_COMM_WORLD,
				  &requests[i]);
		else
			MPI_Irecv(buffers[i], size, MPI_BYTE, SENDER, i, MPI_COMM_WORLD,
				  &requests[i]);
	}
	set_counting(false);
}

static void run_round(int size, enum step counted)
{
	static unsigned char serial;

	serial++;
	for (int i = 0; rank == SENDER && i < WINDOW; i++)
		memset(buffers[i], serial + i, size);
	if (rank == RECEIVER)
		post_window(size, counted == POST);
	meet_peer();
	if (rank == SENDER)
		post_window(size, counted == POST);
	meet_peer();
	set_counting(counted == WAIT);
	MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
	set_counting(false);
	for (int i = 0; i < WINDOW; i++)
		require(buffers[i][0] == (unsigned char)(serial + i) &&
				!memcmp(buffers[i], buffers[i] + 1, size - 1),
			"a message arrived wrong");
}

static void count_step(int size, enum step step)
{
	char name[64];

	/* instructions.awk reads it. */
	snprintf(name, sizeof(name), "%s %d %d", figures[rank][step], size,
		 ROUNDS_IN_SAMPLE * WINDOW);
	for (int round = 0; round < WARM_UP_ROUNDS; round++)
		run_round(size, step);
	for (int sample = 0; sample < SAMPLES; sample++) {
		CALLGRIND_ZERO_STATS;
		for (int round = 0; round < ROUNDS_IN_SAMPLE; round++)
			run_round(size, step);
		CALLGRIND_DUMP_STATS_AT(name);
	}
}

int main(int argc, char **argv)
{
	static const int sizes[] = { 8, LARGEST };
	int ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	require(argc == 3 && ranks == 2 && RUNNING_ON_VALGRIND,
		"this needs callgrind, 2 ranks and 2 FIFOs; ./dev bench runs it");
	from_peer = open(argv[1 + rank], O_RDWR | O_CLOEXEC);
	to_peer = open(argv[1 + !rank], O_RDWR | O_CLOEXEC);
	require(from_peer >= 0 && to_peer >= 0, "cannot open the FIFOs");
	/* This connects the ranks, which takes keel's control thread. */
	MPI_Barrier(MPI_COMM_WORLD);
	hold_control_thread();
	CALLGRIND_START_INSTRUMENTATION;
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
		count_step(sizes[i], POST);
		count_step(sizes[i], WAIT);
	}
	CALLGRIND_STOP_INSTRUMENTATION;
	release_control_thread();
	return MPI_Finalize();
}
