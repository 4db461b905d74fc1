/* SPDX-License-Identifier: BSD-2-Clause */
/* What two different adapters agree on, and which ports a connection starts on. */
#include <arpa/inet.h>

#include "../common/exchange.h"
#include "crowd.h"

static void exchange_every_size(struct pair pair)
{
	for (size_t len = 1; len <= MIB; len *= 4) {
		exchange(pair.a, pair.b, len);
		exchange(pair.b, pair.a, len);
	}
}

TEST_EACH_TYPE(options, both_qps_get_the_adapter_s_ece_options)
{
	exchange_every_size(open_pair(.type = type));
	require_eq(sim("count qps-with ece 6"), 2);
}

/* The second adapter has an MTU of 1024, and the options 3. */
static void connect_unequal(unsigned int from, unsigned int to)
{
	struct pair pair;

	set_keel("FAILOVER", "no");
	pair = open_pair_on_ports(from, to);
	exchange_every_size(pair);
	write_and_read(pair.a, pair.b, MIB);
	require_eq(sim("count qps-with mtu 1024"), 2);
	require_eq(sim("count qps-with ece 2"), 2);
	require_untroubled(pair.a);
}

TEST(unequal, the_larger_mtu_connects_to_the_smaller)
{
	connect_unequal(1, 2);
}

TEST(unequal, the_smaller_mtu_connects_to_the_larger)
{
	connect_unequal(2, 1);
}

/* Longer than the pause before a return, and a round of probes. */
#define RETURN_MS 4500

static void require_no_probes(void)
{
	long requests = sim("count requests");

	poll_for(RETURN_MS);
	require_eq(sim("count requests"), requests);
}

TEST(first_path, ranks_on_rails_that_are_not_routed_to_each_other_connect_at_once)
{
	struct pair there, back;

	sim("path sim0:1 sim1:1 down");
	there = open_pair_on_ports(1, 2);
	back = open_pair_on_ports(2, 1);
	require_eq(sim("count requests"), 2);
	require_no_probes();
	exchange_every_size(there);
	write_and_read(back.a, back.b, MIB);
	write_and_read(back.b, back.a, MIB);
	require_untroubled(there.a);
	require_untroubled(there.b);
	require_eq(peer_totals(there.a).on_spare_path + peer_totals(there.b).on_spare_path, 0);
}

TEST(first_path, requests_that_cross_on_different_rails_make_one_connection)
{
	struct node *a = open_on_port(1), *b = open_on_port(2);
	struct pair pair = pair_introduce(a, b);

	sim("path sim0:1 sim1:1 down");
	sim("hold-requests 2");
	traffic_finish(
		start_traffic(pair, .kinds = TRAFFIC_EVERYTHING, .count = 50, .both_ways = true));
	wait_until(sim("count qps") == 2);
	require_untroubled(a);
	require_untroubled(b);
}

/* The other endpoint has a's port number on the second rail, so a listens there under another. */
TEST(first_path, one_that_leads_to_a_spare_listener_has_that_listener_s_port_number)
{
	struct node *other, *a, *b;
	struct name name;

	set_keel("FAILOVER", "no");
	other = open_on_port(2);
	set_keel("FAILOVER", "yes");
	name = name_of(&other->ep->fid);
	((struct sockaddr_in *)&name.addr)->sin_addr.s_addr = inet_addr("127.42.1.1");
	a = node_open_at(name);
	b = open_on_port(2);
	join(a, b);
	/* The second time, b has been freed down to its entry for a. */
	for (int pause = 0; pause <= 1200; pause += 1200) {
		must(fi_av_remove(a->av, &a->peer, 1, 0));
		wait_until(!sim("count qps"));
		poll_for(pause);
		node_learn(a, name_of(&b->ep->fid));
		exchange(b, a, TINY_LEN);
	}
	require_eq(peer_totals(other).peers, 0);
	require_untroubled(a);
	require_untroubled(b);
}

TEST(first_path, one_that_has_never_worked_is_not_probed)
{
	struct pair pair;

	sim("path sim0:1 sim0:1 down");
	pair = open_pair_on_ports(1, 1);
	require_eq(peer_totals(pair.a).on_spare_path, 1);
	require_no_probes();
}

/* The backup has no address of its own, so it is no spare. */
TEST(bond, an_endpoint_follows_its_address_to_the_backup_and_back)
{
	const char *backup = second_port();
	struct traffic *traffic;
	struct pair pair;

	notice_faults_quickly();
	sim("address del %s 127.42.2.1", backup);
	pair = open_pair_on_ports(1, 1);
	traffic = start_traffic(pair, .kinds = TRAFFIC_EVERYTHING, .count = 300, .both_ways = true);
	traffic_run_until(traffic, 100);
	sim("carrier sim0:1 down");
	sim("address move %s 127.42.1.1", backup);
	traffic_run_until(traffic, 200);
	sim("carrier sim0:1 up");
	sim("carrier %s down", backup);
	sim("address move sim0:1 127.42.1.1");
	traffic_finish(traffic);
	require_eq(peer_totals(pair.a).failed + peer_totals(pair.b).failed, 0);
}
