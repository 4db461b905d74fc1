/* SPDX-License-Identifier: BSD-2-Clause */
/* Frames that are unusual or damaged. Each is counted, and the datagram after it arrives. */
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "craft.h"

#define LEN 101
#define HEADERS (ETH_HLEN + sizeof(struct iphdr) + sizeof(struct udphdr))
#define FLAWS(...) ((struct flaws){ __VA_ARGS__ })
#define TOTALS(...) ((struct fi_keel_dgram_totals){ __VA_ARGS__ })

/* `wanted` leaves out the sound datagram that has followed. */
static void require_totals(struct talk talk, struct fi_keel_dgram_totals wanted)
{
	struct fi_keel_dgram_totals got = dgram_totals(talk.node);

	require_eq(got.verified_by_adapter, wanted.verified_by_adapter + adapter_offloads());
	require_eq(got.verified_in_software, wanted.verified_in_software + !adapter_offloads());
	require_eq(got.no_sum_sent, wanted.no_sum_sent);
	require_eq(got.bad_ip_header, wanted.bad_ip_header);
	require_eq(got.bad_udp_sum, wanted.bad_udp_sum);
	require_eq(got.truncated, wanted.truncated);
	require_eq(got.fragments, wanted.fragments);
	require_eq(got.foreign, wanted.foreign);
	require_eq(got.wrong_length, wanted.wrong_length);
	require_eq(got.ip_options, wanted.ip_options);
}

static void expect_delivered(struct flaws flaws, struct buffer shape, enum fi_keel_verdict verdict,
			     struct fi_keel_dgram_totals totals)
{
	struct talk talk = talk_open(0);
	struct buffer payload =
		new_buffer(talk.node, .len = shape.len - flaws.udp_length, .seed = 1);
	struct buffer buf = buffer_new(talk.node, shape);

	start_recv(talk.node, .buf = buf);
	send_crafted(talk, payload, flaws);
	await_received(talk.node, buf, slice(payload, 0, buf.len));
	require_eq(take_only_verdict(talk.node, buf, verdict).len, buf.len);
	carry_from_linux(talk, LEN);
	require_totals(talk, totals);
}

static void expect_bad(struct flaws flaws, enum fi_keel_verdict verdict,
		       struct fi_keel_dgram_totals totals)
{
	struct talk talk = talk_open(0);
	struct buffer buf = new_buffer(talk.node, .len = LEN);

	start_recv(talk.node, .buf = buf);
	send_crafted(talk, new_buffer(talk.node, .len = LEN, .seed = 1), flaws);
	await_error(talk.node->rx_cq, buf.data, FI_ECRC);
	take_only_verdict(talk.node, buf, verdict);
	carry_from_linux(talk, LEN);
	require_totals(talk, totals);
}

static uint64_t dropped(struct talk talk)
{
	struct fi_keel_dgram_totals totals = dgram_totals(talk.node);

	return totals.truncated + totals.fragments + totals.foreign;
}

static void reuse_receive(struct talk talk, struct buffer buf)
{
	struct buffer message = new_buffer(talk.node, .len = LEN, .seed = 2);

	far_send(talk.far, talk.name, message);
	await_received(talk.node, buf, message);
	take_only_verdict(talk.node, buf, good_verdict());
}

static void expect_dropped(struct flaws flaws, struct fi_keel_dgram_totals totals)
{
	struct talk talk = talk_open(0);
	struct buffer buf = new_buffer(talk.node, .len = LEN);

	start_recv(talk.node, .buf = buf);
	send_crafted(talk, new_buffer(talk.node, .len = LEN, .seed = 1), flaws);
	wait_until(dropped(talk));
	reuse_receive(talk, buf);
	require_totals(talk, totals);
}

TEST(frames, bytes_after_the_ip_packet_are_left_out)
{
	expect_delivered(FLAWS(.trailer = 33), (struct buffer){ .len = LEN }, good_verdict(),
			 TOTALS(.verified_by_adapter = adapter_offloads(),
				.verified_in_software = !adapter_offloads()));
}

TEST(frames, one_with_no_sum_is_delivered_and_said_to_have_none)
{
	expect_delivered(FLAWS(.no_sum = true), (struct buffer){ .len = LEN }, FI_KEEL_NO_SUM_SENT,
			 TOTALS(.no_sum_sent = 1));
}

TEST(frames, ip_options_are_skipped_and_the_payload_is_verified_in_software)
{
	for (size_t options = 4; options <= MAX_IPOPTLEN; options += 12) {
		const struct buffer shapes[] = { { .len = 0 },
						 { .len = LEN },
						 { .len = FULL_LEN - options, .pieces = 3 } };

		for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
			in_case("%zu bytes of options before %zu", options, shapes[i].len);
			expect_delivered(FLAWS(.options = options), shapes[i],
					 FI_KEEL_VERIFIED_IN_SOFTWARE,
					 TOTALS(.verified_in_software = 1, .ip_options = 1));
		}
	}
}

