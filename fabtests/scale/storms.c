/* SPDX-License-Identifier: BSD-2-Clause */
/* Many connections that are wanted at once. The suite `slow_storms` needs the key qp_delay. */
#include <stdio.h>

#include "../common/exchange.h"
#include "../common/process.h"
#include "crowd.h"

/* Requests, and as many probes of paths and of hosts; and the self-test's. */
#define MOST_QPS_CONNECTING (3 * 64 + 2)

struct mesh {
	struct crowd sides[2];
	fi_addr_t *handles[2]; /* of the other side's nodes */
	struct buffer in[2];
};

/* With one side, its nodes talk among themselves. */
static struct mesh open_mesh(size_t size, bool two_sides)
{
	const struct config config = { .caps = FI_DIRECTED_RECV };
	struct mesh mesh = { 0 };

	mesh.sides[0] = open_crowd(size, config);
	mesh.sides[1] = two_sides ? open_crowd(size, config) : mesh.sides[0];
	for (size_t side = 0; side <= two_sides; side++) {
		struct node *first = mesh.sides[side].nodes[0];

		mesh.handles[side] = scratch(size * sizeof(fi_addr_t));
		mesh.in[side] = new_buffer(first, .len = size * size * TINY_LEN);
		for (size_t i = 0; i < size; i++)
			mesh.handles[side][i] =
				node_learn(first, name_of(&mesh.sides[!side].nodes[i]->ep->fid));
	}
	return mesh;
}

static void start_round(const struct mesh *mesh, unsigned int round)
{
	size_t size = mesh->sides[0].size;
	struct buffer out = new_buffer(mesh->sides[0].nodes[0], .len = TINY_LEN);

	for (size_t side = 0; side < 2 && mesh->handles[side]; side++) {
		for (size_t i = 0; i < size * size; i++) {
			struct node *node = mesh->sides[side].nodes[i / size];
			const fi_addr_t *peer = &mesh->handles[side][i % size];

			start_recv(node, .buf = slot(mesh->in[side], i, TINY_LEN), .peer = peer,
				   .tag = 1);
			start_send(node, .call = CALL_INJECT, .peer = peer, .tag = 1,
				   .buf = fill(out, round + i % size * size + i / size));
		}
	}
}

static void finish_round(const struct mesh *mesh, unsigned int round)
{
	size_t size = mesh->sides[0].size;

	for (size_t side = 0; side < 2 && mesh->handles[side]; side++) {
		await_successes(mesh->sides[side].nodes[0]->rx_cq, size * size);
		for (size_t i = 0; i < size * size; i++)
			require(holds(slot(mesh->in[side], i, TINY_LEN), round + i));
		for (size_t i = 0; i < size; i++)
			require_eq(peer_totals(mesh->sides[side].nodes[i]).failed, 0);
	}
}

static void run_round(const struct mesh *mesh, unsigned int round)
{
	start_round(mesh, round);
	finish_round(mesh, round);
}

/* On a real kernel the suite narrows ip_local_port_range. */
TEST(storms, there_can_be_more_connections_than_port_numbers)
{
	struct mesh mesh;

	if (on_simulator())
		sim("port-range 40");
	mesh = open_mesh(12, false);
	run_round(&mesh, 1);
	for (size_t i = 0; i < mesh.sides[0].size; i++)
		require_untroubled(mesh.sides[0].nodes[i]);
}

TEST(storms, a_lack_of_port_numbers_is_named)
{
	struct pair pair;
	struct buffer out;

	log_capture();
	set_keel("PEER_TIMEOUT", "300ms");
	pair = open_pair(.type = FI_EP_RDM);
	sim("port-range 1");
	node_open(&(struct config){ .type = FI_EP_RDM });
	out = new_buffer(pair.a, .len = TINY_LEN);
	start_send(pair.a, .buf = out);
	await_error(pair.a->tx_cq, out.data, FI_EADDRINUSE);
	require(log_count("ip_local_port_range"));
}

static long count_queries(void)
{
	return sim("count device-queries") + sim("count port-queries") + sim("count gid-queries") +
	       sim("count pkey-queries");
}

TEST(storms, no_request_asks_the_device_anything)
{
	struct far_crowd crowd = fork_crowd(200);
	struct node *hub = open_hub();
	int64_t start;
	long queries;

	meet_crowd(&crowd, hub);
	queries = count_queries();
	start = now_ms();
	start_echoes(&crowd, hub);
	await_echoes(&crowd, hub);
	/* Each side asks once for the device and its port, and for the MTU once a second. */
	require(count_queries() - queries <= 6 + (now_ms() - start) / 500);
	end_crowd(&crowd);
}

