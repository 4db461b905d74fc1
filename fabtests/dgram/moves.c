/* SPDX-License-Identifier: BSD-2-Clause */
/* Datagram endpoints whose GID moves to another slot, or goes and returns. For RoCE. */
#include "../ports/cable.h"
#include "dgram.h"

static void require_reach_both_ways(struct pair pair)
{
	require_eq(reach(pair.a, pair.b).source, pair.b->peer);
	require_eq(reach(pair.b, pair.a).source, pair.a->peer);
}

TEST(moves, handles_survive_a_new_mac_and_hold_no_slot)
{
	struct pair pair = pair_warm(open_dgram_pair(.caps = FI_SOURCE));

	for (int i = 1; i <= 2; i++) {
		in_case("change %d", i);
		cable_set_mac(i % 2 ? OTHER_MAC : FIRST_MAC);
		spin_until(!cable_held_slots());
		require_reach_both_ways(pair);
	}
}

TEST(moves, handles_survive_the_loss_of_the_address_and_hold_no_slot)
{
	struct pair pair = pair_warm(open_dgram_pair(.caps = FI_SOURCE, .checksums = true));
	struct name name = name_of(&pair.b->ep->fid);

	cable_set_address(false);
	spin_until(!cable_held_slots());
	cable_set_address(true);
	require_reach_both_ways(pair);
	require(same_name(name_of(&pair.b->ep->fid), name));
	reach(pair_introduce(open_dgram(.checksums = true), pair.b).a, pair.b);
}
