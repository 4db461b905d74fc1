/* SPDX-License-Identifier: BSD-2-Clause */
/* What libmlx5 did in one run, which the direct path has to repeat in the next. */
#ifndef KEEL_TEST_NIC_MLX5_TRANSCRIPT_H
#define KEEL_TEST_NIC_MLX5_TRANSCRIPT_H

#include <criterion/criterion.h>
#include <stddef.h>
#include <stdint.h>

/* cr_assert() reports each success to the runner, which is too slow for a loop. */
#define require(condition)                                         \
	do {                                                       \
		if (!(condition))                                  \
			cr_assert_fail("%s is false", #condition); \
	} while (0)

/* In the first run this appends an entry. In the second it fails unless the next is the same. */
void transcribe(const char *what, const void *bytes, size_t len);
void transcribe_number(const char *what, uint64_t number);
/* For a length that is a multiple of 8. */
void transcribe_hash(const char *what, const void *bytes, size_t len);

/* A failure quotes these. */
void transcript_set_place(unsigned int seed, size_t request);
void transcript_start_comparing(void);
/* Fails if entries are left over. */
void transcript_end(void);

#endif
