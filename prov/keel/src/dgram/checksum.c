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
enum {
	STRIDE = 4 * sizeof(__m256i)
};

/*
 * Lanes of 64 bits are added as they are, and so are their upper halves. What the lanes' sum has
 * beyond the upper halves' is the sum of the lower halves, so no carry has to be caught.
 */
__attribute__((target("avx2"))) static uint16_t sum_avx2(const char *bytes, size_t len)
{
	__m256i lanes = _mm256_setzero_si256(), uppers = lanes;
	uint64_t halves[4];

	for (; len >= STRIDE; bytes += STRIDE, len -= STRIDE) {
		const __m256i *block = (const void *)bytes;
		__m256i a = _mm256_loadu_si256(block), b = _mm256_loadu_si256(block + 1);
		__m256i c = _mm256_loadu_si256(block + 2), d = _mm256_loadu_si256(block + 3);

		lanes += (a + b) + (c + d);
		uppers += (_mm256_srli_epi64(a, 32) + _mm256_srli_epi64(b, 32)) +
			  (_mm256_srli_epi64(c, 32) + _mm256_srli_epi64(d, 32));
	}
	_mm256_storeu_si256((void *)halves, lanes - _mm256_slli_epi64(uppers, 32) + uppers);
	_mm256_zeroupper();
	return keel_sum_fold(halves[0] + halves[1] + halves[2] + halves[3] +
			     keel_sum_portable(bytes, len));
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

		/* After an odd number of bytes, each has changed places within its word. */
		sum += done % 2 ? __builtin_bswap16(part_sum) : part_sum;
		offset -= skipped;
		done += part;
	}
	return keel_sum_fold(sum);
}
