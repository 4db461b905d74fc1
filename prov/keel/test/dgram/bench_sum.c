/* SPDX-License-Identifier: BSD-2-Clause */
/* Times keel_sum() beside its portable fallback and a scalar loop. It needs no device. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dgram/checksum.h"
#include "util/clock.h"
#include "util/compiler.h"

enum {
	ROUNDS = 25,
	BYTES_A_ROUND = 16 << 20,
	LONGEST = 9000,
};

typedef uint16_t sum_call(const void *bytes, size_t len);

/* The usual loop: 32 bits at a time into 64, so that no carry has to be caught. */
static uint16_t sum_scalar(const void *bytes, size_t len)
{
	const char *next = bytes;
	uint64_t sum = 0;
	uint32_t word;

	for (; len >= sizeof(word); next += sizeof(word), len -= sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		sum += word;
	}
	for (size_t i = 0; i < len; i++) {
		uint8_t tail[sizeof(word)] = { 0 };

		tail[i] = next[i];
		memcpy(&word, tail, sizeof(word));
		sum += word;
	}
	return keel_sum_fold(sum);
}

/* Nanoseconds a call. The pointer is volatile, so that each call is made, and none is inlined. */
static double time_round(sum_call *volatile sum, const void *bytes, size_t len)
{
	size_t calls = BYTES_A_ROUND / len;
	uint64_t start = keel_now();

	for (size_t i = 0; i < calls; i++)
		sum(bytes, len);
	return (double)(keel_now() - start) * 1e9 / (double)KEEL_SECOND / (double)calls;
}

/* The three alternate, so that other load affects all alike. */
static void print_row(const void *bytes, size_t len)
{
	sum_call *const sums[] = { sum_scalar, keel_sum_portable, keel_sum };
	double best[KEEL_ARRAY_SIZE(sums)];

	for (int round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < KEEL_ARRAY_SIZE(sums); i++) {
			double ns = time_round(sums[i], bytes, len);

			if (!round || ns < best[i])
				best[i] = ns;
		}
	}
	printf("%6zu %10.1f %10.1f %10.1f %15.1f %17.1f\n", len, best[0], best[1], best[2],
	       best[0] / best[2], best[1] / best[2]);
}

int main(void)
{
	static const size_t lens[] = { 64, 256, 1024, 1472, 4096, LONGEST };
	static _Alignas(64) uint8_t bytes[LONGEST];
	unsigned int seed = 1;

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = rand_r(&seed) >> 8;
#ifdef __x86_64__
	printf("AVX2: %s\n", __builtin_cpu_supports("avx2") ? "yes" : "no");
#endif
	printf("Nanoseconds a call, the best of %d rounds, with the bytes in cache\n", ROUNDS);
	puts(" bytes     scalar   portable   keel_sum scalar/keel_sum portable/keel_sum");
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(lens); i++) {
		uint16_t wanted = sum_scalar(bytes, lens[i]);

		if (keel_sum(bytes, lens[i]) != wanted ||
		    keel_sum_portable(bytes, lens[i]) != wanted) {
			fprintf(stderr, "the sums of %zu bytes differ\n", lens[i]);
			return EXIT_FAILURE;
		}
		print_row(bytes, lens[i]);
	}
	return EXIT_SUCCESS;
}
