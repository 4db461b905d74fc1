/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/launcher.h"

#include <criterion/criterion.h>
#include <stdlib.h>

Test(launcher, without_one_nothing_is_known)
{
	clearenv();
	cr_assert_eq(keel_local_rank(), -1);
	cr_assert_eq(keel_local_ranks(), 0);
}

Test(launcher, an_mpi_s_own_comes_before_slurm_and_nonsense_is_passed_over)
{
	clearenv();
	setenv("SLURM_LOCALID", "0", 1);
	setenv("SLURM_STEP_TASKS_PER_NODE", "128(x4),64", 1);
	setenv("OMPI_COMM_WORLD_LOCAL_RANK", "", 1);
	setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "-3", 1);
	cr_assert_eq(keel_local_rank(), 0);
	cr_assert_eq(keel_local_ranks(), 128);

	setenv("MPI_LOCALRANKID", "5", 1);
	setenv("MPI_LOCALNRANKS", "8", 1);
	cr_assert_eq(keel_local_rank(), 5);
	cr_assert_eq(keel_local_ranks(), 8);
}
