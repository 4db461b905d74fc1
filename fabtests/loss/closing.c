/* SPDX-License-Identifier: BSD-2-Clause */
/* What was accepted is sent, or fi_close() and fi_shutdown() say that it was not. */
#include "loss.h"

#define FEW ((size_t)8)
/* How long keel tries to tell a peer that it closes, when nothing else is left to send. */
#define COURTESY_MS 5000

static long shut_down(struct node *node, const struct batch *batch)
{
	return fi_shutdown(node->ep, 0);
}

static void require_loss(long result)
{
	if (result >= 0 || result == -FI_EBUSY || result == -FI_EAGAIN)
		fail("%ld reports no loss", result);
}

static void wait_for_stopped_receiver(enum fi_ep_type type, step *ending, bool whole_job)
{
	struct workers both;
	size_t accepted;

	use_short_timeout();
	both = open_warm_workers(.type = type);
	accepted = inject_backlog(both);
	begin(both.sender, ending, 0);
	sleep_ms(200);
	if (whole_job)
		worker_stop(both.sender);
	outlast_timeout();
	/* No other constant of keel's may bound the wait either. */
	sleep_ms(REFUSALS_MS / 2);
	worker_continue(both.sender);
	sleep_ms(200);
	require(is_busy(both.sender));

	worker_continue(both.receiver);
	must(finish(both.sender));
	run(both.receiver, receive_all, .count = accepted, .tag = TAG);
	end_workers();
}

TEST_RDM_AND_FRAMED(closing, it_waits_past_the_timeout_for_a_receiver_that_is_stopped)
{
	wait_for_stopped_receiver(type, close_endpoint, false);
}

TEST_RDM_AND_FRAMED(closing, it_loses_nothing_when_the_whole_job_is_stopped)
{
	wait_for_stopped_receiver(type, close_endpoint, true);
}

TEST(framed_closing, a_shutdown_waits_past_the_timeout_for_a_receiver_that_is_stopped)
{
	wait_for_stopped_receiver(EP_FRAMED, shut_down, false);
}

TEST(rdm_closing, it_waits_for_a_receiver_that_was_stopped_before_first_contact)
{
	struct workers both;

	use_short_timeout();
	both = open_workers(.type = FI_EP_RDM);
	worker_stop(both.receiver);
	run(both.sender, send_all, .count = FEW, .inject = true);
	begin(both.sender, close_endpoint, 0);
	outlast_timeout();
	require(is_busy(both.sender));
	worker_continue(both.receiver);
	must(finish(both.sender));
	run(both.receiver, receive_all, .count = FEW);
	end_workers();
}

/* A stopped receiver's adapter takes the envelopes, so nothing is in flight. */
TEST_RDM_AND_FRAMED(closing, it_waits_for_a_stopped_receiver_to_take_large_messages)
{
	struct workers both;

	use_short_timeout();
	both = open_warm_workers(.type = type);
	begin(both.receiver, receive_all, .count = FEW, .len = UNBUFFERED_LEN);
	worker_stop(both.receiver);
	run(both.sender, send_all, .count = FEW, .len = UNBUFFERED_LEN);
	begin(both.sender, close_endpoint, 0);
	outlast_timeout();
	require(is_busy(both.sender));
	worker_continue(both.receiver);
	must(finish(both.sender));
	finish(both.receiver);
	end_workers();
}

TEST_RDM_AND_FRAMED(closing, it_waits_past_the_timeout_for_a_receiver_that_is_slow)
{
	struct workers both;

	use_timeout(2500);
	both = open_warm_workers(.type = type);
	run(both.sender, send_all, .count = FEW, .len = UNBUFFERED_LEN);
	begin(both.sender, close_endpoint, 0);
	for (size_t n = 0; n < FEW; n++) {
		sleep_ms(timeout_ms() / 5);
		run(both.receiver, receive_all, .first = n, .count = 1, .len = UNBUFFERED_LEN);
	}
	must(finish(both.sender));
	end_workers();
}

