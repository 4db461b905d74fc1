/* SPDX-License-Identifier: BSD-2-Clause */
/* Which rails a large transfer takes, and how much each gets. */
#include "../common/process.h"
#include "large.h"

TEST(rails, each_kind_of_transfer_takes_both_and_is_not_copied)
{
	struct pair pair = open_pair_on_ports(1, 1);
	uint64_t copied = domain_totals(pair.a).bytes_copied + domain_totals(pair.b).bytes_copied;

	for (enum way way = 0; way < WAYS; way++) {
		struct large large = new_large(pair, way, LARGE_LEN + 1);
		long share;

		await_lanes(&large, 4);
		share = median_share_of(&large, 1);
		require(share >= 30 && share <= 70);
	}
	require_eq(domain_totals(pair.a).bytes_copied + domain_totals(pair.b).bytes_copied, copied);
}

TEST(rails, nodes_on_different_ports_use_both)
{
	struct large large = new_large(open_pair_on_ports(1, 2), BY_MESSAGE, LARGE_LEN);

	await_lanes(&large, 4);
	require(median_share_of(&large, 0) >= 30 && median_share_of(&large, 1) >= 30);
}

TEST(rails, vectors_odd_lengths_and_truncation_come_out_right)
{
	static const size_t lengths[] = { 512 * KIB, MIB + 1, 5 * MIB - 3, 67 * MIB };
	struct pair pair = open_pair_on_ports(1, 1);
	struct large warm = new_large(pair, BY_MESSAGE, LARGE_LEN);
	struct buffer short_in = slice(warm.to, 0, LARGE_LEN - KIB);

	await_lanes(&warm, 4);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct buffer out =
			new_buffer(pair.b, .len = lengths[i], .seed = 1, .pieces = i % 3);
		struct buffer in = new_buffer(pair.a, .len = lengths[i], .pieces = 3);
		long before = port_bytes(1);

		in_case("%zu bytes", lengths[i]);
		start_send(pair.b, .buf = out);
		start_recv(pair.a, .buf = in);
		await_received(pair.a, in, out);
		await_sent(pair.b, out);
		require(out.pieces > 1 || out.len < LARGE_LEN ||
			port_bytes(1) - before > (long)out.len / 4);
	}
	memset(warm.to.data, 0, LARGE_LEN);
	start_recv(pair.a, .buf = short_in);
	start_send(pair.b, .buf = warm.from);
	require_eq(await_error(pair.a->rx_cq, short_in.data, FI_ETRUNC).olen, KIB);
	await_sent(pair.b, warm.from);
	require(holds(short_in, warm.from.seed) && holds(slice(warm.to, short_in.len, KIB), 0));
}

TEST(rails, striping_begins_at_512_kib)
{
	struct pair pair = open_pair_on_ports(1, 1);
	struct large shorter = new_large(pair, BY_MESSAGE, 512 * KIB - 1);
	struct large large = new_large(pair, BY_MESSAGE, 512 * KIB);

	await_striping(&large, 1);
	for (int i = 0; i < 20; i++)
		require_eq(share_of(&shorter, 1), 0);
}

TEST(rails, a_slow_rail_gets_less_with_no_weight)
{
	struct large large = new_large(open_pair_on_ports(1, 1), BY_READ, 4 * LARGE_LEN);

	await_lanes(&large, 4);
	for (unsigned int slow = 0; slow < 2; slow++) {
		long share;

		sim("slow sim%u:1 48", slow);
		sim("slow sim%u:1 16", !slow);
		share = median_share_of(&large, slow);
		in_case("sim%u took %ld%%", slow, share);
		require(share >= 15 && share <= 35);
	}
}

TEST(rails, the_totals_give_the_bytes_on_each_at_both_ends)
{
	struct large large = new_large(open_pair_on_ports(1, 1), BY_MESSAGE, LARGE_LEN);
	struct node *nodes[] = { large.pair.a, large.pair.b };
	struct fi_keel_list none = { 0 };

	await_lanes(&large, 4);
	wait_until(share_of(&large, 1) >= 30);
	for (unsigned int i = 0; i < 4; i++) {
		struct fi_keel_rail_totals rail = rail_totals(nodes[i / 2], i % 2);

		in_case("node %u has %ld bytes on sim%u, of %ld", i / 2, (long)rail.bytes, i % 2,
			port_bytes(i % 2) / 2);
		/* The rest is the other side's control packets. */
		require(labs((long)rail.bytes - port_bytes(i % 2) / 2) < 4 * (long)KIB);
		require(rail.bytes > MIB && rail.flags == FI_KEEL_RAIL_STRIPED);
	}
	require_eq(fi_get_val(&nodes[0]->domain->fid, FI_KEEL_RAIL_TOTALS, &none), -FI_ETOOSMALL);
	require_eq(none.count, 2);
}

static void require_one_rail(struct pair pair, unsigned int unused)
{
	for (enum way way = 0; way < WAYS; way++) {
		struct large large = new_large(pair, way, LARGE_LEN);

		await_lanes(&large, 2);
	}
	require_eq(port_bytes(unused), 0);
}

TEST(rails, either_end_can_turn_striping_off)
{
	for (int end = 0; end < 2; end++) {
		struct node *nodes[2];

		for (int i = 0; i < 2; i++) {
			set_keel("RAILS", i == end ? "1" : "auto");
			nodes[i] = open_on_port(1);
		}
		require_one_rail(join(nodes[0], nodes[1]), 1);
		require_eq(rail_totals(nodes[end], 1).flags, 0);
		release_all();
	}
}

TEST(rails, one_that_another_local_rank_has_is_left_to_it)
{
	must(setenv("MPI_LOCALRANKID", "0", 1));
	must(setenv("MPI_LOCALNRANKS", "2", 1));
	require_one_rail(open_pair_on_ports(1, 1), 1);
}

TEST(rails, one_that_is_named_only_for_failover_is_left_out)
{
	set_keel("INTERFACES", "sim0");
	set_keel("FAILOVER_INTERFACES", "sim1");
	require_one_rail(open_pair_on_ports(1, 1), 1);
}

TEST(rails, a_slower_class_is_left_out)
{
	sim("speed sim1:1 50");
	require_one_rail(open_pair_on_ports(1, 1), 1);
}

TEST(rails, a_small_locked_memory_limit_is_not_spent_on_lanes)
{
	struct large large;

	limit_locked_memory(8 * MIB);
	large = new_large(open_pair_on_ports(1, 1), BY_WRITE, LARGE_LEN);
	await_lanes(&large, 0);
	require_eq(port_bytes(1), 0);
}

TEST(four_rails, two_local_ranks_share_those_that_neither_has)
{
	struct large large;

	must(setenv("MPI_LOCALRANKID", "0", 1));
	must(setenv("MPI_LOCALNRANKS", "2", 1));
	large = new_large(open_pair_on_ports(1, 1), BY_MESSAGE, LARGE_LEN);
	await_lanes(&large, 6);
	require(median_share_of(&large, 0) >= 20 && median_share_of(&large, 2) >= 20 &&
		median_share_of(&large, 3) >= 20);
	require_eq(port_bytes(1), 0);
}

TEST(four_rails, a_setting_limits_them)
{
	struct large large;

	set_keel("RAILS", "2");
	large = new_large(open_pair_on_ports(1, 1), BY_MESSAGE, LARGE_LEN);
	await_lanes(&large, 4);
	require(port_bytes(1) && !port_bytes(2) && !port_bytes(3));
}
