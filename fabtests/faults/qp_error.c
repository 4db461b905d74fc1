/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP is forced into the error state. An RDM peer outlives it; a MSG connection ends cleanly. */
#include <rdma/fi_trigger.h>

#include "../common/atomic.h"
#include "../common/fixture.h"
#include "../common/log.h"
#include "../common/traffic.h"
#include "verbs.h"

#define COUNT 120

static struct pair open_rdm_pair(void)
{
	verbs_repeat_writes_unless_resumed();
	return open_pair(.type = FI_EP_RDM, .caps = FI_RMA);
}

static void break_under_traffic(struct pair pair, struct traffic_plan plan, struct node *victim,
				struct node *also)
{
	struct traffic *traffic;
	struct verbs_counts before;

	plan.count = COUNT;
	traffic = traffic_start(pair, plan);
	traffic_run_until(traffic, COUNT / 3);
	before = verbs_counts();
	verbs_break(victim, also);
	traffic_finish(traffic);
	verbs_require_replaced(before);
}

static void break_each_side(unsigned int kinds, bool both_ways)
{
	struct traffic_plan plan = { .kinds = kinds, .both_ways = both_ways };
	struct pair pair = open_rdm_pair();

	in_case("the sender's QP");
	break_under_traffic(pair, plan, pair.a, NULL);
	in_case("the receiver's QP");
	break_under_traffic(pair, plan, pair.b, NULL);
	in_case("both QPs");
	break_under_traffic(pair, plan, pair.a, pair.b);
}

TEST(rdm_qp_error, messages_are_not_lost_doubled_or_reordered)
{
	break_each_side(TRAFFIC_SEND, false);
}

TEST(rdm_qp_error, messages_in_both_directions_are_not_lost_doubled_or_reordered)
{
	break_each_side(TRAFFIC_SEND, true);
}

TEST(rdm_qp_error, delivery_complete_sends_complete_exactly_once)
{
	break_each_side(TRAFFIC_DELIVERY_COMPLETE, false);
}

TEST(rdm_qp_error, writes_and_reads_complete_exactly_once)
{
	break_each_side(TRAFFIC_RMA, false);
}

TEST(rdm_qp_error, atomics_happen_once_fences_hold_and_targets_count_exactly)
{
	const struct traffic_plan plan = { .kinds = TRAFFIC_WITH_ORDERING, .both_ways = true };

	verbs_repeat_writes_unless_resumed();
	for (int both = 0; both < 2; both++) {
		struct pair pair = open_pair(.type = FI_EP_RDM,
					     .caps = FI_RMA | FI_ATOMIC | FI_FENCE | FI_RMA_EVENT);

		break_under_traffic(pair, plan, pair.a, both ? pair.b : NULL);
	}
}

TEST(rdm_qp_error, sends_to_self_survive)
{
	struct node *node;

	verbs_repeat_writes_unless_resumed();
	node = node_open(&(struct config){ .type = FI_EP_RDM, .caps = FI_RMA });
	node_learn(node, name_of(&node->ep->fid));
	break_under_traffic((struct pair){ node, node },
			    (struct traffic_plan){ .kinds = TRAFFIC_ALL }, node, NULL);
}

TEST(rdm_qp_error, an_idle_connection_is_replaced_whichever_side_sends_next)
{
	struct pair pair = pair_warm(open_rdm_pair());
	struct node *victims[] = { pair.a, pair.b };

	for (size_t i = 0; i < ARRAY_SIZE(victims); i++) {
		struct verbs_counts before = verbs_counts();

		in_case(i ? "the next receiver's QP" : "the next sender's QP");
		verbs_break(victims[i], NULL);
		require_quiet(pair.a->tx_cq);
		pair_warm(pair);
		verbs_require_replaced(before);
	}
}

/* keel waits up to 2 s for a flush. If it waits here, even the quickest round is slow. */
TEST(rdm_qp_error, replacing_a_qp_waits_for_no_flush_that_never_comes)
{
	const int64_t drain_limit_ms = 2000;
	struct pair pair = pair_warm(open_rdm_pair());
	int64_t quickest = INT64_MAX;

	for (int i = 0; i < 5 && quickest >= drain_limit_ms; i++) {
		struct verbs_counts before = verbs_counts();
		int64_t start = now_ms(), took;

		verbs_break(pair.a, NULL);
		pair_warm(pair);
		verbs_require_replaced(before);
		took = now_ms() - start;
		quickest = MIN(quickest, took);
	}
	require(quickest < drain_limit_ms);
}

