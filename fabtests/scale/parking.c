/* SPDX-License-Identifier: BSD-2-Clause */
/* Idle connections give up their QPs. The world's max_qp is 64, or 512 for the suite `hub`. */
#include <stdio.h>
#include <stdlib.h>

#include "../common/exchange.h"
#include "../common/process.h"
#include "crowd.h"

#define MAX_QP 64
#define FAR_MORE (3 * MAX_QP)

/* Then the cap is 0, and the sweep parks every connection. */
static void park_everything(void)
{
	must(setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "1000", 1));
	set_keel("PEER_TIMEOUT", "1");
}

static void await_parked(struct node *node, size_t count)
{
	wait_until(peer_totals(node).parked == count && !sim("count qps"));
}

TEST(hub, reaches_far_more_peers_than_the_adapter_has_qps_and_keeps_little_for_each)
{
	struct far_crowd crowd = fork_crowd(number_from("FABTESTS_PEERS", 1000));
	struct node *hub = open_hub();
	size_t heap = heap_in_use();

	meet_crowd(&crowd, hub);
	for (int round = 1; round <= 2; round++) {
		int64_t start = now_ms(), cpu = cpu_time();

		start_echoes(&crowd, hub);
		await_echoes(&crowd, hub);
		printf("round %d with %zu peers: %lld ms, %lld ms of CPU\n", round, crowd.size,
		       (long long)(now_ms() - start), (long long)(cpu_time() - cpu) / 1000);
	}
	require(peer_totals(hub).parked >= crowd.size - 256);
	require_untroubled(hub);

	must(fi_av_remove(hub->av, crowd.handles, crowd.size, 0));
	await_parked(hub, crowd.size);
	wait_until(heap_in_use() - heap < crowd.size * KIB + 256 * KIB);
	poll_for(1500);
	printf("%zu bytes of heap for each parked peer\n", (heap_in_use() - heap) / crowd.size);
	require_untroubled(hub);
	end_crowd(&crowd);
	wait_until(!peer_totals(hub).peers);
	require_untroubled(hub);
}

TEST(parking, the_cap_is_divided_among_the_ranks_on_the_host)
{
	struct far_crowd crowd = fork_crowd(MAX_QP / 4);
	struct node *hub;

	must(setenv("SLURM_STEP_TASKS_PER_NODE", "12(x3),7", 1));
	hub = open_hub();
	meet_crowd(&crowd, hub);
	start_echoes(&crowd, hub);
	await_echoes(&crowd, hub);
	wait_until(peer_totals(hub).parked == crowd.size - MAX_QP * 3 / 4 / 12);
	poll_for(1500);
	require_eq(peer_totals(hub).connected, MAX_QP * 3 / 4 / 12);
	end_crowd(&crowd);
}

TEST(parking, a_connection_in_use_is_not_chosen)
{
	struct far_crowd crowd = fork_crowd(FAR_MORE), one = crowd;
	struct node *hub = open_hub();
	struct node *busy = node_open(&(struct config){ .type = FI_EP_RDM, .beside = hub });
	struct pair pair = join(busy, open_hub());

	meet_crowd(&crowd, hub);
	one.size = 1;
	for (size_t i = 0; i < crowd.size; i++) {
		one.handles = &crowd.handles[i];
		start_echoes(&one, hub);
		await_echoes(&one, hub);
		exchange(pair.a, pair.b, TINY_LEN);
	}
	require(peer_totals(hub).parked > crowd.size / 2);
	/* Once in a while every connection has been used since it was last looked at. */
	require(peer_totals(pair.a).attempts <= 3);
	end_crowd(&crowd);
}

