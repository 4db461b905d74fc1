/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>

#include "core/keys.h"

static const uint32_t ids[] = { 0, 1, 0x123456, KEEL_REGION_IDS - 1 };
static const uint32_t rkeys[] = { 0, 0x100, 0x89abcdef, UINT32_MAX };

Test(key, has_these_bits)
{
	cr_expect_eq(keel_key_make(0x010204, 0x08102040), 0x7f01020408102040);
}

Test(key, gives_back_the_rkey_and_shows_any_change_within_one_byte_that_leaves_an_upper_half)
{
	for (size_t i = 0; i < 16; i++) {
		uint64_t key = keel_key_make(ids[i / 4], rkeys[i % 4]);
		size_t missed = 0;

		cr_expect(keel_key_is_valid(key));
		cr_expect_eq((uint32_t)key, rkeys[i % 4]);
		for (int shift = 0; shift < 64; shift += 8) {
			for (uint64_t change = 1; change <= UINT8_MAX; change++)
				missed += (key ^ change << shift) > UINT32_MAX &&
					  keel_key_is_valid(key ^ change << shift);
		}
		cr_expect_eq(missed, 0);
	}
}

Test(key, that_is_issued_shows_any_change_within_one_byte)
{
	const struct fi_info info = { .domain_attr = &(struct fi_domain_attr){ 0 } };
	size_t missed = 0;

	for (uint32_t rkey = 1; rkey <= UINT8_MAX; rkey++) {
		struct keel_key_entry entry;
		struct keel_keys keys;

		cr_assert_eq(keel_keys_init(&keys, &info), 0);
		cr_assert_eq(keel_keys_add(&keys, &entry, rkey, false), 0);
		cr_expect(keel_key_is_valid(entry.key));
		for (int shift = 0; shift < 64; shift += 8) {
			for (uint64_t change = 1; change <= UINT8_MAX; change++)
				missed += keel_key_is_valid(entry.key ^ change << shift);
		}
		keel_keys_remove(&keys, &entry);
		keel_keys_destroy(&keys);
	}
	cr_expect_eq(missed, 0);
}
