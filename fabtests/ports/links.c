/* SPDX-License-Identifier: BSD-2-Clause */
/* A port that goes down and comes up: each real change is reported once, and soon. */
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

#include "../common/remote.h"
#include "watch.h"

#define NS_PER_MS 1000000
#define FLAPS 3

static int64_t bound_ns(void)
{
	return (int64_t)(cable_is_seen_by_netlink() ? 100 : 2000) * NS_PER_MS;
}

TEST(link, three_slow_flaps_are_three_downs_and_three_ups)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	flap_in_step(eq, FLAPS);
	require_no_entry(eq, SETTLE_MS);
}

TEST(link, a_port_that_starts_down_is_no_entry_until_it_comes_up)
{
	struct fid_eq *eq;

	cable_set_carrier(false);
	/* The driver too has to have noticed. */
	sleep_ms(100);
	eq = watch(FI_KEEL_SUB_PORTS);
	require_eq(port_now(&eq->fid).state, FI_KEEL_STATE_DOWN);
	require_no_entry(eq, SETTLE_MS);
	cable_set_carrier(true);
	require_eq(await_entry(eq, FI_KEEL_PORT_UP).old_state, FI_KEEL_STATE_DOWN);
	require_no_entry(eq, 0);
}

TEST(admin, a_down_and_an_up_are_one_entry_each)
{
	struct fid_eq *eq = watch(SUB_LINK);

	cable_set_admin(false);
	await_entry(eq, FI_KEEL_PORT_DOWN);
	cable_set_admin(true);
	await_entry(eq, FI_KEEL_PORT_UP);
	require_no_entry(eq, SETTLE_MS);
}

/* A port has only one first down, so this goes by the entry's time, which load disturbs least. */
TEST(prompt, the_first_down_is_reported_within_the_bound)
{
	struct fid_eq *eq = watch(SUB_LINK);
	int64_t start = wall_ns(), delay;

	cable_set_carrier(false);
	delay = (int64_t)await_entry(eq, FI_KEEL_PORT_DOWN).head.time - start;
	fprintf(stderr, "first down: %.2f ms\n", (double)delay / NS_PER_MS);
	require(delay >= 0 && delay < bound_ns());
	cable_set_carrier(true);
	await_entry(eq, FI_KEEL_PORT_UP);
}

static int64_t slowest_of_two_flaps(struct fid_eq *eq)
{
	int64_t slowest = 0;

	for (int i = 0; i < 4; i++) {
		int64_t start = wall_ns(), delay;

		cable_set_carrier(i % 2);
		await_entry(eq, i % 2 ? FI_KEEL_PORT_UP : FI_KEEL_PORT_DOWN);
		delay = wall_ns() - start;
		slowest = MAX(slowest, delay);
	}
	fprintf(stderr, "slowest change: %.2f ms\n", (double)slowest / NS_PER_MS);
	return slowest;
}

TEST(prompt, every_change_reaches_a_sleeping_reader_within_the_bound)
{
	struct fid_eq *eq = watch(SUB_LINK);

	/* A busy machine may hold up one round. A provider that is slow misses in all of them. */
	for (int round = 1; slowest_of_two_flaps(eq) >= bound_ns(); round++)
		require(round < 3);
}

/* From here on a flap is over before keel can query the port, so some source must have seen it. */
TEST(burst, three_flaps_back_to_back_are_three_downs_and_three_ups)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	cable_flap(FLAPS);
	await_flaps(eq, FLAPS);
	require_no_entry(eq, SETTLE_MS);
}

static void expect_flaps(struct remote *parent)
{
	struct fid_eq *eq = watch(FI_KEEL_SUB_PORTS);

	remote_notify(parent);
	await_flaps(eq, FLAPS);
	require_no_entry(eq, SETTLE_MS);
}

TEST(burst, flaps_while_the_process_is_stopped_are_all_reported)
{
	struct remote child = remote_fork(expect_flaps);

	remote_await(&child);
	/* Until it is idle: a process that stops inside the simulator stops all others. */
	sleep_ms(200);
	remote_freeze(&child);
	cable_flap(FLAPS);
	sleep_ms(100);
	remote_thaw(&child);
	remote_join(&child);
}

TEST(neighbour, the_events_of_librdmacms_context_are_left_to_its_other_users)
{
	struct ibv_context **contexts = rdma_get_devices(NULL);
	struct ibv_async_event event;
	struct fid_eq *eq;
	struct pair pair;
	int fd, taken = 0;

	require(contexts && contexts[0]);
	fd = contexts[0]->async_fd;
	pair = open_warm_pair(.type = FI_EP_RDM);
	eq = watch(SUB_LINK);
	require(!(fcntl(fd, F_GETFL) & O_NONBLOCK));
	must(fcntl(fd, F_SETFL, O_NONBLOCK));

	for (int i = 0; i < 2 * FLAPS; i++) {
		cable_set_carrier(i % 2);
		spin_until(!ibv_get_async_event(contexts[0], &event));
		do {
			taken += event.event_type == IBV_EVENT_PORT_ERR;
			ibv_ack_async_event(&event);
		} while (!ibv_get_async_event(contexts[0], &event));
	}
	require(taken >= FLAPS);
	await_flaps(eq, FLAPS);
	require_no_entry(eq, SETTLE_MS);
	pair_warm(pair);
	rdma_free_devices(contexts);
}

TEST(log, each_change_is_one_line_when_only_a_domain_is_open)
{
	struct fid_domain *domain;
	struct fi_info *info;

	log_capture();
	info = entries_for(bare_hints());
	must(fi_domain(fabric_open(info), info, &domain, NULL));
	own(&domain->fid);
	for (int i = 0; i < 2 * FLAPS; i++) {
		cable_set_carrier(i % 2);
		spin_until(log_count(cable_device()) > i);
	}
	sleep_ms(SETTLE_MS);
	require_eq(log_count(""), 2 * FLAPS);
	require_eq(log_count("is down"), FLAPS);
	require_eq(log_count("is up"), FLAPS);
}

TEST(log, more_domains_and_subscribers_add_no_lines)
{
	struct fid_eq *first, *second;

	log_capture();
	open_pair(.type = FI_EP_RDM);
	first = watch(SUB_LINK);
	second = watch(SUB_LINK);
	flap_in_step(first, 1);
	await_flaps(second, 1);
	sleep_ms(SETTLE_MS);
	require_eq(log_count(""), 2);
}
