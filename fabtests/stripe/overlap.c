/* SPDX-License-Identifier: BSD-2-Clause */
/* One rail: a large transfer is posted whole, on a lane, and small messages pass it. */
#include "../common/remote.h"
#include "large.h"

#define LONG_LEN (24 * MIB)

static struct large open_with_lane(enum way way, size_t len)
{
	struct large large = new_large(open_pair_on_ports(1, 1), way, len);

	await_lanes(&large, 2);
	return large;
}

TEST(overlap, a_write_or_a_read_is_posted_whole_in_its_call)
{
	for (enum way way = BY_READ; way < WAYS; way++) {
		struct large large = open_with_lane(way, LONG_LEN);
		uint64_t before = rail_totals(large.pair.a, 0).bytes;
		long posts = sim("count posts");

		start_large(&large);
		require(rail_totals(large.pair.a, 0).bytes - before >= LONG_LEN);
		finish_large(&large);
		/* Fragments that had waited for each other would be 48. */
		require(sim("count posts") - posts < 40);
		release_all();
	}
}

TEST(overlap, a_message_is_read_whole_before_much_of_it_has_come)
{
	struct large large = open_with_lane(BY_MESSAGE, LONG_LEN);
	uint64_t before = rail_totals(large.pair.a, 0).bytes;
	long carried = port_bytes(0);

	sim("slow sim0:1 256");
	start_large(&large);
	wait_until(rail_totals(large.pair.a, 0).bytes - before >= LONG_LEN);
	require(port_bytes(0) - carried < (long)LONG_LEN);
	sim("slow sim0:1 1");
	finish_large(&large);
}

TEST(overlap, even_the_first_transfer_finishes_with_no_poll)
{
	for (enum way way = 0; way < WAYS; way++) {
		struct large large = new_large(open_pair_on_ports(1, 1), way, LONG_LEN);

		start_large(&large);
		spin_until(holds(large.to, large.from.seed));
		finish_large(&large);
		release_all();
	}
}

TEST(overlap, a_small_message_passes_a_large_one_and_a_read)
{
	for (enum way way = 0; way < BY_WRITE; way++) {
		struct large large = open_with_lane(way, LONG_LEN);
		struct node *from = way == BY_READ ? large.pair.a : large.pair.b;
		struct node *to = way == BY_READ ? large.pair.b : large.pair.a;
		struct buffer out = new_buffer(from, .len = TINY_LEN, .seed = 1);
		struct buffer in = new_buffer(to, .len = TINY_LEN);
		uint64_t before = rail_totals(large.pair.a, 0).bytes;
		long carried = port_bytes(0);

		sim("slow sim0:1 256");
		start_large(&large);
		wait_until(rail_totals(large.pair.a, 0).bytes - before >= LONG_LEN);
		start_recv(to, .buf = in);
		start_send(from, .call = CALL_INJECT, .buf = out);
		await_received(to, in, out);
		require((port_bytes(0) - carried) / 2 < (long)(CHUNK_LEN + KIB));
		sim("slow sim0:1 1");
		finish_large(&large);
		release_all();
	}
}

TEST(overlap, a_buffer_is_registered_once_and_not_copied)
{
	set_keel("CACHE_SIZE", "0");
	for (enum way way = 0; way < WAYS; way++) {
		struct large large = open_with_lane(way, LONG_LEN);
		long registrations = sim("count registrations"), regions = sim("count mrs");
		uint64_t copied = domain_totals(large.pair.a).bytes_copied +
				  domain_totals(large.pair.b).bytes_copied;

		move_large(&large);
		require_eq(sim("count registrations") - registrations, way == BY_MESSAGE ? 2 : 1);
		require_eq(sim("count mrs"), regions);
		require_eq(domain_totals(large.pair.a).bytes_copied +
				   domain_totals(large.pair.b).bytes_copied,
			   copied);
		release_all();
	}
}

TEST(overlap, a_chunk_needs_no_lane)
{
	struct pair pair = open_pair_on_ports(1, 1);
	long requests = sim("count requests");

	for (enum way way = 0; way < WAYS; way++) {
		struct large large = new_large(pair, way, CHUNK_LEN);

		move_large(&large);
	}
	settle(pair);
	require_eq(sim("count requests"), requests);
}

TEST(overlap, a_setting_adds_qps_on_the_port)
{
	struct large large;

	set_keel("QPS_PER_RAIL", "3");
	large = new_large(open_pair_on_ports(1, 1), BY_MESSAGE, CHUNK_LEN);
	await_lanes(&large, 6);
}

TEST(overlap, removing_a_peer_frees_its_lanes)
{
	struct large large = open_with_lane(BY_MESSAGE, LARGE_LEN);

	must(fi_av_remove(large.pair.b->av, &large.pair.b->peer, 1, 0));
	wait_until(!sim("count qps"));
	node_learn(large.pair.b, name_of(&large.pair.a->ep->fid));
	await_lanes(&large, 2);
}

TEST(slow_overlap, an_idle_lane_is_closed_and_opened_again)
{
	struct large large = open_with_lane(BY_MESSAGE, LARGE_LEN);

	allow_long_waits(0);
	wait_until(sim("count qps") == 2);
	await_lanes(&large, 2);
}

static void offer_region(struct remote *parent)
{
	struct node *node = open_on_port(1);
	struct buffer region = new_region(node, .len = LARGE_LEN, .seed = 1);
	struct buffer note = new_buffer(node, .len = sizeof(region));

	remote_introduce(parent, node);
	memcpy(note.data, &region, sizeof(region));
	start_send(node, .buf = note);
	await_sent(node, note);
	remote_await(parent);
}

TEST(overlap, a_read_needs_no_lane_to_a_target_that_has_stopped)
{
	struct remote target = remote_fork(offer_region);
	struct node *node = open_on_port(1);
	struct buffer note = new_buffer(node, .len = sizeof(note)), region;
	struct buffer back = new_buffer(node, .len = LARGE_LEN);

	start_recv(node, .buf = note);
	remote_introduce(&target, node);
	await_success(node->rx_cq, note.data);
	memcpy(&region, note.data, sizeof(region));
	remote_freeze(&target);
	start_read(node, .buf = back, .remote = region);
	await_sent(node, back);
	require(holds(back, region.seed));
	remote_thaw(&target);
	remote_notify(&target);
	remote_join(&target);
}