/* No write may fail, even where a broken connection would leave it in doubt. */
TEST(parking, every_kind_of_operation_goes_on_while_connections_come_and_go)
{
	enum {
		PAIRS = 12,
		COUNT = 120
	};
	struct config config = { .type = FI_EP_RDM, .caps = ONE_SIDED };
	struct node *hubs[2] = { NULL };
	struct pair pairs[PAIRS];
	uint64_t attempts = 0;

	must(setenv("MPI_LOCALNRANKS", "8", 1));
	for (size_t i = 0; i < 2UL * PAIRS; i++) {
		config.beside = hubs[i % 2];
		hubs[i % 2] = node_open(&config);
		if (i % 2)
			pairs[i / 2] = pair_introduce(hubs[0], hubs[1]);
	}
	for (unsigned int round = 0; round < COUNT; round += 2) {
		struct traffic *traffic[2];

		for (unsigned int i = 0; i < 2; i++)
			traffic[i] =
				start_traffic(pairs[(round + i) * 5 % PAIRS],
					      .count = 1 + round % 7, .kinds = TRAFFIC_EVERYTHING,
					      .seed = round + i, .both_ways = round % 3);
		for (bool busy = true; busy; progress()) {
			busy = traffic_step(traffic[0]);
			busy |= traffic_step(traffic[1]);
		}
		traffic_finish(traffic[0]);
		traffic_finish(traffic[1]);
	}
	for (size_t i = 0; i < PAIRS; i++) {
		require_untroubled(pairs[i].a);
		require_untroubled(pairs[i].b);
		attempts += peer_totals(pairs[i].a).attempts + peer_totals(pairs[i].b).attempts;
	}
	require(attempts >= COUNT / 2);
}

/* Each removal asks to park, so the exchange meets work at every step. */
TEST(parking, work_that_meets_the_exchange_is_neither_lost_nor_failed)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = ONE_SIDED);

	for (unsigned int round = 0; round < 300; round++) {
		for (unsigned int side = 0; side < 2; side++) {
			struct node *node = side ? pair.b : pair.a;

			if ((round % 3 + 1) >> side & 1)
				must(fi_av_remove(node->av, &node->peer, 1, 0));
			if ((round % 3 + 1) >> side & 1)
				node_learn(node, name_of(&(side ? pair.a : pair.b)->ep->fid));
		}
		for (unsigned int polls = round / 3 % 4; polls; polls--)
			fi_cq_read((polls + round / 12) % 2 ? pair.a->rx_cq : pair.b->rx_cq, NULL,
				   0);
		traffic_finish(start_traffic(pair, .kinds = TRAFFIC_EVERYTHING, .count = 2,
					     .both_ways = round % 5, .seed = round));
	}
	require(peer_totals(pair.a).attempts + peer_totals(pair.b).attempts > 10);
	require_untroubled(pair.a);
	require_untroubled(pair.b);
}

static void ask_to_park(struct node *node)
{
	struct name peer = name_of_peer(node);

	must(fi_av_remove(node->av, &node->peer, 1, 0));
	node_learn(node, peer);
}

TEST(parking, breaks_that_meet_the_exchange_lose_and_repeat_nothing)
{
	static const char *const when[] = { "before", "after", "within" };
	struct pair pair;
	unsigned int seed = 1;

	notice_faults_quickly();
	repeat_writes_unless_resumed();
	pair = open_warm_pair(.type = FI_EP_RDM, .caps = ONE_SIDED);
	for (unsigned int round = 0; round < 300; round++) {
		if (round % 4 == 1)
			sim("break-qp %d %s", 1 + rand_r(&seed) % 5, when[rand_r(&seed) % 3]);
		else if (round % 8 == 3)
			sim("break-handshake %d", 1 + rand_r(&seed) % 9);
		for (int steps = rand_r(&seed) % 8; steps; steps--) {
			struct node *node = rand_r(&seed) % 2 ? pair.a : pair.b;

			if (rand_r(&seed) % 2)
				ask_to_park(node);
			else
				fi_cq_read(node->rx_cq, NULL, 0);
		}
		traffic_finish(start_traffic(pair, .kinds = TRAFFIC_EVERYTHING, .count = 2,
					     .both_ways = round % 2, .seed = round));
	}
	disarm_breaks();
	require(breaks_so_far() > 50);
	require_eq(peer_totals(pair.a).failed + peer_totals(pair.b).failed, 0);
}

static void poll_alone(struct node *node)
{
	for (int i = 0; i < 10; i++)
		fi_cq_read(node->rx_cq, NULL, 0);
}