TEST(rdm_qp_error, a_connection_that_stood_longer_than_the_peer_timeout_is_still_replaced)
{
	struct buffer out, in;
	struct pair pair;

	must(setenv("FI_KEEL_PEER_TIMEOUT", "2", 1));
	pair = open_rdm_pair();
	out = new_buffer(pair.a, .len = RENDEZVOUS_LEN, .seed = 1);
	in = new_buffer(pair.b, .len = out.len);
	start_send(pair.a, .buf = out, .tag = 1);
	sleep_ms(3000);
	verbs_break(pair.a, NULL);
	start_recv(pair.b, .buf = in, .tag = 1);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

TEST(rdm_qp_error, a_rendezvous_started_before_the_failure_can_be_received_after_it)
{
	struct pair pair = open_rdm_pair();
	struct buffer out = new_buffer(pair.a, .len = 2 * CHUNK_LEN + 1, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = out.len);
	struct verbs_counts before;

	start_send(pair.a, .buf = out, .tag = 1);
	await_arrival(pair.a, pair.b);
	before = verbs_counts();
	verbs_break(pair.a, pair.b);
	await_arrival(pair.a, pair.b);
	verbs_require_replaced(before);

	in_case("a second failure, between chunks");
	before = verbs_counts();
	verbs_break_on_post(2, false);
	start_recv(pair.b, .buf = in, .tag = 1);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
	pair_warm(pair);
	verbs_require_replaced(before);
}

TEST(rdm_qp_error, a_failure_during_the_first_handshake_loses_nothing)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_RTR, IBV_QPS_RTS };

	/* The acceptor's QP reaches each state first, and the connector's second. */
	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		for (unsigned int nth = 1; nth <= 2; nth++) {
			struct pair pair = open_rdm_pair();
			struct verbs_counts before = verbs_counts();

			in_case("QP %u on reaching state %d", nth, states[i]);
			verbs_break_on_reaching(states[i], nth);
			traffic_finish(start_traffic(pair, .kinds = TRAFFIC_ALL, .count = 20));

			/* Two QPs would have been made anyway. */
			before.qps_created += 2;
			verbs_require_replaced(before);
		}
	}
}

TEST(rdm_qp_error, repeated_failures_at_random_moments_lose_nothing)
{
	const size_t failures = 12;
	const size_t spacing = 50;
	const unsigned int seed = number_from("FABTESTS_SEED", 1);
	struct traffic *traffic =
		start_traffic(open_rdm_pair(), .kinds = TRAFFIC_ALL,
			      .count = (failures + 2) * spacing, .both_ways = true);
	struct verbs_counts before;
	unsigned int state = seed;

	traffic_run_until(traffic, 1);
	before = verbs_counts();
	for (size_t i = 1; i <= failures; i++) {
		unsigned int nth = 1 + rand_r(&state) % (spacing / 2);

		in_case("failure %zu with FABTESTS_SEED=%u", i, seed);
		verbs_break_on_post(nth, rand_r(&state) % 2);

		/* Every other time, the replacement fails too. */
		verbs_break_on_reaching(IBV_QPS_RTS, i % 2 ? 1 + rand_r(&state) % 2 : 0);
		traffic_run_until(traffic, i * spacing);
	}
	traffic_finish(traffic);
	require(verbs_counts().qps_broken - before.qps_broken >= failures);
	verbs_require_replaced(before);
}

/* Returns how many of the slots' operations failed. */
static size_t await_each_once(struct fid_cq *cq, struct buffer slots, size_t count)
{
	bool *seen = scratch(count * sizeof(*seen));
	size_t failed = 0;

	for (size_t n = 0; n < count; n++) {
		struct completion done = next_completion(cq);
		size_t i = ((uintptr_t)done.context - (uintptr_t)slots.data) / TINY_LEN;

		require(i < count && !seen[i]);
		seen[i] = true;
		failed += done.err != 0;
	}
	require_quiet(cq);
	return failed;
}

