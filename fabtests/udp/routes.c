/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the next hop's MAC, and keeping up when one changes. */
#include <netinet/ether.h>

#include "talk.h"

#define BEYOND_HOST "198.51.100.1"
#define OTHER_MAC "02:42:00:00:00:77"

static void fail_to_reach(struct talk talk, const char *host)
{
	struct buffer message = new_buffer(talk.node, .len = 8, .seed = 1);

	node_learn(talk.node, name_at(host, 7));
	start_send(talk.node, .buf = message);
	node_learn(talk.node, talk.far.name);
	/* Other peers do not wait behind it. */
	carry_to_linux(talk, 9);
	await_error(talk.node->tx_cq, message.data, FI_EHOSTUNREACH);
	carry_to_linux(talk, 10);
}

TEST(routes, a_host_on_another_network_is_reached_through_its_gateway)
{
	struct talk talk = talk_open(0);

	ip(FAR, "address add " BEYOND_HOST "/32 dev lo");
	ip(NEAR, "route add " BEYOND_HOST " via " FAR_HOST);
	/* Linux would answer ARP for that address too, so asking for it must lead nowhere. */
	ip(NEAR, "neighbour add " BEYOND_HOST " dev near lladdr " OTHER_MAC);
	talk.far = far_open(BEYOND_HOST);
	node_learn(talk.node, talk.far.name);
	carry_to_linux(talk, 100);
	carry_from_linux(talk, 100);
	ip(NEAR, "neighbour del " BEYOND_HOST " dev near");
	ip(NEAR, "route del " BEYOND_HOST);
	ip(FAR, "address del " BEYOND_HOST "/32 dev lo");
}

TEST(routes, a_neighbour_that_does_not_answer_fails_only_its_own_send)
{
	setenv("FI_KEEL_PEER_TIMEOUT", "1", 1);
	fail_to_reach(talk_open(0), "192.0.2.99");
}

TEST(routes, a_host_with_no_route_fails_only_its_own_send)
{
	setenv("FI_KEEL_PEER_TIMEOUT", "1", 1);
	fail_to_reach(talk_open(0), "203.0.113.1");
}

TEST(routes, the_networks_broadcast_address_reaches_a_linux_socket)
{
	struct talk talk = talk_open(0);

	talk.far = far_open("192.0.2.255");
	node_learn(talk.node, talk.far.name);
	carry_to_linux(talk, 100);
}

/* Those sent before keel has seen the change are lost, so it takes several. */
static void send_until_received(struct talk talk)
{
	struct buffer message = new_buffer(talk.node, .len = 8, .seed = 1);
	struct buffer buf = new_buffer(talk.node, .len = 8);
	struct completion done;

	start_recv(talk.node, .buf = buf);
	retry_until((far_send(talk.far, talk.name, message), sleep_ms(50),
		     poll_completion(talk.node->rx_cq, &done)),
		    "a datagram to the new MAC");
	require(!done.err && holds(buf, message.seed));
	take_only_verdict(talk.node, buf, good_verdict());
	sleep_ms(50);
}

static void change_near_mac(struct talk talk, const char *mac)
{
	uint8_t frame[ETH_ZLEN];
	struct ether_addr wanted;
	int wire;

	in_case("%s", mac);
	ip(NEAR, "link set near address %s", mac);
	ip(FAR, "neighbour flush dev wire");
	send_until_received(talk);
	wire = wire_open();
	carry_to_linux(talk, 1);
	require(ether_aton_r(mac, &wanted));
	/* The kernel's own frames have the new MAC anyway, so every one has to. */
	wire_await(wire, frame);
	do
		must(memcmp(frame + ETH_ALEN, &wanted, ETH_ALEN));
	while (recv(wire, frame, sizeof(frame), MSG_DONTWAIT) > 0);
	close(wire);
}

TEST(routes, an_endpoint_follows_its_own_mac_there_and_back)
{
	struct talk talk = talk_open(0);

	carry_to_linux(talk, 100);
	change_near_mac(talk, OTHER_MAC);
	change_near_mac(talk, NEAR_MAC);
	require_eq(sim("count flows"), 1);
}

static bool gets_through(struct talk talk, struct buffer message)
{
	start_send(talk.node, .buf = message);
	await_sent(talk.node, message);
	return far_has_mail(talk.far, 50);
}

TEST(routes, a_peers_new_mac_is_used_once_the_kernel_has_dropped_the_old)
{
	struct talk talk = talk_open(0);
	struct buffer message = new_buffer(talk.node, .len = 8, .seed = 1);

	carry_to_linux(talk, 100);
	ip(FAR, "link set wire address " OTHER_MAC);
	ip(NEAR, "neighbour flush dev near");
	spin_until(gets_through(talk, message));
	far_await(talk.far, talk.name, message);
	ip(FAR, "link set wire address " FAR_MAC);
}
