/* SPDX-License-Identifier: BSD-2-Clause */
/* Datagrams that the simulator damages on their way. */
#include "../sim/sim.h"
#include "dgram.h"

#define PAYLOAD_STEP 61

static void damage_one(struct pair pair, struct buffer out, struct buffer in, size_t bit)
{
	in_case("bit %zu of %zu bytes and their headers", bit, out.len);
	start_recv(pair.b, .buf = in);
	sim("corrupt 1 %zu", bit);
	start_send(pair.a, .buf = out);
	await_error(pair.b->rx_cq, in.data, FI_ECRC);
	await_sent(pair.a, out);
}

static void pass_one(struct pair pair, struct buffer out, struct buffer in)
{
	start_recv(pair.b, .buf = fill(in, 0));
	start_send(pair.a, .buf = out);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

/* Returns how many were damaged. */
static size_t flip_bits(struct pair pair, size_t len)
{
	struct buffer out = new_buffer(pair.a, .len = len, .seed = 1,
				       .pieces = pair.a->info->tx_attr->iov_limit);
	struct buffer in =
		new_buffer(pair.b, .len = len, .pieces = pair.b->info->rx_attr->iov_limit);
	size_t bits = 8 * (HEADERS_LEN + len), count = 0;

	for (size_t bit = 0; bit < bits; bit++) {
		bool in_ip = bit / 8 < LINK_HEADER_LEN + IP_HEADER_LEN;

		if (bit / 8 >= HEADERS_LEN && bit % PAYLOAD_STEP && bit < bits - 8)
			continue;
		damage_one(pair, out, in, bit);
		take_only_verdict(pair.b, in, in_ip ? FI_KEEL_BAD_IP_HEADER : FI_KEEL_BAD_UDP_SUM);
		pass_one(pair, out, in);
		take_only_verdict(pair.b, in, good_verdict(pair.b));
		count++;
	}
	return count;
}

TEST(damage, one_flipped_bit_gives_fi_ecrc_and_one_entry_and_the_next_datagram_arrives)
{
	struct pair pair = open_dgram_pair(.checksums = true, .counters = true);
	const size_t lens[] = { 0, UNCOPIED_LEN, max_payload(pair.a) };
	struct fi_keel_dgram_totals totals;
	size_t count = 0;

	subscribe_to_verdicts(pair.b, FI_KEEL_SUB_CSUM);
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++)
		count += flip_bits(pair, lens[i]);
	totals = dgram_totals(pair.b);
	require_eq(totals.bad_ip_header, ARRAY_SIZE(lens) * 8 * (LINK_HEADER_LEN + IP_HEADER_LEN));
	require_eq(totals.bad_ip_header + totals.bad_udp_sum, count);
	require_eq(totals.verified_by_adapter + totals.verified_in_software, count);
	require_eq(fi_cntr_readerr(pair.b->counter[COUNT_RECV]), count);
	require_eq(fi_cntr_read(pair.b->counter[COUNT_RECV]), count);
}

TEST(damage, a_subscriber_to_failures_gets_only_those_with_their_source)
{
	struct pair pair = open_dgram_pair(.checksums = true);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);
	struct fi_keel_csum_entry entry;

	subscribe_to_verdicts(pair.b, FI_KEEL_SUB(FI_KEEL_CSUM_FAILED));
	pass_one(pair, out, in);
	damage_one(pair, out, in, 8 * HEADERS_LEN);
	pass_one(pair, out, in);
	entry = take_only_verdict(pair.b, in, FI_KEEL_BAD_UDP_SUM);
	require_eq(entry.head.sequence, 1);
	require_eq(entry.source, pair.b->peer);
	require_eq(entry.len, out.len);
}

TEST(damage, it_fails_the_receive_even_with_no_subscriber_and_a_selective_cq)
{
	struct pair pair = open_dgram_pair(.checksums = true, .selective = true);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	start_recv(pair.b, .buf = in);
	sim("corrupt 1 %zu", 8 * HEADERS_LEN);
	start_send(pair.a, .buf = out);
	await_error(pair.b->rx_cq, in.data, FI_ECRC);
	require_no_verdict(pair.b);
}