TEST_RDM_AND_FRAMED(closing, it_waits_for_injects_that_were_held_back_at_the_unexpected_limit)
{
	struct workers both;
	size_t accepted;

	set_keel("UNEXPECTED_LIMIT", "64k");
	both = open_warm_workers(.type = type);
	accepted = run(both.sender, send_until_refused, .count = BACKLOG, .inject = true);
	begin(both.sender, close_endpoint, 0);
	sleep_ms(REFUSALS_MS + 1500);
	require(is_busy(both.sender));
	run(both.receiver, receive_all, .count = accepted);
	must(finish(both.sender));
	end_workers();
}

TEST(rdm_closing, it_outlasts_an_outage_that_is_shorter_than_the_timeout)
{
	struct workers both;

	use_timeout(60000);
	both = open_warm_workers(.type = FI_EP_RDM);
	cut_path();
	run(both.sender, send_all, .count = 500, .inject = true);
	begin(both.sender, close_endpoint, 0);
	sleep_ms(REFUSALS_MS + 1500);
	require(is_busy(both.sender));
	restore_path();
	must(finish(both.sender));
	run(both.receiver, receive_all, .count = 500);
	end_workers();
}

TEST(rdm_closing, it_loses_nothing_to_a_qp_that_breaks_at_any_point)
{
	static const char *const ways[] = { "before", "after", "before both", "after both" };

	for (int request = 1; request <= 2 * (int)FEW; request++) {
		struct workers both = open_warm_workers(.type = FI_EP_RDM);

		in_case("request %d, %s", request, ways[request % 4]);
		begin(both.receiver, receive_all, .count = 2, .len = UNBUFFERED_LEN, .tag = TAG);
		sim("break-qp %d %s", request, ways[request % 4]);
		run(both.sender, send_all, .count = 2, .len = UNBUFFERED_LEN, .tag = TAG);
		run(both.sender, send_all, .count = FEW, .inject = true);
		must(run(both.sender, close_endpoint, 0));
		finish(both.receiver);
		run(both.receiver, receive_all, .count = FEW);
		sim("break-qp 0");
		end_workers();
	}
	require(sim("count broken-qps") >= (long)FEW);
}

static void lose_to_cut_path(enum fi_ep_type type, step *ending)
{
	struct workers both;
	int64_t start;

	use_short_timeout();
	both = open_warm_workers(.type = type);
	cut_path();
	start = now_ms();
	run(both.sender, send_all, .count = FEW, .inject = true);
	require_loss(run(both.sender, ending, 0));
	/* MSG does not reconnect. */
	require_took(start, type == FI_EP_RDM ? timeout_ms() : 0, timeout_ms());
	worker_kill(both.receiver);
	end_workers();
}

TEST_RDM_AND_FRAMED(closing, it_reports_injects_for_a_peer_that_stays_unreachable)
{
	lose_to_cut_path(type, close_endpoint);
}

/* The close that follows has nothing more to report. */
TEST(framed_closing, a_shutdown_reports_injects_for_a_peer_that_stays_unreachable)
{
	lose_to_cut_path(EP_FRAMED, shut_down);
}

static void lose_on_bare_msg(step *ending)
{
	struct workers both;

	use_short_timeout();
	both = open_workers(.type = FI_EP_MSG);
	cut_path();
	run(both.sender, send_all, .count = 1, .len = TINY_LEN, .inject = true);
	require_loss(run(both.sender, ending, 0));
	end_workers();
	restore_path();
}

TEST(msg_closing, a_shutdown_and_a_close_each_report_an_inject_that_could_not_leave)
{
	lose_on_bare_msg(shut_down);
	lose_on_bare_msg(close_endpoint);
}

static void power_off(struct worker *receiver)
{
	sim("power-off %d", receiver->remote.pid);
}

static void fail_adapter(struct worker *receiver)
{
	sim("fatal sim0");
}