TEST(frames, a_udp_length_below_the_ip_length_is_believed_as_linux_does)
{
	expect_delivered(FLAWS(.udp_length = -10), (struct buffer){ .len = LEN },
			 FI_KEEL_VERIFIED_IN_SOFTWARE, TOTALS(.verified_in_software = 1));
}

TEST(frames, a_bad_ip_sum_ends_the_receive_with_ecrc)
{
	expect_bad(FLAWS(.ip_sum = 1), FI_KEEL_BAD_IP_HEADER, TOTALS(.bad_ip_header = 1));
	expect_bad(FLAWS(.ip_sum = 1, .no_sum = true), FI_KEEL_BAD_IP_HEADER,
		   TOTALS(.bad_ip_header = 1));
}

TEST(frames, a_bad_udp_sum_ends_the_receive_with_ecrc)
{
	expect_bad(FLAWS(.udp_sum = 1), FI_KEEL_BAD_UDP_SUM, TOTALS(.bad_udp_sum = 1));
	expect_bad(FLAWS(.udp_sum = 1, .options = 8), FI_KEEL_BAD_UDP_SUM,
		   TOTALS(.bad_udp_sum = 1, .ip_options = 1));
}

TEST(frames, a_udp_length_out_of_range_is_a_bad_sum_even_if_none_was_sent)
{
	static const int errors[] = { -LEN - 8, -LEN - 1, 1, UINT16_MAX - LEN - 8 };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(errors); i++) {
		in_case("%d bytes off, %s a sum", errors[i / 2], i % 2 ? "without" : "with");
		expect_bad(FLAWS(.udp_length = errors[i / 2], .no_sum = i % 2), FI_KEEL_BAD_UDP_SUM,
			   TOTALS(.bad_udp_sum = 1, .wrong_length = 1));
	}
}

TEST(frames, an_ip_length_with_no_room_for_the_headers_is_a_bad_header)
{
	static const int errors[] = { -LEN - 28, -LEN - 9, -LEN - 1 };

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		in_case("%d bytes off", errors[i]);
		expect_bad(FLAWS(.ip_length = errors[i]), FI_KEEL_BAD_IP_HEADER,
			   TOTALS(.bad_ip_header = 1, .wrong_length = 1));
	}
}

TEST(frames, one_that_ends_early_is_dropped_and_its_receive_stays)
{
	expect_dropped(FLAWS(.cut = 1), TOTALS(.truncated = 1));
	expect_dropped(FLAWS(.cut = LEN), TOTALS(.truncated = 1));
	expect_dropped(FLAWS(.ip_length = UINT16_MAX - LEN - 28), TOTALS(.truncated = 1));
}

TEST(frames, a_first_fragment_is_dropped_and_its_receive_stays)
{
	expect_dropped(FLAWS(.fragment = IP_MF), TOTALS(.fragments = 1));
}

TEST(frames, no_part_of_a_datagram_that_linux_fragments_is_delivered)
{
	struct talk talk = talk_open(0);
	struct buffer buf = new_buffer(talk.node, .len = FULL_LEN);

	start_recv(talk.node, .buf = buf);
	far_send(talk.far, talk.name, new_buffer(talk.node, .len = 3 * FULL_LEN, .seed = 1));
	wait_until(dropped(talk));
	reuse_receive(talk, buf);
	require_totals(talk, TOTALS(.fragments = 1));
}

TEST(frames, no_flipped_bit_of_a_packet_is_delivered_and_the_next_datagram_arrives)
{
	const size_t port = ETH_HLEN + sizeof(struct iphdr) + offsetof(struct udphdr, dest);
	struct talk talk = talk_open(0);
	struct buffer payload = new_buffer(talk.node, .len = 19, .seed = 1);
	struct buffer buf = new_buffer(talk.node, .len = LEN);

	/* A sum of one bit would flip to "no sum". */
	even_out_sum(talk, payload);

	for (size_t bit = 8 * ETH_HLEN; bit < 8 * (HEADERS + payload.len); bit++) {
		bool in_ip = bit / 8 < ETH_HLEN + sizeof(struct iphdr);
		uint64_t foreign = dgram_totals(talk.node).foreign;

		in_case("bit %zu", bit);
		sim("corrupt 1 %zu", bit);
		start_recv(talk.node, .buf = buf);
		send_crafted(talk, payload, FLAWS(0));
		if (bit / 8 == port || bit / 8 == port + 1) {
			wait_until(dgram_totals(talk.node).foreign == foreign + 1);
		} else {
			await_error(talk.node->rx_cq, buf.data, FI_ECRC);
			take_only_verdict(talk.node, buf,
					  in_ip ? FI_KEEL_BAD_IP_HEADER : FI_KEEL_BAD_UDP_SUM);
			start_recv(talk.node, .buf = buf);
		}
		reuse_receive(talk, buf);
	}
}