/* These nodes have wait objects, so keel's thread leaves the packets to the polls. */
TEST(parking, the_end_of_one_exchange_is_not_taken_for_a_step_of_the_next)
{
	struct pair pair = settle(open_pair_on_ports(1, 1));
	struct buffer local = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer remote = new_region(pair.b, .len = TINY_LEN);

	/* Requests cross. b agrees, and a declines because of its read. */
	ask_to_park(pair.b);
	ask_to_park(pair.a);
	sleep_ms(5);
	start_read(pair.a, .buf = local, .remote = remote);
	poll_alone(pair.a);
	poll_alone(pair.b);
	/* Each asks again before it has seen the other's last packet. */
	ask_to_park(pair.a);
	poll_alone(pair.a);
	ask_to_park(pair.b);
	poll_alone(pair.b);
	poll_alone(pair.a);

	await_sent(pair.a, local);
	poll_for(200);
	pair_warm(pair);
	require_untroubled(pair.a);
	require_untroubled(pair.b);
}

/* Otherwise each new connection could be parked before the sender has answered on it. */
TEST(parking, a_receiver_that_has_asked_for_a_segment_keeps_its_connection)
{
	struct pair pair = open_pair_on_ports(1, 1);
	struct buffer out = new_buffer(pair.a, .len = 4 * RENDEZVOUS_LEN, .pieces = 2, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = out.len);
	long requests = sim("count requests");

	start_send(pair.a, .buf = out);
	settle(pair);
	start_recv(pair.b, .buf = in);
	poll_alone(pair.b);
	ask_to_park(pair.b);
	await_received(pair.b, in, out);
	require_eq(sim("count requests"), requests);
	await_sent(pair.a, out);
}

static struct node *meet_one(struct far_crowd *crowd)
{
	struct node *hub;

	*crowd = fork_crowd(1);
	hub = open_hub();
	meet_crowd(crowd, hub);
	start_echoes(crowd, hub);
	await_echoes(crowd, hub);
	return hub;
}

TEST(parking, a_peer_that_loses_power_before_it_has_answered_is_freed)
{
	struct far_crowd crowd;
	struct node *hub;

	notice_faults_quickly();
	set_keel("PEER_TIMEOUT", "1");
	hub = meet_one(&crowd);
	poll_for(50);
	remote_freeze(&crowd.remote);
	must(fi_av_remove(hub->av, crowd.handles, 1, 0));
	poll_for(50);
	sim("power-off %d", crowd.remote.pid);
	wait_until(!peer_totals(hub).peers);
	remote_kill(&crowd.remote);
}

/* To connect back would be to find the endpoint gone, and to report that it has failed. */
TEST(parking, a_peer_that_closes_while_this_side_is_stopped_stays_parked)
{
	struct far_crowd crowd;
	struct node *hub = meet_one(&crowd);
	long requests;

	must(fi_av_remove(hub->av, crowd.handles, 1, 0));
	await_parked(hub, 1);
	remote_freeze(&crowd.remote);
	release(&hub->ep->fid);
	requests = sim("count requests");
	remote_thaw(&crowd.remote);
	poll_for(500);
	require_eq(sim("count requests"), requests);
	end_crowd(&crowd);
}

TEST(parking, connections_of_endpoints_to_themselves_are_parked_too)
{
	struct crowd crowd = open_crowd(MAX_QP, (struct config){ 0 });

	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < crowd.size; i++) {
			struct node *node = crowd.nodes[i];

			if (!round)
				node_learn(node, name_of(&node->ep->fid));
			exchange(node, node, round ? RENDEZVOUS_LEN : TINY_LEN);
			require_untroubled(node);
		}
	}
}

TEST(parking, large_sends_that_nobody_has_matched_hold_no_qp)
{
	struct crowd crowd = open_crowd(FAR_MORE, (struct config){ 0 });
	struct node *hub = open_hub();
	struct buffer out = new_buffer(hub, .len = RENDEZVOUS_LEN, .seed = 1);
	struct buffer in = new_buffer(crowd.nodes[0], .len = RENDEZVOUS_LEN);

	for (size_t i = 0; i < crowd.size; i++) {
		node_learn(hub, name_of(&crowd.nodes[i]->ep->fid));
		start_send(hub, .buf = out);
	}
	for (size_t i = crowd.size; i--;) {
		start_recv(crowd.nodes[i], .buf = fill(in, 0));
		await_received(crowd.nodes[i], in, out);
		await_sent(hub, out);
	}
	require_untroubled(hub);
}

