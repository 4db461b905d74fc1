/* SPDX-License-Identifier: BSD-2-Clause */
/* RFC 1071 as it is written, a byte at a time, to check the provider's sums against. */
#ifndef KEEL_TEST_NAIVE_H
#define KEEL_TEST_NAIVE_H

#include <stddef.h>
#include <stdint.h>

/* Continues `sum`, which is in host order, over big-endian words. */
static inline uint16_t naive_sum(uint32_t sum, const uint8_t *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		sum += i % 2 ? bytes[i] : bytes[i] << 8;
		sum = (sum & 0xffff) + (sum >> 16);
	}
	return sum;
}

/* Of the pseudo-header and the datagram. An undamaged one gives 0xffff. */
static inline uint16_t naive_udp_sum(const uint8_t *ip, const uint8_t *udp, size_t udp_len)
{
	const uint8_t rest[] = { 0, 17, udp_len >> 8, udp_len & 0xff };

	return naive_sum(naive_sum(naive_sum(0, ip + 12, 8), rest, sizeof(rest)), udp, udp_len);
}

#endif
