/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/flaps.h"

#include <criterion/criterion.h>

#include "util/clock.h"

/*
 * One letter a step. D and U are the driver's down and up, and d and u netlink's. 0 and 1 are
 * queries that say down and up. A dot is 300 ms, and a bar a quiet spell. Gives what is reported.
 */
static const char *reported(const char *steps)
{
	static char changes[64];
	uint64_t now = 10 * KEEL_SECOND;
	struct keel_flaps flaps;
	size_t len = 0;

	keel_flaps_init(&flaps, true);
	for (; *steps; steps++, now += KEEL_MILLISECOND) {
		if (*steps == '.' || *steps == '|') {
			now += *steps == '.' ? 300 * KEEL_MILLISECOND : 2 * KEEL_SECOND;
		} else if (*steps == '0' || *steps == '1') {
			for (uint64_t n = keel_flaps_settle(&flaps, *steps == '1', now); n;
			     n--, len++)
				changes[len] = len % 2 ? '+' : '-';
		} else {
			keel_flaps_note_event(&flaps,
					      *steps < 'a' ? KEEL_EVENT_SOURCE_DRIVER
							   : KEEL_EVENT_SOURCE_NETLINK,
					      *steps == 'U' || *steps == 'u', now);
		}
	}
	changes[len] = '\0';
	return changes;
}

Test(flaps, two_sources_of_one_flap_give_one)
{
	cr_assert_str_eq(reported("D0d0U1u1"), "-+");
	cr_assert_str_eq(reported("DUdu1"), "-+");
}

Test(flaps, a_source_that_is_a_whole_flap_late_adds_nothing)
{
	cr_assert_str_eq(reported("d0u1D1U1|1"), "-+");
	cr_assert_str_eq(reported("01...DUdu1|1"), "-+");
}

Test(flaps, repeated_events_add_nothing)
{
	cr_assert_str_eq(reported("U1DD0UU1U1|U1"), "-+");
}

Test(flaps, flaps_that_are_over_are_all_reported)
{
	cr_assert_str_eq(reported("DUDUDU1"), "-+-+-+");
	cr_assert_str_eq(reported("DUdudud0"), "-+-+-");
}

Test(flaps, a_query_alone_is_enough)
{
	cr_assert_str_eq(reported("0|0|1|1"), "-+");
}

Test(flaps, a_query_that_lags_does_not_double_the_flap)
{
	cr_assert_str_eq(reported("D110U01"), "-+");
}

Test(flaps, a_down_whose_up_is_lost_is_still_a_flap)
{
	cr_assert_str_eq(reported("D1.1|1"), "-+");
	cr_assert_str_eq(reported("D|1"), "-+");
}

Test(flaps, a_driver_that_lost_the_first_down_is_believed_afterwards)
{
	cr_assert_str_eq(reported("0U1DU1"), "-+-+");
	cr_assert_str_eq(reported("01|DU1"), "-+-+");
}

Test(flaps, an_up_that_no_query_confirms_is_not_reported)
{
	cr_assert_str_eq(reported("D0U0.0|0D0"), "-");
}

Test(flaps, a_down_that_its_up_overtook_adds_nothing)
{
	cr_assert_str_eq(reported("d0uU1D1.1|1"), "-+");
}