TEST(msg_qp_error, both_sides_get_a_shutdown_and_one_completion_for_each_operation)
{
	const size_t count = 8;
	const size_t delivered = 3;
	struct pair pair = open_warm_pair(.type = FI_EP_MSG);
	struct buffer out = new_buffer(pair.a, .len = count * TINY_LEN);
	struct buffer in = new_buffer(pair.a, .len = count * TINY_LEN);
	struct buffer sink = new_buffer(pair.b, .len = TINY_LEN);

	/*
	 * The peer has receives for only the first few sends, so the rest stay outstanding. On
	 * iWARP they end the connection, so all go in one batch.
	 */
	for (size_t i = 0; i < delivered; i++)
		start_recv(pair.b, .buf = sink);
	for (size_t i = 0; i < count; i++) {
		start_recv(pair.a, .buf = slot(in, i, TINY_LEN));
		start_send(pair.a, .buf = slot(out, i, TINY_LEN),
			   .flags = FI_TRANSMIT_COMPLETE | (i + 1 < count ? FI_MORE : 0));
	}
	await_successes(pair.b->rx_cq, delivered);
	if (sends_wait_for_receives(pair.a))
		verbs_break(pair.a, NULL);

	require(await_each_once(pair.a->tx_cq, out, count) >= count - delivered);
	require_eq(await_each_once(pair.a->rx_cq, in, count), count);
	await_event(pair.a->eq, FI_SHUTDOWN, &pair.a->ep->fid);
	await_event(pair.b->eq, FI_SHUTDOWN, &pair.b->ep->fid);
}

TEST(msg_qp_error, work_that_comes_too_late_fails_and_earlier_silent_sends_do_not)
{
	struct pair pair = open_warm_pair(.type = FI_EP_MSG, .selective = true);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = out.len);

	for (int i = 0; i < 3; i++) {
		start_recv(pair.b, .buf = in, .flags = FI_COMPLETION);
		verbs_track_silent_send();
		start_send(pair.a, .buf = out);
		await_received(pair.b, in, out);
		/* A send that has arrived is still flushed until its acknowledgement is back. */
		verbs_await_silent_send();
	}
	verbs_break_on_post(1, true);
	start_send(pair.a, .buf = out, .flags = FI_COMPLETION, .context = &pair);
	await_error(pair.a->tx_cq, &pair, FI_ECANCELED);
	await_event(pair.a->eq, FI_SHUTDOWN, &pair.a->ep->fid);
	require_quiet(pair.a->tx_cq);
}

TEST(msg_qp_error, a_peers_shutdown_is_not_logged_as_a_failure_even_if_the_flush_comes_first)
{
	struct pair pair;

	log_capture();
	pair = open_pair(.type = FI_EP_MSG);
	start_recv(pair.a, .buf = new_buffer(pair.a, .len = TINY_LEN), .context = &pair);
	/* Only iWARP flushes the QP of the side that stays before that side has been told. */
	verbs_delay_cm_events(is_iwarp());
	must(fi_shutdown(pair.b->ep, 0));
	await_error(pair.a->rx_cq, &pair, FI_ECANCELED);
	verbs_delay_cm_events(false);
	await_event(pair.a->eq, FI_SHUTDOWN, &pair.a->ep->fid);
	require_eq(log_count("has failed"), 0);
}

TEST(rdm_qp_error, chosen_keys_and_further_contexts_lose_nothing)
{
	const struct traffic_plan plan = { .kinds = TRAFFIC_WITH_ORDERING, .both_ways = true };
	struct config config = { FI_EP_RDM, one_sided_caps(FI_EP_RDM), .chosen_keys = true };
	struct pair pair;

	verbs_repeat_writes_unless_resumed();
	pair = pair_open(&config);
	break_under_traffic(pair, plan, pair.b, NULL);
	config.contexts = 3;
	pair = pair_of_contexts(pair_open(&config), 1, 2);
	break_under_traffic(pair, plan, pair.a, NULL);
	break_under_traffic(pair, plan, pair.a, pair.b);
}

TEST(rdm_qp_error, a_triggered_send_and_a_buffered_one_each_arrive_once)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_TRIGGER, .counters = true);
	struct fi_triggered_context context = {
		FI_TRIGGER_THRESHOLD, .trigger.threshold = { pair.a->counter[COUNT_SEND], 2 }
	};
	struct buffer out = new_buffer(pair.a, .len = 128 * KIB, .seed = 1);

	start_send(pair.a, .buf = out, .context = &context, .flags = FI_TRIGGER);
	verbs_break_on_post(2, false);
	start_send(pair.a, .buf = out);
	await_sent(pair.a, out);
	await_success(pair.a->tx_cq, &context);
	require(verbs_counts().qps_broken);
	for (int i = 0; i < 3; i++) {
		struct buffer in = new_buffer(pair.b, .len = out.len);

		start_recv(pair.b, .buf = in);
		if (i < 2)
			await_received(pair.b, in, out);
	}
	require_quiet(pair.b->rx_cq);
}
