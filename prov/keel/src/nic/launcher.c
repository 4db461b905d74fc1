/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/launcher.h"

#include <stdlib.h>

#include "util/compiler.h"

enum {
	MOST_RANKS = 1 << 16
};

/* Slurm is last, because an MPI's own launcher inherits its variables from the allocation. */
static const struct {
	const char *rank, *ranks;
} variables[] = {
	{ "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE" },
	{ "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE" },
	{ "MPI_LOCALRANKID", "MPI_LOCALNRANKS" }, /* Hydra: MPICH and Intel MPI */
	{ "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE" },
	{ "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE" },
	{ "LOCAL_RANK", "LOCAL_WORLD_SIZE" }, /* torchrun */
	/* A list, as in 128(x4),64. The first hosts have the most. */
	{ "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE" },
};

/* The number that the variable begins with, or -1. */
static int read_number(const char *variable)
{
	const char *text = getenv(variable);
	char *end = NULL;
	long number = text ? strtol(text, &end, 10) : -1;

	return end != text && number >= 0 && number <= MOST_RANKS ? (int)number : -1;
}

int keel_local_rank(void)
{
	int rank = -1;

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(variables) && rank < 0; i++)
		rank = read_number(variables[i].rank);
	return rank;
}

int keel_local_ranks(void)
{
	int ranks = 0;

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(variables) && ranks <= 0; i++)
		ranks = read_number(variables[i].ranks);
	return ranks > 0 ? ranks : 0;
}
