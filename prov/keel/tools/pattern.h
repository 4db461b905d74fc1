/* SPDX-License-Identifier: BSD-2-Clause */
/* Test data. No two pages are alike, so a piece in the wrong place shows; so does another seed. */
#ifndef KEELCTL_PATTERN_H
#define KEELCTL_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline uint8_t pattern_next(uint32_t *state)
{
	*state = *state * 1664525 + 1013904223;
	return *state >> 24;
}

static inline void pattern_fill(uint8_t *bytes, size_t size, uint32_t seed)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = pattern_next(&seed);
}

/* For a buffer that is about to receive the pattern: any byte that is left unwritten shows. */
static inline void pattern_fill_inverse(uint8_t *bytes, size_t size, uint32_t seed)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = ~pattern_next(&seed);
}

static inline bool pattern_holds(const uint8_t *bytes, size_t size, uint32_t seed)
{
	for (size_t i = 0; i < size; i++) {
		if (bytes[i] != pattern_next(&seed))
			return false;
	}
	return true;
}

#endif