TEST(parking, removal_from_the_av_frees_the_qp_once_all_is_sent)
{
	struct pair pair = open_pair(.type = FI_EP_RDM);
	struct buffer out = new_buffer(pair.a, .len = RENDEZVOUS_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = RENDEZVOUS_LEN);

	start_send(pair.a, .buf = out);
	must(fi_av_remove(pair.a->av, &pair.a->peer, 1, 0));
	await_parked(pair.a, 1);
	start_recv(pair.b, .buf = in);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
	await_parked(pair.a, 1);

	node_learn(pair.a, name_of(&pair.b->ep->fid));
	pair_warm(pair);
	require_untroubled(pair.a);
	require_untroubled(pair.b);
}

TEST(parking, a_parked_peer_that_dies_is_reported_to_a_receive_that_names_it)
{
	struct far_crowd crowd;
	struct node *hub;
	struct buffer in;

	park_everything();
	crowd = fork_crowd(1);
	hub = open_hub();
	meet_crowd(&crowd, hub);
	start_echoes(&crowd, hub);
	await_echoes(&crowd, hub);
	await_parked(hub, 1);
	in = new_buffer(hub, .len = TINY_LEN);
	start_recv(hub, .buf = in, .peer = crowd.handles);
	remote_kill(&crowd.remote);
	await_error(hub->rx_cq, in.data, FI_ECONNREFUSED);
}

TEST(parking, a_parked_peer_that_closes_has_not_failed)
{
	struct far_crowd crowd;
	struct node *hub;
	struct buffer in;

	park_everything();
	crowd = fork_crowd(3);
	hub = open_hub();
	meet_crowd(&crowd, hub);
	start_echoes(&crowd, hub);
	await_echoes(&crowd, hub);
	await_parked(hub, crowd.size);
	in = new_buffer(hub, .len = TINY_LEN);
	start_recv(hub, .buf = in, .peer = crowd.handles);
	end_crowd(&crowd);
	poll_for(3000);
	require_quiet(hub->rx_cq);
	require_untroubled(hub);
}

TEST(parking, messages_of_a_parked_peer_stay_in_order_with_later_ones)
{
	struct buffer out, in;
	struct pair pair;

	park_everything();
	pair = open_pair(.type = FI_EP_RDM, .caps = FI_DIRECTED_RECV);
	out = new_buffer(pair.a, .len = TINY_LEN);
	in = new_buffer(pair.b, .len = TINY_LEN);
	for (unsigned int i = 1; i <= 3; i++) {
		start_send(pair.a, .call = CALL_INJECT, .buf = fill(out, i));
		await_parked(pair.b, 1);
		poll_for(500);
	}
	for (unsigned int i = 1; i <= 3; i++) {
		start_recv(pair.b, .buf = in, .peer = &pair.b->peer);
		await_received(pair.b, in, fill(out, i));
	}
}

/* MSG endpoints have a QP each. */
static void leave_qps(size_t left)
{
	while (sim("count qps") < (long)(MAX_QP - left))
		node_open(&(struct config){ .type = FI_EP_MSG });
}

TEST(parking, it_makes_do_with_the_qps_that_others_leave)
{
	struct far_crowd crowd = fork_crowd(40);
	struct node *hub = open_hub();

	meet_crowd(&crowd, hub);
	leave_qps(8);
	start_echoes(&crowd, hub);
	await_echoes(&crowd, hub);
	require_eq(peer_totals(hub).failed, 0);
	end_crowd(&crowd);
}

TEST(parking, with_no_qp_left_a_send_fails_and_the_limit_is_named_once)
{
	struct pair pair;
	struct buffer out;

	log_capture();
	set_keel("PEER_TIMEOUT", "500ms");
	pair = open_pair(.type = FI_EP_RDM);
	leave_qps(0);
	out = new_buffer(pair.a, .len = TINY_LEN);
	start_send(pair.a, .buf = out);
	await_error(pair.a->tx_cq, out.data, FI_ENOMEM);
	require_eq(log_count("max_qp"), 1);
	require_eq(log_count("ulimit"), 0);
}
