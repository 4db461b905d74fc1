/* SPDX-License-Identifier: BSD-2-Clause */
/* keel uses the adapter's memory windows, atomics and fences exactly where they work. */
#include "../common/access.h"
#include "../common/fixture.h"
#include "verbs.h"

struct abilities {
	bool iwarp, atomics, windows, window_bounds;
};

static struct abilities ask_device(const struct node *node)
{
	struct ibv_device **list = ibv_get_device_list(NULL), **device = list;
	struct ibv_device_attr attr;
	struct ibv_context *context;
	struct abilities can;
	struct ibv_pd *pd;
	struct ibv_mw *mw;

	require(list);
	while (*device && strcmp((*device)->name, node->info->nic->device_attr->name) != 0)
		device++;
	require(*device);
	context = ibv_open_device(*device);
	require(context);
	must(ibv_query_device(context, &attr));
	pd = ibv_alloc_pd(context);
	require(pd);
	mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	can = (struct abilities){ .iwarp = (*device)->transport_type == IBV_TRANSPORT_IWARP,
				  .atomics = attr.atomic_cap != IBV_ATOMIC_NONE,
				  .windows = mw,
				  .window_bounds = strncmp((*device)->name, "rxe", 3) != 0 };
	if (mw)
		must(ibv_dealloc_mw(mw));
	must(ibv_dealloc_pd(pd));
	must(ibv_close_device(context));
	ibv_free_device_list(list);
	return can;
}

static void check_window(struct pair pair, struct buffer range, bool bound)
{
	struct fi_keel_domain_totals before = domain_totals(pair.b);
	size_t regions = verbs_counts().mrs_live;
	struct buffer window = window_over(pair.b, range, BOTH_RIGHTS);

	require_eq(domain_totals(pair.b).windows_bound, before.windows_bound + bound);
	require_eq(domain_totals(pair.b).windows_registered, before.windows_registered + !bound);
	require_eq(verbs_counts().mrs_live, regions + !bound);
	for_each_access(access, pair.a)
		require_allowed(pair, access, window);
}

TEST(msg_one_sided, the_adapters_windows_and_atomics_are_used_just_where_they_work)
{
	struct pair pair = open_pair(.type = FI_EP_MSG, .caps = one_sided_caps(FI_EP_MSG));
	struct buffer base = region_over(pair.b, new_buffer(pair.b, .len = 4 * WORD), BOTH_RIGHTS);
	struct abilities can = ask_device(pair.b);

	require_eq(has_atomics(pair.a), can.atomics);
	in_case("the whole region");
	check_window(pair, base, can.windows && !can.iwarp);
	in_case("a part");
	check_window(pair, slot(base, 1, WORD), can.windows && !can.iwarp && can.window_bounds);
}

static void await_alone(struct node *node, size_t count)
{
	struct completion done;

	while (count--) {
		spin_until(poll_completion(node->tx_cq, &done));
		must(done.err);
	}
}

/* On iWARP only the target can tell that a write has arrived, fence or no fence. */
TEST(rdm_one_sided, a_fence_behind_rma_alone_asks_nothing_of_the_target_except_on_iwarp)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .caps = FI_RMA | FI_FENCE);
	struct buffer target = new_region(pair.b, .len = WORD);
	struct buffer local = new_buffer(pair.a, .len = 3 * WORD);

	write_and_read(pair.a, pair.b, WORD);
	/* RMA can finish before the target sees the connection and sends its list of rails. */
	verbs_watch_node(pair.a);
	start_write(pair.a, .buf = fill(slot(local, 0, WORD), 1), .remote = target);
	start_read(pair.a, .buf = slot(local, 1, WORD), .remote = target, .flags = FI_FENCE);
	start_write(pair.a, .buf = fill(slot(local, 2, WORD), 2), .remote = target,
		    .flags = FI_FENCE);
	await_alone(pair.a, 3);
	require(holds(slot(local, 1, WORD), 1) && holds(target, 2));
	if (!ask_device(pair.a).iwarp)
		require_eq(verbs_posts().requests, 3);
}
