/* SPDX-License-Identifier: BSD-2-Clause */
/* Datagrams between keel and a Linux socket, where each judges the other's sums. */
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "talk.h"

/* 18 bytes fill the shortest frame. */
static const size_t lengths[] = { 0, 1, 2, 17, 18, 19, 255, 1001, FULL_LEN - 1, FULL_LEN };

static long far_complaints(void)
{
	return far_count("Udp", "InCsumErrors") + far_count("Udp", "InErrors") +
	       far_count("Ip", "InHdrErrors");
}

/* Of the next datagram for the far socket. Linux takes 0 without a check, so only this shows it. */
static uint16_t sum_on_wire(int wire, struct talk talk)
{
	uint8_t frame[ETH_ZLEN];
	struct udphdr udp;

	do {
		wire_await(wire, frame);
		memcpy(&udp, frame + ETH_HLEN + sizeof(struct iphdr), sizeof(udp));
	} while (udp.dest != inet_of(talk.far.name).sin_port);
	return udp.check;
}

TEST(exchange, linux_accepts_keels_sums_at_every_length)
{
	long complaints = far_complaints(), filled = sim("count sums-filled");
	struct talk talk = talk_open(0);
	int wire = wire_open();

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		in_case("%zu bytes", lengths[i]);
		carry_to_linux(talk, lengths[i]);
		require(sum_on_wire(wire, talk));
	}
	require_eq(far_complaints(), complaints);
	require_eq(sim("count sums-filled") - filled, adapter_offloads() ? ARRAY_SIZE(lengths) : 0);
}

TEST(exchange, keel_accepts_linuxs_sums_at_every_length)
{
	struct talk talk = talk_open(0);
	struct fi_keel_dgram_totals totals, wanted = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		in_case("%zu bytes", lengths[i]);
		carry_from_linux(talk, lengths[i]);
	}
	*(adapter_offloads() ? &wanted.verified_by_adapter : &wanted.verified_in_software) =
		ARRAY_SIZE(lengths);
	totals = dgram_totals(talk.node);
	must(memcmp(&totals, &wanted, sizeof(totals)));
}

TEST(exchange, linux_counts_a_datagram_that_was_damaged_after_keels_sum)
{
	long errors = far_count("Udp", "InCsumErrors");
	struct talk talk = talk_open(0);
	struct buffer message = new_buffer(talk.node, .len = 32, .seed = 1);

	sim("corrupt 1 %d", 8 * ETH_ZLEN);
	start_send(talk.node, .buf = message);
	await_sent(talk.node, message);
	carry_to_linux(talk, 33);
	require_eq(far_count("Udp", "InCsumErrors"), errors + 1);
}

TEST(exchange, a_sum_that_comes_to_zero_travels_as_all_ones)
{
	struct talk talk = talk_open(0);
	struct buffer message = new_buffer(talk.node, .len = 2);
	struct buffer buf = new_buffer(talk.node, .len = 2);
	int wire = wire_open();
	uint16_t sum;

	start_send(talk.node, .buf = message);
	far_await(talk.far, talk.name, message);
	sum = sum_on_wire(wire, talk);
	memcpy(message.data, &sum, sizeof(sum));
	start_send(talk.node, .buf = message);
	wait_until(far_has_mail(talk.far, 1));
	require_eq(sum_on_wire(wire, talk), UINT16_MAX);

	/* With the two ends exchanged, the sum is the same. */
	start_recv(talk.node, .buf = buf);
	far_send(talk.far, talk.name, message);
	await_success(talk.node->rx_cq, buf.data);
	take_only_verdict(talk.node, buf, good_verdict());
}

TEST(exchange, segments_of_odd_lengths_make_one_datagram_each_way)
{
	struct talk talk = talk_open(0);
	size_t most = talk.node->info->tx_attr->iov_limit;

	require(most > 2);
	for (size_t pieces = 2; pieces <= most; pieces++) {
		for (size_t len = 7; len <= FULL_LEN; len += (FULL_LEN - 7) / 5) {
			struct buffer out =
				new_buffer(talk.node, .len = len, .seed = len, .pieces = pieces);
			struct buffer in = new_buffer(talk.node, .len = len, .pieces = pieces);

			in_case("%zu bytes in %zu pieces", len, pieces);
			start_send(talk.node, .buf = out);
			await_sent(talk.node, out);
			far_await(talk.far, talk.name, out);
			start_recv(talk.node, .buf = in);
			far_send(talk.far, talk.name,
				 new_buffer(talk.node, .len = len, .seed = len));
			await_received(talk.node, in, out);
			take_only_verdict(talk.node, in, good_verdict());
		}
	}
}

TEST(exchange, injected_datagrams_wait_for_arp_and_keep_their_order)
{
	struct talk talk = talk_open(0);
	struct buffer message = new_buffer(talk.node, .len = talk.node->info->tx_attr->inject_size);

	for (unsigned int seed = 1; seed <= 32; seed++)
		start_send(talk.node, .call = CALL_INJECT, .buf = fill(message, seed));
	for (unsigned int seed = 1; seed <= 32; seed++)
		far_await(talk.far, talk.name, fill(message, seed));
}

TEST(exchange, a_datagram_above_the_mtu_is_refused)
{
	struct talk talk = talk_open(0);

	require_eq(try_send(talk.node, .buf = new_buffer(talk.node, .len = FULL_LEN + 1)),
		   -FI_EMSGSIZE);
	carry_to_linux(talk, FULL_LEN);
}

TEST(exchange, a_short_receive_is_truncated_and_the_next_datagram_arrives)
{
	struct talk talk = talk_open(0);
	struct buffer buf = new_buffer(talk.node, .len = 200), head = slice(buf, 0, 101);
	struct completion done;

	start_recv(talk.node, .buf = head);
	far_send(talk.far, talk.name, new_buffer(talk.node, .len = FULL_LEN, .seed = 1));
	done = await_error(talk.node->rx_cq, head.data, FI_ETRUNC);
	require_eq(done.olen, FULL_LEN - head.len);
	require(holds(head, 1) && holds(slice(buf, head.len, buf.len - head.len), 0));
	take_only_verdict(talk.node, head, good_verdict());
	carry_from_linux(talk, 100);
}

TEST(exchange, jumbo_frames_are_filled_where_the_interface_has_them)
{
	const size_t len = FULL_LEN + 9000 - ETH_DATA_LEN;
	struct talk talk;

	ip(FAR, "link set wire mtu 9000");
	ip(NEAR, "link set near mtu 9000");
	talk = talk_open(0);
	require_eq(talk.node->info->ep_attr->max_msg_size, len);
	carry_to_linux(talk, len);
	carry_from_linux(talk, len);
	ip(NEAR, "link set near mtu %d", ETH_DATA_LEN);
	ip(FAR, "link set wire mtu %d", ETH_DATA_LEN);
}

TEST(exchange, endpoints_on_one_port_reach_each_other_and_get_only_their_own)
{
	struct talk talk = talk_open(0);
	struct node *other = udp_open(0);
	struct buffer message = new_buffer(talk.node, .len = 99, .seed = 1);
	struct buffer buf = new_buffer(other, .len = 99);

	start_recv(other, .buf = buf);
	carry_from_linux(talk, 50);
	require_quiet(other->rx_cq);
	node_learn(talk.node, name_of(&other->ep->fid));
	start_send(talk.node, .buf = message);
	await_received(other, buf, message);
	take_only_verdict(other, buf, good_verdict());
}
