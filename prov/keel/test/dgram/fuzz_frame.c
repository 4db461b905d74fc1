/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A libFuzzer target for keel_frame_read(). An input is a byte of choices, two places at which to
 * cut the frame into segments, and the frame. fabtests/suites/fuzz.sh builds it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dgram/frame.h"
#include "naive.h"

#define require(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))

enum {
	ON_UD = 1 << 0,
	VERIFIED = 1 << 1,
	/* Random input would seldom pass these checks. */
	MEND_ADDRESS = 1 << 2,
	MEND_IP_SUM = 1 << 3,
	MEND_UDP_SUM = 1 << 4,

	PREAMBLE = 3,
	SEGMENTS = 3,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* These read the same in either byte order. */
static const struct keel_frame_end self = { .port = 0x1212, .host = 0x0a0a0a0a };

static size_t get_word(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static void put_word(uint8_t *at, uint16_t word)
{
	at[0] = word >> 8;
	at[1] = word & 0xff;
}

static size_t ip_size_of(const uint8_t *ip)
{
	return 4 * (size_t)(*ip & 0xf);
}

static void mend(uint8_t *ip, size_t len, uint8_t choices)
{
	size_t ip_size = ip_size_of(ip);
	uint8_t *udp;

	if (ip_size + 8 > len)
		return;
	udp = ip + ip_size;
	if (choices & MEND_ADDRESS) {
		memcpy(ip + 16, &self.host, sizeof(self.host));
		memcpy(udp + 2, &self.port, sizeof(self.port));
	}
	if (choices & MEND_IP_SUM) {
		put_word(ip + 10, 0);
		put_word(ip + 10, ~naive_sum(0, ip, ip_size));
	}
	if ((choices & MEND_UDP_SUM) && ip_size + get_word(udp + 4) <= len) {
		put_word(udp + 6, 0);
		put_word(udp + 6, ~naive_udp_sum(ip, udp, get_word(udp + 4)));
	}
}

/* Whether the frame may be delivered, decided without the provider's code. */
static bool is_good(const uint8_t *bytes, size_t len, enum keel_framing framing, bool verified)
{
	bool on_ud = framing == KEEL_FRAMING_IPOIB;
	size_t ip_size, total, udp_len;
	const uint8_t *ip, *udp;

	if (len < keel_frame_header_size(framing))
		return false;
	ip = bytes + framing;
	ip_size = ip_size_of(ip);
	total = get_word(ip + 2);
	if (on_ud ? get_word(bytes) != 0x800 || get_word(bytes + 2) : get_word(ip - 2) != 0x800)
		return false;
	if (*ip >> 4 != 4 || ip_size < 20 || total < ip_size + 8 || total > len - framing ||
	    (get_word(ip + 6) & 0x3fff) || ip[9] != IPPROTO_UDP)
		return false;
	udp = ip + ip_size;
	udp_len = get_word(udp + 4);
	if (udp_len < 8 || ip_size + udp_len > total)
		return false;
	if (on_ud ? ip_size + udp_len != total || !get_word(udp + 6)
		  : memcmp(ip + 16, &self.host, 4) != 0 || get_word(udp + 2) != self.port)
		return false;
	return verified || (naive_sum(0, ip, ip_size) == 0xffff &&
			    (!get_word(udp + 6) || naive_udp_sum(ip, udp, udp_len) == 0xffff));
}

static void check(struct keel_frame frame, const uint8_t *bytes, size_t len,
		  enum keel_framing framing, bool verified)
{
	bool passed = frame.status == KEEL_FRAME_CHECKED &&
		      frame.verdict != FI_KEEL_BAD_IP_HEADER &&
		      frame.verdict != FI_KEEL_BAD_UDP_SUM;
	const uint8_t *udp;

	require(passed == is_good(bytes, len, framing, verified));
	if (frame.status == KEEL_FRAME_CHECKED)
		require(frame.offset <= len && frame.len <= len - frame.offset);
	if (!passed)
		return;
	udp = bytes + framing + ip_size_of(bytes + framing);
	require(bytes + frame.offset == udp + 8 && frame.len + 8 == get_word(udp + 4));
	require(!frame.wrong_length);
	require(frame.has_options == (frame.offset > keel_frame_header_size(framing)));
	require(ntohs(frame.source.port) == get_word(udp));
	require((frame.verdict == FI_KEEL_NO_SUM_SENT) == !get_word(udp + 6));
	require(frame.verdict !=
		(verified ? FI_KEEL_VERIFIED_IN_SOFTWARE : FI_KEEL_VERIFIED_BY_ADAPTER));
}

static bool are_equal(struct keel_frame a, struct keel_frame b)
{
	return a.status == b.status && a.verdict == b.verdict && a.wrong_length == b.wrong_length &&
	       a.has_options == b.has_options && a.offset == b.offset && a.len == b.len &&
	       a.source.host == b.source.host && a.source.port == b.source.port;
}

/* Each segment is a separate allocation, so that ASan sees a read beyond it. */
static struct iovec copy_of(const uint8_t *bytes, size_t len)
{
	struct iovec copy = { len ? malloc(len) : NULL, len };

	require(copy.iov_base || !len);
	if (len)
		memcpy(copy.iov_base, bytes, len);
	return copy;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct iovec whole, parts[SEGMENTS];
	size_t len, first, second;
	enum keel_framing framing;
	struct keel_frame frame;
	uint8_t *bytes;
	bool verified;

	if (size <= PREAMBLE)
		return 0;
	framing = data[0] & ON_UD ? KEEL_FRAMING_IPOIB : KEEL_FRAMING_ETHERNET;
	verified = data[0] & VERIFIED;
	len = size - PREAMBLE;
	whole = copy_of(data + PREAMBLE, len);
	bytes = whole.iov_base;
	if (len >= keel_frame_header_size(framing))
		mend(bytes + framing, len - framing, data[0]);
	frame = keel_frame_read(framing, &self, &whole, 1, len, verified);
	check(frame, bytes, len, framing, verified);

	first = data[1] % (len + 1);
	second = first + data[2] % (len - first + 1);
	parts[0] = copy_of(bytes, first);
	parts[1] = copy_of(bytes + first, second - first);
	parts[2] = copy_of(bytes + second, len - second);
	require(are_equal(frame, keel_frame_read(framing, &self, parts, SEGMENTS, len, verified)));
	for (int i = 0; i < SEGMENTS; i++)
		free(parts[i].iov_base);
	free(bytes);
	return 0;
}
