/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/checksum.h"

#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "util/compiler.h"

uint16_t keel_sum_portable(const void *bytes, size_t len)
{
	const char *next = bytes;
	uint64_t sum = 0, carries = 0, word;

	for (; len >= sizeof(word); next += sizeof(word), len -= sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		carries += __builtin_add_overflow(sum, word, &sum);
	}
	if (len) {
		word = 0;
		memcpy(&word, next, len);
		carries += __builtin_add_overflow(sum, word, &sum);
	}
	return keel_sum_fold(keel_sum_fold(sum) + carries);
}

#ifdef __x86_64__
/* Unsigned, unlike __m256i, because the lanes are meant to wrap. */
typedef uint64_t lanes_t __attribute__((vector_size(32), aligned(1), may_alias));

enum {
	STRIDE = 4 * sizeof(lanes_t)
};

/*
 * The 64-bit vector lanes are summed whole, and so are their upper halves. The difference is the
 * sum of the lower halves, so no carry has to be tracked.
 */
__attribute__((target("avx2"))) static uint16_t sum_avx2(const char *bytes, size_t len)
{
	lanes_t lanes = { 0 }, uppers = { 0 }, halves;
	uint64_t sum;

	for (; len >= STRIDE; bytes += STRIDE, len -= STRIDE) {
		const lanes_t *block = (const void *)bytes;
		lanes_t a = block[0], b = block[1], c = block[2], d = block[3];

		lanes += (a + b) + (c + d);
		uppers += ((a >> 32) + (b >> 32)) + ((c >> 32) + (d >> 32));
	}
	halves = lanes - (uppers << 32) + uppers;
	sum = halves[0] + halves[1] + halves[2] + halves[3];
	_mm256_zeroupper();
	return keel_sum_fold(sum + keel_sum_portable(bytes, len));
}
#endif

uint16_t keel_sum(const void *bytes, size_t len)
{
#ifdef __x86_64__
	if (len >= STRIDE && __builtin_cpu_supports("avx2"))
		return sum_avx2(bytes, len);
#endif
	return keel_sum_portable(bytes, len);
}

uint16_t keel_sum_vector(const struct iovec *iov, size_t count, size_t offset, size_t len)
{
	uint64_t sum = 0;
	size_t done = 0;

	for (size_t i = 0; i < count && done < len; i++) {
		size_t skipped = keel_min(offset, iov[i].iov_len);
		size_t part = keel_min(iov[i].iov_len - skipped, len - done);
		uint16_t part_sum =
			part ? keel_sum((const char *)iov[i].iov_base + skipped, part) : 0;

		/* After an odd number of bytes, the two bytes of each word are swapped. */
		sum += done % 2 ? __builtin_bswap16(part_sum) : part_sum;
		offset -= skipped;
		done += part;
	}
	return keel_sum_fold(sum);
}