static void lose_backlog(enum fi_ep_type type, void (*fault)(struct worker *receiver), int most_ms)
{
	struct workers both = open_warm_workers(.type = type);
	int64_t start;

	inject_backlog(both);
	begin(both.sender, close_endpoint, 0);
	sleep_ms(1000);
	require(is_busy(both.sender));
	start = now_ms();
	fault(both.receiver);
	require_loss(finish(both.sender));
	require_took(start, 0, most_ms);
	if (both.receiver->remote.pid)
		worker_kill(both.receiver);
	end_workers();
}

TEST_RDM_AND_FRAMED(closing, it_reports_a_loss_when_the_stopped_receiver_is_killed)
{
	lose_backlog(type, worker_kill, REFUSALS_MS);
}

TEST_RDM_AND_FRAMED(closing, it_reports_a_loss_when_the_stopped_receiver_loses_power)
{
	use_short_timeout();
	lose_backlog(type, power_off, timeout_ms());
}

TEST_RDM_AND_FRAMED(closing, it_reports_a_loss_when_the_adapter_fails)
{
	lose_backlog(type, fail_adapter, 0);
}

/* A program that only injects has no reason to read its CQ. */
TEST_EACH_TYPE(closing, it_reports_injects_that_were_lost_before_it_began)
{
	struct workers both;

	use_short_timeout();
	both = open_workers(.type = type);
	cut_path();
	run(both.sender, send_all, .count = 1, .len = TINY_LEN, .inject = true);
	outlast_timeout();
	require_loss(run(both.sender, close_endpoint, 0));
	worker_kill(both.receiver);
	end_workers();
}

static long send_and_close(struct node *node, const struct batch *batch)
{
	send_all(node, batch);
	return close_endpoint(node, batch);
}

TEST_RDM_AND_FRAMED(closing, it_reports_nothing_when_sends_of_any_kind_arrive_during_it)
{
	static const uint64_t levels[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
					   FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(levels); i++) {
		struct workers both = open_warm_workers(.type = type);
		bool polls = i % 2 || levels[i / 2] == FI_MATCH_COMPLETE;

		in_case("level %zu, %s", i / 2, polls ? "polling" : "not polling");
		if (polls)
			begin(both.receiver, receive_all, .count = FEW);
		else
			run(both.receiver, stop_polling, 0);
		must(run(both.sender, send_and_close, .count = FEW, .flags = levels[i / 2]));
		if (!polls)
			begin(both.receiver, receive_all, .count = FEW);
		finish(both.receiver);
		end_workers();
	}
}

TEST_RDM_AND_FRAMED(closing, it_does_not_report_again_what_the_cq_has_reported)
{
	struct workers both;

	use_short_timeout();
	both = open_warm_workers(.type = type);
	cut_path();
	run(both.sender, send_all, .count = FEW, .flags = FI_DELIVERY_COMPLETE);
	require_eq(run(both.sender, await_sends, .count = FEW), FEW);
	must(run(both.sender, close_endpoint, 0));
	worker_kill(both.receiver);
	end_workers();
}

/* The payload has gone with its sender, so the receive must not succeed. */
static long require_no_payload(struct node *node, const struct batch *batch)
{
	struct buffer in = new_buffer(node, .len = UNBUFFERED_LEN);

	start_recv(node, .buf = in, .tag = TAG);
	sleep_ms(200);
	fi_cancel(&node->ep->fid, in.data);
	require(next_completion(node->rx_cq).err);
	return 0;
}

TEST_RDM_AND_FRAMED(closing, it_reports_a_large_send_that_a_running_peer_never_receives)
{
	struct workers both;
	int64_t start;

	use_short_timeout();
	both = open_warm_workers(.type = type);
	run(both.sender, send_all, .count = 1, .len = UNBUFFERED_LEN, .tag = TAG);
	run(both.sender, send_all, .count = FEW, .inject = true);
	start = now_ms();
	require_loss(run(both.sender, close_endpoint, 0));
	require_took(start, timeout_ms(), timeout_ms());
	run(both.receiver, receive_all, .count = FEW);
	run(both.receiver, require_no_payload, 0);
	end_workers();
}

