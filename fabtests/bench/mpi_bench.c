/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Times MPI's ping-pong and allreduce, and prints lines of JSON as keel_bench does.
 * usage: mpi_bench SECONDS SIZE...
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static void measure(const char *figure, void (*run_round)(int size), int trips, int size,
		    double seconds)
{
	long rounds = 1;
	double elapsed;

	time_rounds(run_round, size, 1);
	memset(recv_buf, 0, size);
	while ((elapsed = time_rounds(run_round, size, rounds)) < seconds / 2)
		rounds = (long)((double)rounds * seconds / elapsed);
	if (rank)
		return;
	if (memcmp(recv_buf, send_buf, size) != 0) {
		fprintf(stderr, "mpi_bench: %s of %d bytes gave wrong data\n", figure, size);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
	printf("{\"figure\": \"%s\", \"at\": %d, \"value\": %.6g}\n", figure, size,
	       elapsed / (double)rounds / trips * 1e6);
}

int main(int argc, char **argv)
{
	long largest = 1;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (int i = 2; i < argc; i++) {
		long size = strtol(argv[i], NULL, 10);

		largest = size > largest ? size : largest;
	}
	send_buf = malloc(2 * largest);
	if (argc < 3 || ranks < 2 || !send_buf) {
		fputs("usage: mpi_bench SECONDS SIZE..., on 2 ranks or more\n", stderr);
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
