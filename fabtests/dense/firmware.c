/* SPDX-License-Identifier: BSD-2-Clause */
/* What a rank asks of the adapter's firmware, which serves every rank on the host. */
#include <limits.h>
#include <rdma/fi_ext_keel.h>

#include "../common/fixture.h"
#include "../sim/sim.h"

#define TWO_CHECKS_MS 2100
/* Fewer than a renewal makes, and more than keel's timers do. */
#define RENEWAL_CALLS 4

static long count_queries(void)
{
	return sim("count port-queries") + sim("count device-queries") + sim("count gid-queries") +
	       sim("count pkey-queries");
}

static struct fid_eq *subscribe_beside(struct node *node, uint64_t mask)
{
	struct fid_eq *eq = eq_open(node->fabric, FI_WAIT_UNSPEC);

	must(fi_set_val(&eq->fid, FI_KEEL_EQ_SUBSCRIBE, &mask));
	return eq;
}

static uint32_t next_entry(struct fid_eq *eq)
{
	struct fi_keel_port_entry entry;
	uint32_t event;

	require(fi_eq_sread(eq, &event, &entry, sizeof(entry), PATIENCE_MS, 0) > 0);
	return event;
}

/* The simulated mlx5 drops that event, and rtnetlink does not know its interface. */
TEST(firmware, an_idle_rank_asks_nothing_and_still_learns_of_the_first_down)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct fid_eq *eq = subscribe_beside(pair.a, FI_KEEL_SUB_PORTS);
	long before = count_queries(), calls = sim("count calls");

	sleep_ms(TWO_CHECKS_MS);
	require_eq(count_queries(), before);
	/* For the subscriber, devices are listed each second. */
	require(sim("count calls") - calls < 10);
	sim("carrier sim0:1 down");
	require_eq(next_entry(eq), FI_KEEL_PORT_DOWN);
	sim("carrier sim0:1 up");
	require_eq(next_entry(eq), FI_KEEL_PORT_UP);
}

TEST(firmware, a_port_with_no_interface_in_sight_is_still_queried)
{
	struct fid_eq *eq = subscribe_beside(node_open(&(struct config){ .type = FI_EP_RDM }),
					     FI_KEEL_SUB(FI_KEEL_PORT_DOWN));

	sim("address del sim0:1 127.42.1.1");
	sim("address del sim0:1 fd42:0:0:1::1");
	sleep_ms(100);
	sim("carrier sim0:1 down");
	require_eq(next_entry(eq), FI_KEEL_PORT_DOWN);
}

TEST(partitions, the_table_is_read_only_for_a_subscriber_that_asks)
{
	struct fi_info *info = entries_for(hints_for(&(struct config){ .type = FI_EP_RDM }));
	struct fid_fabric *fabric = fabric_open(info);
	struct fid_eq *eq = eq_open(fabric, FI_WAIT_UNSPEC);
	uint64_t mask = FI_KEEL_SUB(FI_KEEL_PORT_DOWN);
	long before = sim("count pkey-queries");

	must(fi_set_val(&eq->fid, FI_KEEL_EQ_SUBSCRIBE, &mask));
	sim("pkey add sim0:1 0x8001");
	sim("carrier sim0:1 down");
	require_eq(next_entry(eq), FI_KEEL_PORT_DOWN);
	require_eq(sim("count pkey-queries"), before);

	sim("carrier sim0:1 up");
	mask = FI_KEEL_SUB(FI_KEEL_PKEY_CHANGE);
	must(fi_set_val(&eq->fid, FI_KEEL_EQ_SUBSCRIBE, &mask));
	sim("pkey add sim0:1 0x8002");
	require_eq(next_entry(eq), FI_KEEL_PKEY_CHANGE);
}

TEST(datagrams, a_route_is_renewed_with_no_query_of_the_port)
{
	struct pair pair = open_warm_pair(.type = FI_EP_DGRAM);
	long queries = sim("count port-queries"), handles = sim("count ahs");

	/* A renewal makes a second handle. */
	spin_until((exchange(pair.a, pair.b, TINY_LEN), sleep_ms(10), sim("count ahs") > handles));
	require_eq(sim("count port-queries"), queries);
}

/* A new handle replaces one of the two that a route has, so only the calls show a renewal. */
TEST(lasting_route, is_renewed_less_and_less_often)
{
	struct pair pair = open_pair(.type = FI_EP_DGRAM);
	long usual = LONG_MAX, calls[70];
	int renewals = 0;

	exchange(pair.a, pair.b, TINY_LEN);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		calls[i] = -sim("count calls");
		exchange(pair.a, pair.b, TINY_LEN);
		sleep_ms(100);
		calls[i] += sim("count calls");
		usual = MIN(usual, calls[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		renewals += calls[i] > usual + RENEWAL_CALLS;
	/* After 1, 3 and 7 s; a busy machine may make it as far as 15 s. */
	require(renewals >= 2 && renewals <= 4);
}

TEST(datagrams, a_sender_is_known_on_a_port_with_several_lids_and_after_a_new_lid)
{
	struct pair pair = open_pair(.type = FI_EP_DGRAM, .caps = FI_SOURCE);

	require_eq(exchange(pair.a, pair.b, TINY_LEN).source, pair.b->peer);
	sim("lid sim0:1 64");
	spin_until(!sim("count ahs"));
	require_eq(exchange(pair.a, pair.b, TINY_LEN).source, pair.b->peer);
}
