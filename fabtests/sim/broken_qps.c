/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter fails a QP at a work request: before it has any effect, or with only its ack lost. */
#include "../common/fixture.h"
#include "../common/traffic.h"
#include "sim.h"

#define ORDERING_CAPS (FI_ATOMIC | FI_FENCE)

static const char *const whens[] = { "before", "after" };

static struct traffic *start_mixed_traffic(uint64_t caps, size_t count)
{
	repeat_writes_unless_resumed();
	return start_traffic(open_pair(.type = FI_EP_RDM, .caps = FI_RMA | caps),
			     .kinds = caps & ORDERING_CAPS ? TRAFFIC_WITH_ORDERING : TRAFFIC_ALL,
			     .count = count, .both_ways = true);
}

static void break_at_random(uint64_t caps, const char *when)
{
	const unsigned int seed = number_from("FABTESTS_SEED", 1);
	const size_t failures = 60, spacing = 50;
	struct traffic *traffic = start_mixed_traffic(caps, (failures + 2) * spacing);
	long broken = sim("count broken-qps");
	unsigned int state = seed;

	for (size_t i = 1; i <= failures; i++) {
		in_case("failure %zu with FABTESTS_SEED=%u", i, seed);
		sim("break-qp %zu %s", 1 + rand_r(&state) % (spacing / 2), when);
		traffic_run_until(traffic, i * spacing);
		require_eq(sim("count broken-qps"), broken + i);
	}
	traffic_finish(traffic);
}

TEST(rdm_broken_qp, requests_that_never_ran_are_repeated)
{
	break_at_random(0, "before");
}

TEST(rdm_broken_qp, requests_whose_acknowledgement_was_lost_are_not_doubled)
{
	break_at_random(0, "after");
}

TEST(rdm_broken_qp, atomics_happen_once_fences_hold_and_targets_count_exactly)
{
	for (size_t i = 0; i < ARRAY_SIZE(whens); i++) {
		break_at_random(ORDERING_CAPS, whens[i]);
		break_at_random(ORDERING_CAPS | FI_RMA_EVENT, whens[i]);
	}
}

static void break_each_first_request(uint64_t caps)
{
	const size_t count = 20;

	for (size_t nth = 1; nth <= count; nth++) {
		for (size_t i = 0; i < ARRAY_SIZE(whens); i++) {
			long broken = sim("count broken-qps");

			in_case("break-qp %zu %s", nth, whens[i]);
			sim("break-qp %zu %s", nth, whens[i]);
			traffic_finish(start_mixed_traffic(caps, count));
			require_eq(sim("count broken-qps"), broken + 1);
			release_all();
		}
	}
}

TEST(rdm_broken_qp, each_of_a_connections_first_requests_may_fail)
{
	break_each_first_request(0);
	break_each_first_request(ORDERING_CAPS | FI_RMA_EVENT);
}
