/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Remote keys. The lower 32 bits are the adapter's rkey. Above them are 23 bits of region id,
 * unique in the domain, a bit for device memory, and a check byte. The adapter checks only the
 * rkey, so the initiator checks the rest with that byte. The rkey alone is a key too, for programs
 * that have room for no more.
 */
#ifndef KEEL_CORE_KEY_H
#define KEEL_CORE_KEY_H

#include <stdbool.h>
#include <stdint.h>

#define KEEL_REGION_IDS (1U << 23)
/* Added to an id. */
#define KEEL_ID_ON_DEVICE KEEL_REGION_IDS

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
	return !keel_key_parity(key) || key <= UINT32_MAX;
}

static inline bool keel_key_is_on_device(uint64_t key)
{
	return key >> 32 & KEEL_ID_ON_DEVICE;
}

#endif
