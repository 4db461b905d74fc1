/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Traffic moves to a spare path, and returns. The suite `failover` needs a second port, on any
 * adapter; `spare_adapter` needs two adapters, and `three_adapters` three.
 */
#include <pthread.h>
#include <stdio.h>

#include "../common/access.h"
#include "peers.h"

#define RESUMES_WITHIN_MS 10000

static struct traffic *start_midway(struct pair pair)
{
	struct traffic *traffic =
		start_traffic(pair, .kinds = TRAFFIC_EVERYTHING, .count = 400, .both_ways = true);

	traffic_run_until(traffic, 100);
	return traffic;
}

static void require_path(struct fi_keel_peer_entry entry, const char *port, unsigned int local,
			 unsigned int remote, uint32_t flags)
{
	char name[FI_KEEL_NAME_MAX + 16];

	snprintf(name, sizeof(name), "%s:%u", entry.device, entry.port);
	if (strcmp(name, port) != 0)
		fail("the entry names %s, not %s", name, port);
	require(is_address_of_port(entry.local, local) && is_address_of_port(entry.remote, remote));
	require_eq(entry.flags, flags);
}

static struct pair open_quick_pair(unsigned int a, unsigned int b)
{
	notice_faults_quickly();
	repeat_writes_unless_resumed();
	return open_pair_on_ports(a, b);
}

/* A network of the second port that no spare is on, so a path to it starts on the first port. */
#define ROUTED 9

static void add_routed_address(void)
{
	sim("address add %s 127.42.%d.1", second_port(), ROUTED);
}

static void lose_first_port(struct pair pair)
{
	sim("carrier sim0:1 down");
	pair_warm(pair);
	require(peer_totals(pair.a).on_spare_path && peer_totals(pair.b).on_spare_path);
}

static void regain_first_port(struct pair pair)
{
	sim("carrier sim0:1 up");
	wait_until(!peer_totals(pair.a).on_spare_path && !peer_totals(pair.b).on_spare_path);
}

static void require_told_of_move(struct node *node, const char *spare)
{
	struct fi_keel_peer_totals totals;

	require_path(await_peer_entry(node, FI_KEEL_PEER_SUSPENDED), "sim0:1", 1, 1, 0);
	require(await_peer_entry(node, FI_KEEL_PEER_RESUMED).outage > 0);
	require_path(await_peer_entry(node, FI_KEEL_PEER_MOVED), spare, 2, 2, FI_KEEL_PATH_SPARE);
	require_no_peer_entry(node);
	totals = peer_totals(node);
	require(totals.suspended == 1 && totals.resumed == 1 && totals.moved == 1);
	require(totals.connected == 1 && totals.on_spare_path == 1);
	require_eq(lines_about_peer(node, "is suspended"), 1);
	require_eq(lines_about_peer(node, "has resumed"), 1);
	require_eq(lines_about_peer(node, "has moved"), 1);
}

TEST(failover, with_no_setting_traffic_moves_and_returns_and_both_sides_are_told)
{
	struct traffic *traffic;
	const char *spare;
	struct pair pair;
	int64_t start;

	log_capture();
	spare = second_port();
	repeat_writes_unless_resumed();
	pair = open_pair_on_ports(1, 1);
	traffic = start_midway(pair);
	start = now_ms();
	sim("carrier sim0:1 down");
	traffic_finish(traffic);
	require(now_ms() - start < RESUMES_WITHIN_MS);
	require_told_of_move(pair.a, spare);
	require_told_of_move(pair.b, spare);

	in_case("returning under traffic");
	sim("carrier sim0:1 up");
	retry_until((traffic_finish(start_midway(pair)), poll_for(100),
		     !peer_totals(pair.a).on_spare_path),
		    "the return");
	require_path(await_peer_outcome(pair.a, FI_KEEL_PEER_MOVED), "sim0:1", 1, 1, 0);
	require_path(await_peer_outcome(pair.b, FI_KEEL_PEER_MOVED), "sim0:1", 1, 1, 0);
	require_eq(lines_about_peer(pair.a, "has moved"), 2);

	in_case("with only the first port");
	sim("carrier %s down", spare);
	traffic_finish(start_midway(pair));
	require_eq(peer_totals(pair.a).moved, 2);
	close_and_count_objects();
}

