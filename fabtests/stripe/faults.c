/* SPDX-License-Identifier: BSD-2-Clause */
/* A rail that fails in the middle of a transfer, a refused key, and a peer that goes away. */
#include "../common/remote.h"
#include "large.h"

static struct large open_striped(enum way way)
{
	struct large large;

	notice_faults_quickly();
	repeat_writes_unless_resumed();
	large = new_large(open_pair_on_ports(1, 1), way, 2 * LARGE_LEN);
	wait_until((move_large(&large), sim("count qps") == 6));
	await_striping(&large, 1);
	return large;
}

/* Reads crawl until the fault has come. A write is posted after it, before keel can know. */
static void move_through(struct large *large, const char *fault, unsigned int port)
{
	uint64_t before = rail_totals(large->pair.a, 1).bytes;

	if (large->way == BY_WRITE) {
		sim(fault, port, port);
		move_large(large);
		return;
	}
	sim("slow sim0:1 256");
	sim("slow sim1:1 256");
	start_large(large);
	wait_until(rail_totals(large->pair.a, 1).bytes - before > 64 * KIB);
	sim(fault, port, port);
	sim("slow sim0:1 1");
	sim("slow sim1:1 1");
	finish_large(large);
}

static void fail_and_return(const char *fault, const char *repair, unsigned int port)
{
	for (enum way way = 0; way < WAYS; way++) {
		struct large large = open_striped(way);

		move_through(&large, fault, port);
		require_eq(share_of(&large, port), 0);
		require_eq(peer_totals(large.pair.a).failed, 0);
		require(!port || !peer_totals(large.pair.a).suspended);
		sim(repair, port, port);
		wait_until(share_of(&large, port) >= 30 && share_of(&large, !port) >= 30);
		close_and_count_objects();
	}
}

TEST(rail_faults, a_silent_rail_gives_its_fragments_up_and_is_used_again)
{
	fail_and_return("path sim%u:1 sim%u:1 down", "path sim%u:1 sim%u:1 up", 1);
}

TEST(rail_faults, so_does_the_rail_of_the_primary_channel)
{
	fail_and_return("path sim%u:1 sim%u:1 down", "path sim%u:1 sim%u:1 up", 0);
}

TEST(rail_faults, so_does_one_whose_cable_is_pulled)
{
	fail_and_return("carrier sim%u:1 down", "carrier sim%u:1 up", 1);
}

TEST(rail_faults, a_message_outlives_the_second_adapter)
{
	struct large large = open_striped(BY_MESSAGE);

	move_through(&large, "fatal sim%u", 1);
	require_eq(share_of(&large, 1), 0);
}

TEST(rail_faults, a_message_outlives_the_first_adapter)
{
	struct large large = open_striped(BY_MESSAGE);

	move_through(&large, "fatal sim%u", 0);
	require_eq(share_of(&large, 0), 0);
}

TEST(rail_faults, a_rail_that_never_answers_holds_nothing_up_and_is_logged_once)
{
	struct large large;

	log_capture();
	sim("path sim1:1 sim1:1 down");
	large = new_large(open_pair_on_ports(1, 1), BY_MESSAGE, LARGE_LEN);
	await_lanes(&large, 2);
	wait_until((move_large(&large), log_count("sim1 port 1 does not reach")));
	for (int i = 0; i < 20; i++) {
		move_large(&large);
		poll_for(20);
	}
	require_eq(log_count("sim1 port 1 does not reach"), 1);
	require_eq(port_bytes(1), 0);
	require_eq(peer_totals(large.pair.a).suspended, 0);
}

TEST(self_test, a_break_in_that_of_an_adapter_does_not_cost_it_its_windows)
{
	for (int request = 1; request <= 2; request++) {
		long broken = breaks_so_far(), registrations;
		struct large large;

		sim("break-qp %d before", request);
		large = new_large(open_pair_on_ports(1, 1), BY_MESSAGE, CHUNK_LEN / 4);
		require_eq(breaks_so_far(), broken + 1);
		move_large(&large);
		registrations = sim("count registrations");
		move_large(&large);
		require_eq(sim("count registrations"), registrations);
		close_and_count_objects();
	}
}

/* rxe would refuse the read when it is repeated. */
TEST(rail_faults, no_keepalive_follows_a_read_that_has_stalled)
{
	struct large large;
	long posts;

	set_keel("PEER_TIMEOUT", "400ms");
	large = new_large(settle(open_pair_on_ports(1, 1)), BY_READ, CHUNK_LEN / 4);
	sim("path sim0:1 sim0:1 down");
	start_large(&large);
	posts = sim("count posts");
	poll_for(500);
	require_eq(sim("count posts"), posts);
	sim("path sim0:1 sim0:1 up");
	finish_large(&large);
}

TEST(lane_faults, access_past_the_end_of_a_region_fails_only_that_operation)
{
	for (enum way way = BY_READ; way < WAYS; way++) {
		struct large large = open_striped(way);
		struct buffer local = way == BY_READ ? large.to : large.from;
		struct buffer region = new_region(large.pair.b, .len = local.len / 2);

		region.len = local.len;
		op_post(way == BY_READ ? op_read : op_write, large.pair.a,
			&(struct op){ .buf = local, .remote = region });
		await_error(large.pair.a->tx_cq, local.data, FI_EACCES);
		await_striping(&large, 1);
		require_eq(peer_totals(large.pair.a).failed, 0);
		close_and_count_objects();
	}
}

TEST(lane_faults, a_completed_send_leaves_no_region_open)
{
	struct large large;
	long regions;

	set_keel("CACHE_SIZE", "0");
	large = open_striped(BY_MESSAGE);
	regions = sim("count mrs");
	move_through(&large, "path sim%u:1 sim%u:1 down", 1);
	require(sim("count mrs") <= regions);
}

TEST(lane_faults, closing_in_the_middle_leaves_nothing_behind)
{
	for (int turn = 0; turn < 2 * WAYS; turn++) {
		struct large large;

		set_keel("PEER_TIMEOUT", "500ms");
		large = open_striped(turn / 2);
		start_large(&large);
		progress();
		try_release(&(turn % 2 ? large.pair.a : large.pair.b)->ep->fid);
		poll_for(20);
		try_release(&(turn % 2 ? large.pair.b : large.pair.a)->ep->fid);
		close_and_count_objects();
	}
}

static void send_for_ever(struct remote *parent)
{
	struct node *node = open_on_port(1);
	struct buffer out = new_buffer(node, .len = 2 * LARGE_LEN, .seed = 1);

	remote_introduce(parent, node);
	allow_long_waits(PATIENCE_MS);
	for (;;) {
		start_send(node, .buf = out);
		await_sent(node, out);
	}
}

TEST(lane_faults, a_receive_fails_when_its_sender_is_killed)
{
	struct remote sender = remote_fork(send_for_ever);
	struct node *node;
	struct buffer in;
	uint64_t before;

	set_keel("PEER_TIMEOUT", "1");
	node = open_on_port(1);
	in = new_buffer(node, .len = 2 * LARGE_LEN);
	remote_introduce(&sender, node);
	do {
		start_recv(node, .buf = in);
		await_success(node->rx_cq, in.data);
	} while (port_bytes(1) < (long)in.len);
	sim("slow sim0:1 256");
	sim("slow sim1:1 256");
	before = rail_totals(node, 1).bytes;
	start_recv(node, .buf = in);
	wait_until(rail_totals(node, 1).bytes - before > 64 * KIB);
	remote_kill(&sender);
	require(next_completion(node->rx_cq).err);
	wait_until(!sim("count qps"));
}
