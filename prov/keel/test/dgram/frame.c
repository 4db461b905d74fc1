/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/frame.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <string.h>

#include "naive.h"

/* Offsets from the start of the IP header. */
enum {
	IP_LENGTH = 2,
	IP_FRAGMENT = 6,
	IP_PROTOCOL = 8,
	IP_SUM = 10,
	UDP = 20,
	UDP_LENGTH = UDP + 4,
	UDP_SUM = UDP + 6,
	PAYLOAD = UDP + 8,
	TEXT_LEN = 5,
};

struct sample {
	enum keel_framing framing;
	uint8_t bytes[128], *ip;
	size_t len;
};

static struct keel_frame_end end_of(uint8_t host)
{
	return (struct keel_frame_end){ .mac = { 2, 0, 0, 0, 0, host },
					.port = htons(0x1000 + host),
					.host = htonl(0xc0000200 + host) };
}

static void write_text(struct sample *sample, enum keel_framing framing, const void *text,
		       bool summed)
{
	struct keel_frame_end from = end_of(1), to = end_of(2);
	struct iovec payload = { sample->bytes + framing + PAYLOAD, TEXT_LEN };

	*sample = (struct sample){ framing, .ip = sample->bytes + framing,
				   .len = framing + PAYLOAD + TEXT_LEN };
	memcpy(payload.iov_base, text, TEXT_LEN);
	keel_frame_write(sample->bytes, framing, &from, &to, summed ? &payload : NULL, 1, TEXT_LEN);
}

static void write_sample(struct sample *sample, enum keel_framing framing)
{
	write_text(sample, framing, "hello", true);
}

static struct keel_frame read_as(struct sample *sample, uint8_t host, bool verified)
{
	struct keel_frame_end self = end_of(host);
	struct iovec iov = { sample->bytes, sizeof(sample->bytes) };

	return keel_frame_read(sample->framing, &self, &iov, 1, sample->len, verified);
}

static struct keel_frame read_sample(struct sample *sample)
{
	return read_as(sample, 2, false);
}

