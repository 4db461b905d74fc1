/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings of a path reach the QPs at both of its ends. iWARP has none of these attributes. */
#include "recovery.h"

static void require_both_qps_with(int retry_count, int timeout, int traffic_class, int level)
{
	wait_until(sim("count qps-with retry-count %d", retry_count) == 2);
	require_eq(sim("count qps-with timeout %d", timeout), 2);
	require_eq(sim("count qps-with traffic-class %d", traffic_class), 2);
	require_eq(sim("count qps-with service-level %d", level), 2);
}

/* A timeout of N stands for 4.096 us * 2^N: 17 is 537 ms, and 15 is 134 ms. */
TEST_MSG_AND_RDM(settings, by_default_a_dead_path_is_given_up_in_four_seconds)
{
	open_warm_pair(.type = type);
	require_both_qps_with(6, 17, 0, 0);
}

TEST_MSG_AND_RDM(settings, each_reaches_the_connecting_and_the_accepting_side)
{
	struct pair pair;

	set_keel("RETRY_COUNT", "3");
	set_keel("ACK_TIMEOUT", "100ms");
	set_keel("TRAFFIC_CLASS", "104");
	set_keel("SERVICE_LEVEL", "5");
	pair = open_warm_pair(.type = type);
	require_both_qps_with(3, 15, 104, 5);
	if (type == FI_EP_MSG)
		return;

	in_case("the QPs that replace them");
	sim("break-qp 1 before");
	pair_warm(pair);
	require_eq(breaks_so_far(), 1);
	require_both_qps_with(3, 15, 104, 5);
}

TEST_MSG_AND_RDM(settings, values_out_of_range_are_ignored)
{
	set_keel("RETRY_COUNT", "8");
	set_keel("ACK_TIMEOUT", "soon");
	set_keel("TRAFFIC_CLASS", "300");
	set_keel("SERVICE_LEVEL", "17");
	open_warm_pair(.type = type);
	require_both_qps_with(6, 17, 0, 0);
}