TEST(failover, the_side_that_lost_its_port_is_reached_whichever_side_sends)
{
	const char *spare = second_port();

	add_routed_address();
	for (int loser_sends = 0; loser_sends < 2; loser_sends++) {
		struct pair pair = open_quick_pair(1, ROUTED);

		in_case(loser_sends ? "it sends" : "it receives");
		sim("carrier sim0:1 down");
		exchange(loser_sends ? pair.a : pair.b, loser_sends ? pair.b : pair.a,
			 RENDEZVOUS_LEN);
		require_path(await_peer_outcome(pair.a, FI_KEEL_PEER_MOVED), spare, 2, ROUTED,
			     FI_KEEL_PATH_SPARE);
		require_path(await_peer_outcome(pair.b, FI_KEEL_PEER_MOVED), spare, ROUTED, 2,
			     FI_KEEL_PATH_SPARE);
		traffic_finish(start_midway(pair));
		regain_first_port(pair);
		require_path(await_peer_outcome(pair.a, FI_KEEL_PEER_MOVED), "sim0:1", 1, ROUTED,
			     0);
		close_and_count_objects();
	}
}

TEST(failover, the_one_pair_of_ports_that_still_reach_each_other_is_found)
{
	const char *spare = second_port();
	struct pair pair = open_quick_pair(1, 1);
	struct traffic *traffic = start_midway(pair);
	struct fi_keel_peer_entry entry;

	sim("path %s %s down", spare, spare);
	sim("path sim0:1 sim0:1 down");
	traffic_finish(traffic);
	entry = await_peer_outcome(pair.a, FI_KEEL_PEER_MOVED);
	require(is_address_of_port(entry.local, 1) != is_address_of_port(entry.remote, 1));
}

TEST(failover, a_peer_that_is_first_used_after_the_fault_is_reached_like_its_neighbour)
{
	struct pair pair = open_quick_pair(1, 1);
	struct node *newcomer = open_on_port(1);

	lose_first_port(pair);
	traffic_finish(start_midway(join(pair.a, newcomer)));
	require_eq(peer_totals(pair.a).on_spare_path, 2);
}

static void require_rights(struct pair pair, struct buffer target, uint64_t rights)
{
	for_each_access(access, pair.a) {
		in_case("%s, with rights %#llx", access->name, (unsigned long long)rights);
		if (access->rights & ~rights)
			require_refused(pair, access, target);
		else
			require_allowed(pair, access, target);
	}
}

TEST(failover, keys_give_the_same_rights_on_the_spare_path_until_they_are_closed)
{
	struct pair pair = open_quick_pair(1, 1);
	struct buffer base = new_region(pair.b, .len = 4 * WORD, .seed = 1);
	struct buffer readable = region_over(pair.b, base, FI_REMOTE_READ);
	struct buffer window = window_over(pair.b, slot(base, 1, WORD), BOTH_RIGHTS);
	struct buffer beside_window = slot(base, 2, WORD), forged = base, late, late_window;

	beside_window.key = window.key;
	forged.key ^= 0x0101;
	lose_first_port(pair);
	late = new_region(pair.b, .len = WORD, .seed = 2);
	late_window = window_over(pair.b, late, FI_REMOTE_WRITE);
	require_rights(pair, base, BOTH_RIGHTS);
	require_rights(pair, readable, FI_REMOTE_READ);
	require_rights(pair, window, BOTH_RIGHTS);
	require_rights(pair, late, BOTH_RIGHTS);
	require_rights(pair, late_window, FI_REMOTE_WRITE);
	require_rights(pair, beside_window, 0);
	require_rights(pair, forged, 0);

	release(&window.mr->fid);
	release(&readable.mr->fid);
	require_rights(pair, window, 0);
	require_rights(pair, readable, 0);
	require_rights(pair, base, BOTH_RIGHTS);

	regain_first_port(pair);
	require_rights(pair, base, BOTH_RIGHTS);
	require_rights(pair, late, BOTH_RIGHTS);
	require_rights(pair, late_window, FI_REMOTE_WRITE);
	require_rights(pair, window, 0);
	close_and_count_objects();
}