static long send_until_peer_closes(struct node *node, const struct batch *batch)
{
	for (int64_t end = now_ms() + 2 * timeout_ms() + LATENESS_MS; now_ms() < end;
	     sleep_ms(20)) {
		if (try_send(node, .flags = FI_DELIVERY_COMPLETE, .context = node) ||
		    next_completion(node->tx_cq).err)
			return 0;
	}
	fail("the peer has still not closed");
}

TEST_RDM_AND_FRAMED(closing, a_peer_that_keeps_sending_and_receives_nothing_does_not_prolong_it)
{
	struct workers both;
	int64_t start;

	use_short_timeout();
	both = open_warm_workers(.type = type);
	run(both.sender, send_all, .count = 1, .len = UNBUFFERED_LEN);
	begin(both.receiver, send_until_peer_closes, 0);
	start = now_ms();
	require_loss(run(both.sender, close_endpoint, 0));
	require_took(start, timeout_ms(), timeout_ms());
	finish(both.receiver);
	end_workers();
}

TEST_RDM_AND_FRAMED(closing, it_does_not_wait_long_for_a_stopped_peer_that_has_everything)
{
	struct workers both = open_warm_workers(.type = type);
	int64_t start;

	run(both.sender, send_all, .count = FEW, .flags = FI_DELIVERY_COMPLETE);
	must(run(both.sender, await_sends, .count = FEW));
	worker_stop(both.receiver);
	start = now_ms();
	must(run(both.sender, close_endpoint, 0));
	require_took(start, 0, COURTESY_MS);
	worker_continue(both.receiver);
	run(both.receiver, receive_all, .count = FEW);
	end_workers();
}

TEST_RDM_AND_FRAMED(closing, it_reports_held_injects_that_a_running_peer_never_receives)
{
	struct workers both;
	int64_t start;

	use_short_timeout();
	set_keel("UNEXPECTED_LIMIT", "64k");
	both = open_warm_workers(.type = type);
	run(both.sender, send_until_refused, .count = BACKLOG, .inject = true);
	start = now_ms();
	require_loss(run(both.sender, close_endpoint, 0));
	require_took(start, timeout_ms(), timeout_ms());
	end_workers();
}

/* If the peer has closed just before, the sends have their error entries already. */
static long close_or_read_error(struct node *node, const struct batch *batch)
{
	struct completion done = { 0 };
	long result = close_endpoint(node, batch);

	if (!result)
		poll_completion(node->tx_cq, &done);
	return result ? result : -done.err;
}

TEST_RDM_AND_FRAMED(closing, two_peers_with_unreceived_large_sends_close_at_once_and_both_report)
{
	struct workers both;
	int64_t start;

	use_short_timeout();
	both = open_warm_workers(.type = type);
	run(both.sender, send_all, .count = FEW, .len = UNBUFFERED_LEN);
	run(both.receiver, send_all, .count = FEW, .len = UNBUFFERED_LEN);
	start = now_ms();
	begin(both.sender, close_or_read_error, 0);
	begin(both.receiver, close_or_read_error, 0);
	require_loss(finish(both.sender));
	require_loss(finish(both.receiver));
	require_took(start, 0, timeout_ms());
	end_workers();
}

TEST_RDM_AND_FRAMED(closing, two_peers_with_unreceived_injects_close_at_once_and_report_nothing)
{
	for (size_t count = 1; count <= 256; count *= 4) {
		struct workers both = open_warm_workers(.type = type);

		in_case("%zu injects", count);
		run(both.receiver, send_all, .count = count, .inject = true);
		run(both.sender, send_all, .count = count, .inject = true);
		begin(both.sender, close_endpoint, 0);
		begin(both.receiver, close_endpoint, 0);
		must(finish(both.sender));
		must(finish(both.receiver));
		end_workers();
	}
}

