// SPDX-License-Identifier: BSD-2-Clause
/*
 * Passes messages of growing size round a ring of ranks, and checks what comes back.
 * Nothing here knows of keel: the MPI library chooses the provider when it starts.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	MAX_COUNT = 1 << 20
};

/* Each rank adds one to every number, so rank 0 gets them back raised by the size of the ring. */
static void pass_round(int *numbers, int count, int rank, int size)
{
	int next = (rank + 1) % size, previous = (rank + size - 1) % size;

	if (rank != 0)
		MPI_Recv(numbers, count, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	for (int i = 0; i < count; i++)
		numbers[i]++;
	MPI_Send(numbers, count, MPI_INT, next, 0, MPI_COMM_WORLD);
	if (rank == 0)
		MPI_Recv(numbers, count, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void check_and_report(const int *numbers, int count, int size)
{
	for (int i = 0; i < count; i++) {
		if (numbers[i] != i + size) {
			fprintf(stderr, "number %d of %d came back as %d\n", i, count, numbers[i]);
			MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
		}
	}
	printf("%7zu bytes went round %d ranks intact\n", count * sizeof(*numbers), size);
}

int main(int argc, char **argv)
{
	static int numbers[MAX_COUNT];
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (size < 2) {
		fprintf(stderr, "a ring needs two ranks or more\n");
		MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	}

	for (int count = 1; count <= MAX_COUNT; count *= 32) {
		for (int i = 0; rank == 0 && i < count; i++)
			numbers[i] = i;
		pass_round(numbers, count, rank, size);
		if (rank == 0)
			check_and_report(numbers, count, size);
	}

	MPI_Finalize();
	return EXIT_SUCCESS;
}
