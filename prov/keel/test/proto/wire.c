/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>

#include "proto/send.h"

Test(wire, an_eager_header_has_these_bytes)
{
	static const uint8_t bytes[] = { 1, 3, 0, 0, 0,	   0,	 0, 0, 8, 7, 6, 5,
					 4, 3, 2, 1, 0xcd, 0xab, 0, 0, 0, 0, 0, 0 };
	struct keel_header header =
		keel_eager_header(0x0102030405060708, 0xabcd, FI_TAGGED | FI_REMOTE_CQ_DATA);

	cr_expect_arr_eq(&header, bytes, sizeof(bytes));
}

Test(wire, a_count_is_widened_across_the_wrap)
{
	cr_expect_eq(keel_widen_count(5, 7), 5);
	cr_expect_eq(keel_widen_count(0xfffffffe, 0x100000003), 0xfffffffe);
	cr_expect_eq(keel_widen_count(2, 0x100000003), 0x100000002);
}
