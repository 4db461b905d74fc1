/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>

#include "core/atomic_math.h"
#include "proto/send.h"

Test(wire, an_eager_header_has_these_bytes)
{
	static const uint8_t bytes[] = { 1, 3, 0, 0, 0,	   0,	 0, 0, 8, 7, 6, 5,
					 4, 3, 2, 1, 0xcd, 0xab, 0, 0, 0, 0, 0, 0 };
	struct keel_header header = { 0 };

	keel_eager_header(&header, 0x0102030405060708, 0xabcd, FI_TAGGED | FI_REMOTE_CQ_DATA);
	cr_expect_arr_eq(&header, bytes, sizeof(bytes));
}

Test(wire, a_count_is_widened_across_the_wrap)
{
	cr_expect_eq(keel_widen_count(5, 7), 5);
	cr_expect_eq(keel_widen_count(0xfffffffe, 0x100000003), 0xfffffffe);
	cr_expect_eq(keel_widen_count(2, 0x100000003), 0x100000002);
}

Test(wire, an_atomics_body_begins_with_these_bytes)
{
	static const uint8_t bytes[32] = "\x02\x07\x0c\x01\0\0\0\0"
					 "\x08\x07\x06\x05\x04\x03\x02\x01"
					 "\x03\0\0\0\0\0\0\0"
					 "\xcd\xab";
	const struct {
		struct keel_atomic_head head;
		struct keel_atomic_segment segment;
	} body = {
		{ .form = KEEL_ATOMIC_COMPARE, .type = FI_UINT64, .op = FI_CSWAP, .segments = 1 },
		{ .addr = htole64(0x0102030405060708),
		  .count = htole64(3),
		  .key = htole64(0xabcd) },
	};

	cr_assert_eq(sizeof(body), sizeof(bytes));
	cr_expect_arr_eq(&body, bytes, sizeof(bytes));
}

Test(wire, one_sided_messages_have_these_numbers)
{
	cr_expect_eq(KEEL_OP_WRITTEN, 6);
	cr_expect_eq(KEEL_OP_WAS_READ, 9);
	cr_expect_eq(KEEL_OP_ATOMIC, 10);
	cr_expect_eq(KEEL_OP_RESULT, 11);
}