TEST(rdm_closing, an_inject_for_a_peer_that_has_closed_in_good_order_is_no_loss)
{
	struct workers both = open_warm_workers(.type = FI_EP_RDM);
	int64_t start = now_ms();

	begin(both.receiver, close_endpoint, 0);
	must(run(both.sender, send_and_close, .count = FEW, .inject = true));
	must(finish(both.receiver));
	require_took(start, 0, REFUSALS_MS);
	end_workers();
}

TEST_RDM_AND_FRAMED(closing, the_close_timeout_bounds_the_wait_if_it_is_set)
{
	struct workers both;
	int64_t start;

	set_keel("CLOSE_TIMEOUT", "500ms");
	both = open_warm_workers(.type = type);
	inject_backlog(both);
	start = now_ms();
	require_loss(run(both.sender, close_endpoint, 0));
	require_took(start, 500, 500);
	worker_continue(both.receiver);
	end_workers();
}

/* The injects are not signalled, so only the ack in the reply shows that they have arrived. */
TEST_RDM_AND_FRAMED(closing, what_the_peer_has_acknowledged_is_no_loss_with_no_time_to_wait)
{
	struct workers both;

	set_keel("CLOSE_TIMEOUT", "0");
	both = open_warm_workers(.type = type);
	run(both.sender, send_all, .count = FEW, .inject = true);
	run(both.receiver, receive_all, .count = FEW);
	run(both.receiver, send_all, .count = 1);
	run(both.sender, receive_all, .count = 1);
	must(run(both.receiver, await_sends, .count = 1));
	must(run(both.sender, close_endpoint, 0));
	end_workers();
}

/* Nobody is left who could receive them. */
TEST(rdm_closing, it_neither_waits_for_sends_to_itself_nor_reports_them)
{
	struct worker *worker = worker_open((struct config){ 0 });
	int64_t start = now_ms();

	worker_learn(worker, worker);
	run(worker, send_all, .count = 1, .len = UNBUFFERED_LEN);
	must(run(worker, send_and_close, .count = FEW, .inject = true));
	require_took(start, 0, 0);
	end_workers();
}

TEST(rdm_closing, one_lost_peer_does_not_cost_another_its_messages)
{
	struct worker *lost;
	struct workers both;
	size_t accepted;

	use_short_timeout();
	both = open_warm_workers(.type = FI_EP_RDM);
	accepted = inject_backlog(both);
	lost = worker_open((struct config){ 0 });
	worker_learn(both.sender, lost);
	worker_kill(lost);
	run(both.sender, send_all, .count = FEW, .inject = true);
	begin(both.sender, close_endpoint, 0);
	outlast_timeout();
	worker_continue(both.receiver);
	require_loss(finish(both.sender));
	run(both.receiver, receive_all, .count = accepted, .tag = TAG);
	end_workers();
}

/* The target is in this process, where keel's thread serves it during the close. */
TEST_RDM_AND_FRAMED(closing, injected_writes_and_atomics_behind_a_fence_all_take_effect)
{
	const size_t count = 200;
	struct pair pair = open_pair(.type = type, .caps = ONE_SIDED);
	struct buffer word = new_buffer(pair.a, .len = sizeof(uint64_t));
	struct buffer target = new_region(pair.b, .len = (count + 1) * word.len);

	for (size_t n = 1; n <= count; n++) {
		op_post(op_add, pair.a,
			&(struct op){ .call = CALL_INJECT,
				      .buf = with_word(word, 1),
				      .remote = slot(target, 0, word.len) });
		start_write(pair.a, .buf = with_word(word, n), .remote = slot(target, n, word.len),
			    .flags = FI_INJECT | (n % 50 ? 0 : FI_FENCE));
	}
	release(&pair.a->ep->fid);
	progress();
	require_eq(word_in(target), count);
	for (size_t n = 1; n <= count; n++)
		require_eq(word_in(slot(target, n, word.len)), n);
}