/* Each new connection asks for the key again, and on iWARP that must not pass for progress. */
TEST(spare_adapter, a_write_with_a_valid_key_and_out_of_range_is_refused)
{
	struct pair pair = open_quick_pair(2, 1);
	struct buffer base = new_buffer(pair.b, .len = 2 * WORD, .seed = 1);
	struct buffer inside = region_over(pair.b, slot(base, 0, WORD), BOTH_RIGHTS);
	struct buffer beyond = slot(base, 1, WORD);

	beyond.key = inside.key;
	beyond.addr = inside.addr + WORD;
	sim("fatal sim0");
	pair_warm(pair);
	require(peer_totals(pair.b).on_spare_path);
	require_refused(pair, &accesses[0], beyond);
	require_allowed(pair, &accesses[0], inside);
}

static struct buffer start_rendezvous(struct pair pair, uint64_t tag)
{
	struct buffer out =
		new_buffer(pair.a, .len = 2 * CHUNK_LEN + 1, .pieces = tag, .seed = tag);

	start_send(pair.a, .buf = out, .tag = tag);
	await_arrival(pair.a, pair.b);
	return out;
}

static void match(struct pair pair, struct buffer out)
{
	struct buffer in = new_buffer(pair.b, .len = out.len);

	start_recv(pair.b, .buf = in, .tag = out.seed);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

TEST(failover, a_rendezvous_that_was_started_on_one_path_is_matched_on_another)
{
	struct pair pair = open_quick_pair(1, 1);
	struct buffer whole = start_rendezvous(pair, 1), in_pieces = start_rendezvous(pair, 2),
		      on_spare;

	lose_first_port(pair);
	match(pair, in_pieces);
	match(pair, whole);
	on_spare = start_rendezvous(pair, 3);
	regain_first_port(pair);
	match(pair, on_spare);
}

TEST(spare_adapter, a_descriptor_is_registered_there_once_and_closed_with_its_region)
{
	struct pair pair = open_quick_pair(1, 1);
	struct buffer out = new_buffer(pair.a, .len = CHUNK_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = CHUNK_LEN);
	long regions;

	out = described(pair_warm(pair).a, out, FI_SEND);
	in = described(pair.b, in, FI_RECV);
	start_send(pair.a, .buf = out, .tag = 2);
	await_arrival(pair.a, pair.b);
	lose_first_port(pair);
	for (unsigned int seed = 1; seed <= 3; seed++) {
		if (seed > 1)
			start_send(pair.a, .buf = (out = fill(out, seed)), .tag = 2);
		start_recv(pair.b, .buf = in, .tag = 2);
		await_received(pair.b, in, out);
		await_sent(pair.a, out);
	}
	/* A send's descriptor needs a window. */
	if (is_iwarp() || sim("count devices-with no_type_2_flag 1"))
		return;
	require_eq(domain_totals(pair.a).registrations + domain_totals(pair.b).registrations, 2);
	require_eq(domain_totals(pair.a).cached_regions + domain_totals(pair.b).cached_regions, 0);
	regions = sim("count mrs");
	release(&out.mr->fid);
	require_eq(sim("count mrs"), regions - 2);
}

TEST(spare_adapter, a_rendezvous_outlives_a_first_attempt_on_the_spare_that_fails)
{
	struct pair pair = pair_introduce(open_on_port(1), open_on_port(1));
	struct buffer out;
	long pds;

	sim("path sim0:1 sim1:1 down");
	sim("path sim0:1 sim0:1 down");
	sim("hold-requests 1000");
	must(try_send(pair.a, .call = CALL_INJECT, .tag = 9));
	/* The spare adapter is opened for the first probe request. */
	pds = sim("count pds");
	wait_until(sim("count pds") > pds);
	poll_for(100);

	/* The probe request arrives, and the simulator delays the connection request after it. */
	sim("hold-requests 0");
	sim("hold-requests 1000");
	poll_for(200);
	out = new_buffer(pair.a, .len = RENDEZVOUS_LEN, .seed = 1);
	start_send(pair.a, .buf = out, .tag = 1);

	sim("path sim1:1 sim1:1 down");
	sim("path sim0:1 sim0:1 up");
	sim("hold-requests 0");
	match(pair, out);
}

static void *inject_later(void *arg)
{
	sleep_ms(500);
	must(try_send(arg, .call = CALL_INJECT, .tag = 1));
	return NULL;
}

TEST(failover, a_sleeping_reader_wakes_and_a_target_need_not_poll_on_the_spare_path)
{
	struct pair pair = open_quick_pair(1, 1);
	struct buffer word = with_word(new_buffer(pair.a, .len = WORD), 5);
	struct buffer target = with_word(new_region(pair.b, .len = WORD), 7);
	struct fi_cq_tagged_entry entry;
	pthread_t sender;
	int64_t start;

	lose_first_port(pair);
	start_recv(pair.a, .tag = 1, .context = &entry);
	must(pthread_create(&sender, NULL, inject_later, pair.b));
	start = now_ms();
	require_eq(fi_cq_sread(pair.a->rx_cq, &entry, 1, NULL, PATIENCE_MS), 1);
	require(entry.op_context == &entry && now_ms() - start < PATIENCE_MS / 2);
	must(pthread_join(sender, NULL));

	must(op_fetch_add(pair.a, &(struct op){ .buf = word, .remote = target }));
	require_eq(fi_cq_sread(pair.a->tx_cq, &entry, 1, NULL, PATIENCE_MS), 1);
	require_eq(word_in(word), 7);
	must(try_send(pair.a, .buf = word, .flags = FI_DELIVERY_COMPLETE));
	require_eq(fi_cq_sread(pair.a->tx_cq, &entry, 1, NULL, PATIENCE_MS), 1);
}

static void require_no_failover(void)
{
	struct pair pair;
	struct buffer out;

	set_keel("PEER_TIMEOUT", "3");
	set_keel("CLOSE_TIMEOUT", "100ms");
	pair = open_quick_pair(1, 1);
	out = new_buffer(pair.a, .len = TINY_LEN);
	sim("carrier sim0:1 down");
	start_send(pair.a, .buf = out, .flags = FI_DELIVERY_COMPLETE);
	require(next_completion(pair.a->tx_cq).err);
	require_eq(peer_totals(pair.a).moved, 0);
}

TEST(three_adapters, failover_can_be_turned_off)
{
	set_keel("FAILOVER", "0");
	require_no_failover();
}

TEST(three_adapters, a_list_of_interfaces_that_matches_none_leaves_no_spare)
{
	set_keel("FAILOVER_INTERFACES", "eth*,sim1:2,sim");
	require_no_failover();
}

static void require_move_to_third_port(void)
{
	struct pair pair = open_quick_pair(1, 1);

	lose_first_port(pair);
	require_path(await_peer_outcome(pair.a, FI_KEEL_PEER_MOVED), "sim2:1", 3, 3,
		     FI_KEEL_PATH_SPARE);
}

TEST(three_adapters, only_the_listed_interfaces_are_spares)
{
	static const char *const lists[] = { "sim2p1", "sim2", "sim2:1", "eth0,*2p?" };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		in_case("%s", lists[i]);
		set_keel("FAILOVER_INTERFACES", lists[i]);
		require_move_to_third_port();
		close_and_count_objects();
		sim("carrier sim0:1 up");
	}
}