/* The cable is out until every connection has timed out. */
static void outlive_cable_pull(size_t size, bool two_sides)
{
	size_t pairs = two_sides ? size * size : size * (size - 1) / 2, heap;
	int64_t start, cpu;
	struct mesh mesh;

	require(pairs);
	notice_faults_quickly();
	mesh = open_mesh(size, two_sides);
	heap = heap_in_use();
	start = now_ms();
	cpu = cpu_time();
	run_round(&mesh, 1);
	printf("%zu pairs connect in %lld ms, with %lld us of CPU and %zu bytes for each\n", pairs,
	       (long long)(now_ms() - start), (long long)((cpu_time() - cpu) / (int64_t)pairs),
	       (heap_in_use() - heap) / pairs);

	sim("carrier sim0:1 down");
	start_round(&mesh, 2);
	for (size_t i = 0; i < size; i++)
		wait_until(peer_totals(mesh.sides[0].nodes[i]).suspended >= size - 1);
	poll_for(1500);
	start = now_ms();
	sim("carrier sim0:1 up");
	finish_round(&mesh, 2);
	printf("and recover in %lld ms\n", (long long)(now_ms() - start));
}

TEST(storms, all_reach_all_and_recover_from_a_cable_pull)
{
	outlive_cable_pull(number_from("FABTESTS_MESH", 30), false);
}

TEST(slow_storms, two_ranks_of_many_endpoints_recover_from_a_cable_pull)
{
	allow_long_waits(60000);
	outlive_cable_pull(number_from("FABTESTS_MESH", 10), true);
}

TEST(slow_storms, a_peer_s_clock_starts_at_its_turn)
{
	struct far_crowd crowd;
	struct node *hub;
	int64_t start;

	set_keel("PEER_TIMEOUT", "2");
	crowd = fork_crowd(400);
	hub = open_hub();
	meet_crowd(&crowd, hub);
	start = now_ms();
	start_echoes(&crowd, hub);
	await_echoes(&crowd, hub);
	require(now_ms() - start > 2000);
	require_eq(peer_totals(hub).failed, 0);
	end_crowd(&crowd);
}

TEST(storms, stopped_peers_hold_few_qps_and_delay_no_other_first_contact)
{
	struct far_crowd crowd;
	struct node *hub, *other;
	int64_t start;

	set_keel("PEER_TIMEOUT", "1500ms");
	crowd = fork_crowd(300);
	other = open_hub();
	hub = open_hub();
	meet_crowd(&crowd, hub);
	remote_freeze(&crowd.remote);
	start_echoes(&crowd, hub);
	pair_introduce(hub, other);
	start = now_ms();
	exchange(hub, other, TINY_LEN);
	/* One attempt that ran its course would take as long. */
	require(now_ms() - start < 10000);
	while (now_ms() - start < 5000) {
		require(sim("count qps") <= MOST_QPS_CONNECTING);
		poll_for(5);
	}
	remote_thaw(&crowd.remote);
	await_echoes(&crowd, hub);
	require_eq(peer_totals(hub).failed, 0);
	end_crowd(&crowd);
}

TEST(storms, many_dead_peers_all_fail_soon_after_the_timeout)
{
	struct far_crowd crowd;
	struct node *hub;
	struct buffer out;

	set_keel("PEER_TIMEOUT", "1");
	crowd = fork_crowd(200);
	hub = open_hub();
	meet_crowd(&crowd, hub);
	sim("power-off %d", crowd.remote.pid);
	out = new_buffer(hub, .len = TINY_LEN);
	for (size_t i = 0; i < crowd.size; i++)
		start_send(hub, .buf = out, .peer = &crowd.handles[i]);
	wait_until(peer_totals(hub).failed == crowd.size);
	for (size_t i = 0; i < crowd.size; i++)
		await_error(hub->tx_cq, out.data, FI_ETIMEDOUT);
	remote_kill(&crowd.remote);
}

TEST(infiniband, one_path_record_serves_every_peer_on_a_port)
{
	struct far_crowd crowd = fork_crowd(200);
	struct node *hub = open_hub();

	meet_crowd(&crowd, hub);
	start_echoes(&crowd, hub);
	await_echoes(&crowd, hub);
	require_eq(sim("count path-queries"), 1);
	end_crowd(&crowd);
}

/* The sender's own adapter has no event to tell it. */
TEST(infiniband, a_path_record_is_dropped_when_the_peer_gets_another_lid)
{
	struct pair pair;

	notice_faults_quickly();
	set_keel("FAILOVER", "no");
	pair = open_pair_on_ports(1, 2);
	poll_for(1000);
	sim("lid sim1:1 77");
	pair_warm(pair);
	require(sim("count path-queries") > 1);
	require_eq(peer_totals(pair.a).failed, 0);
}

/* Then no connection fails, and the first attempt may take the whole timeout. */
TEST(infiniband, a_peer_that_gets_another_lid_while_it_is_parked_does_not_fail)
{
	struct pair pair;

	set_keel("PEER_TIMEOUT", "1");
	set_keel("FAILOVER", "no");
	pair = open_pair_on_ports(1, 2);
	must(fi_av_remove(pair.b->av, &pair.b->peer, 1, 0));
	wait_until(!sim("count qps"));
	node_learn(pair.b, name_of(&pair.a->ep->fid));
	poll_for(1000);
	sim("lid sim1:1 77");
	pair_warm(pair);
	require_eq(peer_totals(pair.a).failed, 0);
}
