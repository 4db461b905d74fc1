/* SPDX-License-Identifier: BSD-2-Clause */
/* How an MPI job shows fabtests/suites/lib/rounds.sh that it goes on. */
#ifndef OUTAGE_ROUNDS_H
#define OUTAGE_ROUNDS_H

#include <stdio.h>
#include <time.h>

#include "../mpi/harness.h"

/* Adds a line to the file: the time of day in milliseconds. */
static inline void note_round(const char *path)
{
	FILE *file = fopen(path, "a");
	struct timespec now;

	check(file, "cannot open %s", path);
	clock_gettime(CLOCK_REALTIME, &now);
	fprintf(file, "%lld\n", now.tv_sec * 1000LL + now.tv_nsec / 1000000);
	fclose(file);
}

#endif