TEST(three_adapters, an_interface_that_is_not_offered_is_no_spare)
{
	set_keel("INTERFACES", "sim0");
	require_no_failover();
}

TEST(three_adapters, a_list_of_spares_that_is_refused_leaves_those_that_are_offered)
{
	char too_long[UINT8_MAX + 2] = { 0 };

	set_keel("INTERFACES", "sim0,sim2");
	set_keel("FAILOVER_INTERFACES", memset(too_long, '*', UINT8_MAX + 1));
	require_move_to_third_port();
}

TEST(three_adapters, the_offered_interfaces_are_the_spares)
{
	set_keel("INTERFACES", "sim0,sim2");
	require_move_to_third_port();
}

TEST(three_adapters, a_listed_spare_need_not_be_offered)
{
	set_keel("INTERFACES", "sim0");
	set_keel("FAILOVER_INTERFACES", "sim2");
	require_move_to_third_port();
}

/* An adapter that has died cannot tell which writes have landed. */
static struct pair open_repeating_pair(unsigned int a, unsigned int b)
{
	set_keel("REPEAT_WRITES", "yes");
	return open_quick_pair(a, b);
}

TEST(three_adapters, a_spare_that_is_lost_in_its_turn_gives_way_to_the_last)
{
	struct pair pair = open_repeating_pair(1, 1);
	struct traffic *traffic = start_midway(pair);

	sim("carrier sim0:1 down");
	traffic_run_until(traffic, 200);
	sim("fatal %s", await_peer_outcome(pair.a, FI_KEEL_PEER_MOVED).device);
	traffic_finish(traffic);
	require_eq(await_peer_outcome(pair.a, FI_KEEL_PEER_MOVED).flags, FI_KEEL_PATH_SPARE);
	close_and_count_objects();
}

