/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/striping.h"

#include <criterion/criterion.h>

static unsigned int taken(size_t rank, size_t ranks, size_t fit, size_t ties, size_t ports)
{
	return keel_striping_taken(&(struct keel_placement){ rank, ranks, fit }, ties, ports);
}

Test(striping, a_lone_rank_has_every_near_port)
{
	cr_expect_eq(taken(0, 1, 64, 4, 8), 0);
}

Test(striping, ranks_of_one_socket_leave_each_other_their_own)
{
	cr_expect_eq(taken(0, 2, 2, 4, 4), 0x2);
	cr_expect_eq(taken(1, 3, 1, 4, 4), 0x5);
}

Test(striping, a_rank_that_has_a_socket_to_itself_has_all_its_ports)
{
	cr_expect_eq(taken(0, 2, 2, 2, 4), 0);
	cr_expect_eq(taken(1, 2, 2, 2, 4), 0);
}

Test(striping, ranks_of_one_core_may_share_a_socket)
{
	cr_expect_eq(taken(0, 2, 64, 2, 4), 0x2);
}

Test(striping, a_rank_on_each_port_leaves_none)
{
	for (size_t rank = 0; rank < 4; rank++)
		cr_expect_eq(taken(rank, 4, 4, 2, 4) | 1U << (rank + rank / 2) % 2, 0x3);
}
