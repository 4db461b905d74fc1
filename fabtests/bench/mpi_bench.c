/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Times MPI's ping-pong and allreduce, and prints lines of JSON as keel_bench does.
 * usage: mpi_bench [--local] SECONDS SIZE...
 * With --local the ranks are placed and timed as in keel_bench's measure of that name.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "median.h"

enum {
	WARM_UP_BATCHES = 16,
	WARM_UP_RUNS = 3,
	MOST_BATCHES = 4096,
};

static bool is_local;
static int rank, ranks;
static unsigned char *send_buf, *recv_buf;

static void ping_pong(int size)
{
	if (rank == 0)
		MPI_Send(send_buf, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	if (rank < 2)
		MPI_Recv(recv_buf, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank == 1)
		MPI_Send(send_buf, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void allreduce(int size)
{
	MPI_Allreduce(send_buf, recv_buf, size, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
}

static double time_rounds(void (*run_round)(int size), int size, long rounds)
{
	double elapsed;

	MPI_Barrier(MPI_COMM_WORLD);
	elapsed = -MPI_Wtime();
	for (long i = 0; i < rounds; i++)
		run_round(size);
	elapsed += MPI_Wtime();
	MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	return elapsed;
}

/* These give the seconds for a round. */
static double time_one_run(void (*run_round)(int size), int size, double seconds)
{
	long rounds = 1;
	double elapsed;

	while ((elapsed = time_rounds(run_round, size, rounds)) < seconds / 2)
		rounds = (long)((double)rounds * seconds / elapsed);
	return elapsed / (double)rounds;
}

static double time_batches(void (*run_round)(int size), int size, double seconds)
{
	static double times[MOST_BATCHES];
	double round_seconds = BATCH_SECONDS;

	for (int run = 0; run <= WARM_UP_RUNS; run++) {
		long rounds = 1 + (long)(BATCH_SECONDS / round_seconds);
		double budget = run < WARM_UP_RUNS ? 0 : seconds;
		size_t count = 0;

		/* Every rank gets the times of rank 0, so all stop together. */
		while (count < WARM_UP_BATCHES || (budget > 0 && count < MOST_BATCHES)) {
			times[count] = time_rounds(run_round, size, rounds);
			budget -= times[count++];
		}
		round_seconds = median(times, count) / (double)rounds;
	}
	return round_seconds;
}

static void measure(const char *figure, void (*run_round)(int size), int trips, int size,
		    double seconds)
{
	double round_seconds;

	time_rounds(run_round, size, 1);
	memset(recv_buf, 0, size);
	round_seconds = (is_local ? time_batches : time_one_run)(run_round, size, seconds);
	if (rank)
		return;
	if (memcmp(recv_buf, send_buf, size) != 0) {
		fprintf(stderr, "mpi_bench: %s of %d bytes gave wrong data\n", figure, size);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
	printf("{\"figure\": \"%s%s\", \"at\": %d, \"value\": %.6g}\n", is_local ? "local-" : "",
	       figure, size, round_seconds / trips * 1e6);
}

/* Only this thread is pinned, as in keel_bench. */
static void take_own_cpu(void)
{
	cpu_set_t allowed, own;
	int seen = 0;

	CPU_ZERO(&allowed);
	CPU_ZERO(&own);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &allowed) && seen++ == rank)
			CPU_SET(cpu, &own);
	}
	if (sched_setaffinity(0, sizeof(own), &own)) {
		fputs("mpi_bench: --local needs a CPU for each rank\n", stderr);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

int main(int argc, char **argv)
{
	long largest = 1;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	is_local = argc > 1 && !strcmp(argv[1], "--local");
	if (is_local) {
		take_own_cpu();
		argc--;
		argv++;
	}
	for (int i = 2; i < argc; i++) {
		long size = strtol(argv[i], NULL, 10);

		largest = size > largest ? size : largest;
	}
	send_buf = malloc(2 * largest);
	if (argc < 3 || ranks < 2 || !send_buf) {
		fputs("usage: mpi_bench [--local] SECONDS SIZE..., on 2 ranks or more\n", stderr);
		free(send_buf);
		return MPI_Abort(MPI_COMM_WORLD, 2);
	}
	recv_buf = send_buf + largest;
	memset(send_buf, 0x5a, largest);
	for (int i = 2; i < argc; i++) {
		int size = (int)strtol(argv[i], NULL, 10);

		measure("mpi-latency", ping_pong, 2, size, strtod(argv[1], NULL));
		measure("mpi-allreduce", allreduce, 1, size, strtod(argv[1], NULL));
	}
	free(send_buf);
	return MPI_Finalize();
}
