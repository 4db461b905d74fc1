/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/checksum.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "naive.h"

enum {
	LONGEST = 4096 + 160,
	ALIGNMENTS = 64,
};

static void make_noise(uint8_t *bytes, size_t len)
{
	unsigned int seed = 1;

	for (size_t i = 0; i < len; i++)
		bytes[i] = rand_r(&seed) >> 8;
}

/* Criterion's assertions are too slow to make one for each case. */
static void check(const uint8_t *bytes, size_t len, uint16_t wanted)
{
	if (ntohs(keel_sum(bytes, len)) != wanted || ntohs(keel_sum_portable(bytes, len)) != wanted)
		cr_assert_fail("%zu bytes at %p do not give %#x", len, (const void *)bytes, wanted);
}

Test(checksum, the_example_of_rfc_1071_gives_its_sum)
{
	check((const uint8_t[]){ 0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7 }, 8, 0xddf2);
}

Test(checksum, every_length_at_every_alignment_agrees_with_a_naive_sum)
{
	static uint8_t bytes[ALIGNMENTS + LONGEST];

	make_noise(bytes, sizeof(bytes));
	for (const uint8_t *start = bytes; start < bytes + ALIGNMENTS; start++) {
		uint16_t even_part = 0;

		for (size_t len = 0; len < LONGEST; len += 2) {
			check(start, len, even_part);
			check(start, len + 1, naive_sum(even_part, start + len, 1));
			even_part = naive_sum(even_part, start + len, 2);
		}
	}
}

Test(checksum, no_carry_is_lost_when_every_word_carries)
{
	static uint8_t bytes[1 << 20];

	for (int value = 0xfe; value <= 0xff; value++) {
		memset(bytes, value, sizeof(bytes));
		for (size_t len = 0; len < sizeof(bytes); len += len < 600 ? 1 : len / 3)
			check(bytes, len, naive_sum(0, bytes, len));
	}
}

Test(checksum, nothing_is_read_beyond_either_end)
{
	size_t page = sysconf(_SC_PAGESIZE);
	uint8_t *area = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *start = area + page, *end = start + page;

	cr_assert(area != MAP_FAILED && !mprotect(start, page, PROT_READ | PROT_WRITE));
	make_noise(start, page);
	for (size_t len = 0; len < 600; len++) {
		check(start, len, naive_sum(0, start, len));
		check(end - len, len, naive_sum(0, end - len, len));
	}
	munmap(area, 3 * page);
}

static void check_every_range(const struct iovec *iov, size_t count, const uint8_t *bytes,
			      size_t total)
{
	for (size_t offset = 0; offset <= total; offset++)
		for (size_t len = 0; offset + len <= total; len++)
			if (ntohs(keel_sum_vector(iov, count, offset, len)) !=
			    naive_sum(0, bytes + offset, len))
				cr_assert_fail("%zu bytes from %zu, in segments of %zu and %zu",
					       len, offset, iov[0].iov_len, iov[1].iov_len);
}

Test(checksum, any_range_of_a_vector_sums_as_if_it_were_flat)
{
	uint8_t bytes[24];

	make_noise(bytes, sizeof(bytes));
	for (size_t first = 0; first <= sizeof(bytes); first++) {
		for (size_t second = first; second <= sizeof(bytes); second++) {
			const struct iovec iov[] = { { bytes, first },
						     { bytes + first, second - first },
						     { bytes + second, sizeof(bytes) - second } };

			check_every_range(iov, 3, bytes, sizeof(bytes));
		}
	}
}