static uint16_t get_word(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static void put_word(uint8_t *at, uint16_t word)
{
	at[0] = word >> 8;
	at[1] = word & 0xff;
}

/* Changes a word, and leaves the IP header's sum good. */
static void edit(struct sample *sample, size_t offset, uint16_t word)
{
	put_word(sample->ip + offset, word);
	put_word(sample->ip + IP_SUM, 0);
	put_word(sample->ip + IP_SUM, ~naive_sum(0, sample->ip, 4 * (size_t)(*sample->ip & 0xf)));
}

static bool is_judged(struct keel_frame frame, enum fi_keel_verdict verdict)
{
	return frame.status == KEEL_FRAME_CHECKED && frame.verdict == verdict;
}

Test(frame, the_headers_have_these_bytes_and_good_sums)
{
	static const char ethernet[] = "\2\0\0\0\0\2\2\0\0\0\0\1\x08\0";
	static const char before_sum[] = "\x45\0\0\x21\0\0\x40\0\x40\x11";
	static const char after_sum[] = "\xc0\0\2\1\xc0\0\2\2\x10\1\x10\2\0\x0d";
	struct sample sample;

	write_sample(&sample, KEEL_FRAMING_IPOIB);
	cr_expect_arr_eq(sample.bytes, "\x08\0\0\0", KEEL_FRAMING_IPOIB);
	write_sample(&sample, KEEL_FRAMING_ETHERNET);
	cr_expect_arr_eq(sample.bytes, ethernet, sizeof(ethernet) - 1);
	cr_expect_arr_eq(sample.ip, before_sum, sizeof(before_sum) - 1);
	cr_expect_arr_eq(sample.ip + IP_SUM + 2, after_sum, sizeof(after_sum) - 1);
	cr_expect_eq(naive_sum(0, sample.ip, UDP), 0xffff);
	cr_expect_eq(naive_udp_sum(sample.ip, sample.ip + UDP, 8 + TEXT_LEN), 0xffff);
}

Test(frame, a_good_frame_gives_its_payload_and_source_despite_padding)
{
	struct sample sample;
	struct keel_frame frame;

	write_sample(&sample, KEEL_FRAMING_ETHERNET);
	memset(sample.bytes + sample.len, 0x5a, ETH_ZLEN - sample.len);
	sample.len = ETH_ZLEN;
	frame = read_sample(&sample);
	cr_expect(is_judged(frame, FI_KEEL_VERIFIED_IN_SOFTWARE));
	cr_expect_eq(frame.offset, ETH_HLEN + PAYLOAD);
	cr_expect_eq(frame.len, TEXT_LEN);
	cr_expect(frame.source.host == end_of(1).host && frame.source.port == end_of(1).port);
}

Test(frame, a_sum_that_comes_to_zero_is_sent_as_all_ones)
{
	uint8_t text[TEXT_LEN] = { 0 };
	struct sample sample;

	write_text(&sample, KEEL_FRAMING_IPOIB, text, true);
	memcpy(text, sample.ip + UDP_SUM, 2);
	write_text(&sample, KEEL_FRAMING_IPOIB, text, true);
	cr_expect_eq(get_word(sample.ip + UDP_SUM), 0xffff);
	cr_expect(is_judged(read_sample(&sample), FI_KEEL_VERIFIED_IN_SOFTWARE));
}

Test(frame, sums_left_for_the_adapter_pass_only_if_the_adapter_verified_them)
{
	struct sample sample;

	write_text(&sample, KEEL_FRAMING_IPOIB, "hello", false);
	cr_expect(is_judged(read_as(&sample, 2, true), FI_KEEL_VERIFIED_BY_ADAPTER));
	cr_expect(is_judged(read_as(&sample, 2, false), FI_KEEL_BAD_IP_HEADER));
}

Test(frame, an_absent_sum_passes_on_ethernet_and_is_damage_on_ud)
{
	struct sample sample;

	write_sample(&sample, KEEL_FRAMING_ETHERNET);
	edit(&sample, UDP_SUM, 0);
	cr_expect(is_judged(read_sample(&sample), FI_KEEL_NO_SUM_SENT));
	write_sample(&sample, KEEL_FRAMING_IPOIB);
	edit(&sample, UDP_SUM, 0);
	cr_expect(is_judged(read_sample(&sample), FI_KEEL_BAD_UDP_SUM));
}

Test(frame, on_ud_each_flipped_bit_is_blamed_on_its_layer)
{
	struct sample sample;

	write_sample(&sample, KEEL_FRAMING_IPOIB);
	for (size_t bit = 0; bit < 8 * sample.len; bit++) {
		bool in_ip = sample.bytes + bit / 8 < sample.ip + UDP;

		sample.bytes[bit / 8] ^= 1 << bit % 8;
		cr_assert(is_judged(read_sample(&sample),
				    in_ip ? FI_KEEL_BAD_IP_HEADER : FI_KEEL_BAD_UDP_SUM),
			  "bit %zu", bit);
		sample.bytes[bit / 8] ^= 1 << bit % 8;
	}
}

Test(frame, a_frame_that_ends_early_anywhere_is_truncated)
{
	struct sample sample;

	write_sample(&sample, KEEL_FRAMING_ETHERNET);
	while (sample.len--)
		cr_assert_eq(read_sample(&sample).status, KEEL_FRAME_TRUNCATED, "%zu", sample.len);
}

Test(frame, first_and_later_fragments_are_set_aside)
{
	struct sample sample;

	write_sample(&sample, KEEL_FRAMING_ETHERNET);
	edit(&sample, IP_FRAGMENT, 0x2000);
	cr_expect_eq(read_sample(&sample).status, KEEL_FRAME_FRAGMENT);
	edit(&sample, IP_FRAGMENT, 1);
	edit(&sample, IP_LENGTH, UDP + 1);
	cr_expect_eq(read_sample(&sample).status, KEEL_FRAME_FRAGMENT);
}

Test(frame, another_protocol_or_destination_is_foreign)
{
	struct sample sample;

	write_sample(&sample, KEEL_FRAMING_ETHERNET);
	cr_expect_eq(read_as(&sample, 3, false).status, KEEL_FRAME_FOREIGN);
	edit(&sample, IP_PROTOCOL, 64 << 8 | IPPROTO_TCP);
	cr_expect_eq(read_sample(&sample).status, KEEL_FRAME_FOREIGN);
	write_sample(&sample, KEEL_FRAMING_ETHERNET);
	put_word(sample.ip - 2, ETHERTYPE_IPV6);
	cr_expect_eq(read_sample(&sample).status, KEEL_FRAME_FOREIGN);
}

Test(frame, ip_options_are_skipped)
{
	struct sample sample;
	struct keel_frame frame;

	write_sample(&sample, KEEL_FRAMING_ETHERNET);
	memmove(sample.ip + UDP + 4, sample.ip + UDP, 8 + TEXT_LEN);
	memset(sample.ip + UDP, 1, 4);
	sample.len += 4;
	edit(&sample, 0, 0x4600);
	edit(&sample, IP_LENGTH, PAYLOAD + 4 + TEXT_LEN);
	frame = read_sample(&sample);
	cr_assert(is_judged(frame, FI_KEEL_VERIFIED_IN_SOFTWARE) && frame.has_options);
	cr_expect_eq(frame.len, TEXT_LEN);
	cr_expect_arr_eq(sample.bytes + frame.offset, "hello", TEXT_LEN);
}

Test(frame, a_length_that_cannot_be_right_is_bad_whatever_the_adapter_says)
{
	static const struct {
		size_t field;
		uint16_t value;
		enum fi_keel_verdict verdict;
	} cases[] = { { IP_LENGTH, PAYLOAD - 1, FI_KEEL_BAD_IP_HEADER },
		      { UDP_LENGTH, 7, FI_KEEL_BAD_UDP_SUM },
		      { UDP_LENGTH, 8 + TEXT_LEN + 1, FI_KEEL_BAD_UDP_SUM } };

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct sample sample;
		struct keel_frame frame;

		write_sample(&sample, KEEL_FRAMING_ETHERNET);
		edit(&sample, cases[i].field, cases[i].value);
		frame = read_as(&sample, 2, true);
		cr_expect(is_judged(frame, cases[i].verdict) && frame.wrong_length, "case %zu", i);
		cr_expect_leq(frame.offset + frame.len, sample.len);
	}
}
