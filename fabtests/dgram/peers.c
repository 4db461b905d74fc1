/* SPDX-License-Identifier: BSD-2-Clause */
/* Naming peers, telling who sent a datagram, and finding a peer again. */
#include "dgram.h"

#define SENDERS 3

static void tell_senders_apart(struct config config)
{
	struct node *hub = node_open(&config), *senders[SENDERS];
	fi_addr_t handles[SENDERS];

	for (int i = 0; i < SENDERS; i++) {
		senders[i] = node_open(&config);
		handles[i] = pair_introduce(hub, senders[i]).a->peer;
	}
	for (int i = SENDERS - 1; i >= 0; i--) {
		in_case("sender %d", i);
		hub->peer = exchange(senders[i], hub, TINY_LEN).source;
		require_eq(hub->peer, handles[i]);
		require_eq(exchange(hub, senders[i], TINY_LEN).source, senders[i]->peer);
	}
}

TEST_PLAIN_AND_SUMMED(peers, fi_source_names_each_sender_in_a_table_and_in_a_map)
{
	struct config config = { FI_EP_DGRAM, FI_SOURCE, .checksums = checksums };

	tell_senders_apart(config);
	config.av_type = FI_AV_MAP;
	tell_senders_apart(config);
}

TEST_PLAIN_AND_SUMMED(ipv6, its_addresses_carry_datagrams_and_name_their_senders)
{
	struct fi_info *hints = hints_for(&(struct config){ FI_EP_DGRAM, .caps = FI_SOURCE }),
		       *info;

	hints->addr_format = FI_SOCKADDR_IN6;
	if (fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info) == -FI_ENODATA)
		skip_test("no adapter has an IPv6 address");
	own_info(info);
	tell_senders_apart((struct config){ FI_EP_DGRAM, .info = info, .checksums = checksums });
}

TEST(peers, an_endpoint_reaches_itself)
{
	struct node *node = open_dgram(.caps = FI_SOURCE);

	node_learn(node, name_of(&node->ep->fid));
	require_eq(exchange(node, node, TINY_LEN).source, node->peer);
}

TEST(peers, a_removed_handle_is_refused_and_its_next_owner_is_reached)
{
	struct pair pair = pair_warm(open_dgram_pair(.caps = FI_SOURCE));
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
	struct node *other = open_dgram();

	must(fi_av_remove(pair.a->av, &pair.a->peer, 1, 0));
	require_eq(try_send(pair.a, .buf = out), -FI_EINVAL);
	require_eq(exchange(pair.b, pair.a, TINY_LEN).source, FI_ADDR_NOTAVAIL);
	pair_warm(pair_introduce(pair.a, other));
}

TEST_PLAIN_AND_SUMMED(peers, fi_source_err_gives_the_data_and_an_address_to_reply_to)
{
	struct node *server = open_dgram(.caps = FI_SOURCE | FI_SOURCE_ERR, .checksums = checksums);
	struct node *client = open_dgram(.checksums = checksums);
	struct buffer out = new_buffer(client, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(server, .len = TINY_LEN);
	struct name name = { 0 };
	struct fi_cq_err_entry error = { .err_data = &name.addr,
					 .err_data_size = sizeof(name.addr) };

	node_learn(client, name_of(&server->ep->fid));
	start_recv(server, .buf = in);
	start_send(client, .buf = out);
	await_sent(client, out);
	wait_until(fi_cq_readerr(server->rx_cq, &error, 0) == 1);
	require_eq(error.err, FI_EADDRNOTAVAIL);
	require(error.op_context == in.data && error.len == out.len && holds(in, out.seed));
	name.len = error.err_data_size;
	require(same_name(name, name_of(&client->ep->fid)));

	node_learn(server, name);
	exchange(server, client, TINY_LEN);
	require_eq(exchange(client, server, TINY_LEN).source, server->peer);
}

static struct node *restart(struct node *node, struct node *peer)
{
	struct fi_info *info = entry_named_like(node);

	release(&node->ep->fid);
	node = open_dgram(.info = info);
	node_learn(node, name_of(&peer->ep->fid));
	return node;
}

TEST(peers, one_that_restarts_is_reached_again_under_its_old_handle)
{
	struct pair pair = pair_warm(open_dgram_pair(.caps = FI_SOURCE));

	in_case("it stays silent");
	pair.b = restart(pair.b, pair.a);
	require_eq(reach(pair.a, pair.b).source, pair.b->peer);

	in_case("it speaks first, so nothing is lost");
	pair.b = restart(pair.b, pair.a);
	require_eq(exchange(pair.b, pair.a, TINY_LEN).source, pair.a->peer);
	exchange(pair.a, pair.b, TINY_LEN);
}

TEST(peers, no_datagram_is_lost_while_a_route_is_checked_again)
{
	struct pair pair = open_dgram_pair();

	for (int64_t start = now_ms(); now_ms() - start < 1300; sleep_ms(2))
		exchange(pair.a, pair.b, TINY_LEN);
}