static void outlive_home_device(const char *fault, unsigned int port_of_b)
{
	struct pair pair = open_repeating_pair(1, port_of_b);
	struct traffic *traffic = start_midway(pair);

	sim("%s sim0", fault);
	traffic_finish(traffic);
	require_path(await_peer_outcome(pair.a, FI_KEEL_PEER_MOVED), "sim1:1", 2,
		     port_of_b == ROUTED ? ROUTED : 2, FI_KEEL_PATH_SPARE);

	in_case("with regions that are registered afterwards");
	traffic_finish(start_midway(pair));
	write_and_read(pair.b, pair.a, 2 * CHUNK_LEN + 1);
	require_eq(peer_totals(pair.a).failed + peer_totals(pair.b).failed, 0);
	close_and_count_objects();
}

TEST(spare_adapter, a_shared_receive_context_outlives_an_endpoint_that_has_no_spare)
{
	struct node *peer = open_on_port(2), *survivor;
	struct config config = { .type = FI_EP_RDM, .shared_rx = true };

	config.beside = node_open(&config);
	sim("address del sim1:1 127.42.2.1");
	node_open(&config);
	sim("address add sim1:1 127.42.2.1");
	survivor = node_open(&config);
	join(survivor, peer);
	sim("fatal sim0");
	poll_for(100);
	exchange(peer, survivor, RENDEZVOUS_LEN);
}

TEST(spare_adapter, traffic_outlives_the_failure_of_both_sides_device)
{
	outlive_home_device("fatal", 1);
}

TEST(spare_adapter, traffic_outlives_the_removal_of_both_sides_device)
{
	outlive_home_device("remove", 1);
}

TEST(spare_adapter, traffic_outlives_the_removal_of_one_sides_device)
{
	add_routed_address();
	outlive_home_device("remove", ROUTED);
}
