/* SPDX-License-Identifier: BSD-2-Clause */
/* The private QP that binds windows, on a RoCE port whose addresses change. */
#include "../common/access.h"
#include "../common/fixture.h"
#include "sim.h"

static bool binds(struct node *node, struct buffer base)
{
	uint64_t before = domain_totals(node).windows_bound;

	release(&window_over(node, base, FI_REMOTE_READ).mr->fid);
	return domain_totals(node).windows_bound > before;
}

TEST(windows, binding_holds_no_gid_slot_when_the_address_goes_and_resumes_when_it_returns)
{
	struct node *node = node_open(&(struct config){ .type = FI_EP_MSG, .caps = FI_RMA });
	struct buffer base = new_region(node, .len = WORD);

	window_over(node, base, BOTH_RIGHTS);
	require_eq(sim("count mws"), 1);
	sim("address del sim0:1 127.42.1.1");
	wait_until(!sim("count held-gids"));
	require(!binds(node, base));
	sim("address add sim0:1 127.42.1.1");
	wait_until(binds(node, base));
	require_eq(sim("count mws"), 1);
}
