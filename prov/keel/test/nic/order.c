/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/order.h"

#include <criterion/criterion.h>

enum {
	MOST = 8
};

/* With one rank for each port, so that every port has to be taken once. */
static void require_spread(size_t sockets, size_t ties, bool dealt_in_turn)
{
	unsigned int taken[MOST] = { 0 };

	for (size_t rank = 0; rank < sockets * ties; rank++)
		taken[dealt_in_turn ? rank % sockets : rank / ties] |=
			1U << keel_order_turn(rank, ties, sockets * ties);
	for (size_t socket = 0; socket < sockets; socket++)
		cr_assert_eq(taken[socket], (1U << ties) - 1, "%zu sockets of %zu ports", sockets,
			     ties);
}

Test(order, each_sockets_ranks_take_all_its_ports_however_they_are_mapped)
{
	for (size_t sockets = 1; sockets <= MOST; sockets++) {
		for (size_t ties = 1; ties <= MOST; ties++) {
			require_spread(sockets, ties, false);
			require_spread(sockets, ties, true);
		}
	}
}
