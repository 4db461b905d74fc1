/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Remote keys. The lower half is the adapter's rkey. Above it are 24 bits that name the region in
 * its domain, and a check byte: the adapter sees only its own half, so the initiator vouches for
 * the rest.
 */
#ifndef KEEL_CORE_KEY_H
#define KEEL_CORE_KEY_H

#include <stdbool.h>
#include <stdint.h>

#define KEEL_REGION_IDS (1U << 24)

static inline uint8_t keel_key_parity(uint64_t key)
{
	key ^= key >> 32;
	key ^= key >> 16;
	return (uint8_t)(key ^ key >> 8);
}

static inline uint64_t keel_key_make(uint32_t id, uint32_t rkey)
{
	uint64_t key = (uint64_t)id << 32 | rkey;

	return key | (uint64_t)keel_key_parity(key) << 56;
}

static inline bool keel_key_is_valid(uint64_t key)
{
	return !keel_key_parity(key);
}

static inline uint32_t keel_key_id(uint64_t key)
{
	return (key >> 32) % KEEL_REGION_IDS;
}

#endif
