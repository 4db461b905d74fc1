/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A process that is stopped, or starts late, has not failed. One that has died is still reported.
 */
#include "loss.h"

#define FEW ((size_t)8)
/* keel connects to a peer for which a directed receive has waited so long. */
#define FIRST_PROBE_MS 5000

static const struct config directed = { .type = FI_EP_RDM, .caps = FI_DIRECTED_RECV | FI_SOURCE };

/* Each kind of message that makes its sender wait for the receiver. */
static const struct batch batches[] = {
	{ .count = FEW, .tag = 1, .flags = FI_TRANSMIT_COMPLETE },
	{ .count = FEW, .tag = 2, .flags = FI_DELIVERY_COMPLETE },
	{ .count = FEW, .tag = 3, .flags = FI_MATCH_COMPLETE },
	{ .count = FEW, .tag = 4, .len = UNBUFFERED_LEN },
};

#define SENDS (FEW * ARRAY_SIZE(batches))

static long send_each_kind(struct node *node, const struct batch *batch)
{
	for (size_t i = 0; i < ARRAY_SIZE(batches); i++)
		send_all(node, &batches[i]);
	return 0;
}

static long receive_each_kind(struct node *node, const struct batch *batch)
{
	for (size_t i = 0; i < ARRAY_SIZE(batches); i++)
		receive_all(node, &batches[i]);
	return 0;
}

static long count_failed(struct node *node, const struct batch *batch)
{
	struct fi_keel_peer_totals totals;

	must(fi_get_val(&node->ep->fid, FI_KEEL_PEER_TOTALS, &totals));
	return totals.failed;
}

static void require_all_arrive(struct workers both, enum fi_ep_type type)
{
	begin(both.receiver, receive_each_kind, 0);
	must(run(both.sender, await_sends, .count = SENDS));
	finish(both.receiver);
	if (type == FI_EP_RDM) {
		must(run(both.sender, count_failed, 0));
		must(run(both.receiver, count_failed, 0));
	}
	end_workers();
}

/* The sender continues first, and finds that its peer is still silent. */
static void stop_sender_too(struct workers both)
{
	sleep_ms(200);
	worker_stop(both.sender);
	outlast_timeout();
	worker_continue(both.sender);
	sleep_ms(200);
}

static void stop_receiver(struct workers both, enum fi_ep_type type, bool whole_job)
{
	worker_stop(both.receiver);
	run(both.sender, send_each_kind, 0);
	if (whole_job)
		stop_sender_too(both);
	else
		outlast_timeout();
	worker_continue(both.receiver);
	require_all_arrive(both, type);
}

TEST_RDM_AND_FRAMED(stopped, a_connected_receiver_is_waited_for)
{
	use_short_timeout();
	stop_receiver(open_warm_workers(.type = type), type, false);
}

TEST_RDM_AND_FRAMED(stopped, a_whole_job_goes_on)
{
	use_short_timeout();
	stop_receiver(open_warm_workers(.type = type), type, true);
}

TEST(rdm_stopped, a_receiver_is_waited_for_at_first_contact)
{
	use_short_timeout();
	stop_receiver(open_workers(.type = FI_EP_RDM), FI_EP_RDM, false);
}

TEST(rdm_stopped, a_whole_job_goes_on_from_first_contact)
{
	use_short_timeout();
	stop_receiver(open_workers(.type = FI_EP_RDM), FI_EP_RDM, true);
}

static void stop_job_while_connecting(struct workers both)
{
	worker_stop(both.receiver);
	outlast_timeout();
	stop_sender_too(both);
	worker_continue(both.receiver);
}

/* FI_KEEL_PEER_TIMEOUT does not bound a request. The limit of rdma_cm does. */
TEST(framed_stopped, a_whole_job_goes_on_from_its_connection_request)
{
	struct workers both;

	use_short_timeout();
	both = workers_connect((struct config){ .type = EP_FRAMED }, stop_job_while_connecting);
	run(both.sender, send_each_kind, 0);
	require_all_arrive(both, EP_FRAMED);
}

/* Either side may be the one that has to accept the new connection. */
static void stop_during_reconnection(bool swapped, bool whole_job)
{
	struct workers both;

	use_short_timeout();
	both = open_warm_workers(.type = FI_EP_RDM);
	if (swapped)
		both = (struct workers){ both.receiver, both.sender };
	sim("break-qp 3 after both");
	stop_receiver(both, FI_EP_RDM, whole_job);
	require_eq(sim("count broken-qps"), 1);
}

TEST(rdm_stopped, the_side_that_accepted_is_waited_for_during_a_reconnection)
{
	stop_during_reconnection(false, false);
}

TEST(rdm_stopped, the_side_that_connected_is_waited_for_during_a_reconnection)
{
	stop_during_reconnection(true, false);
}

TEST(rdm_stopped, a_whole_job_goes_on_from_a_reconnection)
{
	stop_during_reconnection(false, true);
}

/* The receiver answers a request whose sender cannot complete the handshake. */
TEST(rdm_stopped, a_sender_is_waited_for_in_the_middle_of_its_handshake)
{
	struct workers both;

	use_short_timeout();
	both = workers_open(directed);
	worker_stop(both.receiver);
	run(both.sender, send_each_kind, 0);
	sleep_ms(200);
	worker_stop(both.sender);
	worker_continue(both.receiver);
	run(both.receiver, send_all, .count = FEW, .flags = FI_DELIVERY_COMPLETE);
	outlast_timeout();
	worker_continue(both.sender);
	must(run(both.receiver, await_sends, .count = FEW));
	run(both.sender, receive_all, .count = FEW, .way = BY_SOURCE);
	require_all_arrive(both, FI_EP_RDM);
}

static struct workers suspend_with_sends(void)
{
	struct workers both;

	use_timeout(3000);
	both = open_warm_workers(.type = FI_EP_RDM);
	cut_path();
	sim("break-qp 1 before both");
	run(both.sender, send_each_kind, 0);
	return both;
}

TEST(rdm_stopped, an_outage_does_not_count_while_the_job_is_stopped)
{
	struct workers both = suspend_with_sends();

	worker_stop(both.receiver);
	stop_sender_too(both);
	worker_continue(both.receiver);
	restore_path();
	require_all_arrive(both, FI_EP_RDM);
}

TEST(rdm_stopped, an_outage_still_ends_in_failure_when_the_process_has_run_for_the_timeout)
{
	struct workers both = suspend_with_sends();
	int64_t start;

	worker_stop(both.sender);
	outlast_timeout();
	start = now_ms();
	worker_continue(both.sender);
	require(run(both.sender, await_sends, .count = SENDS) >= (long)(SENDS - FEW));
	require_took(start, timeout_ms() / 3, timeout_ms());
	worker_kill(both.receiver);
	end_workers();
}

static void die_while_stopped(enum fi_ep_type type, bool connected, bool loses_power)
{
	struct workers both;
	int64_t start;

	use_short_timeout();
	both = open_workers(.type = type);
	if (connected)
		workers_warm(both);
	worker_stop(both.receiver);
	run(both.sender, send_all, .count = FEW, .flags = FI_DELIVERY_COMPLETE);
	run(both.sender, send_all, .count = FEW, .len = UNBUFFERED_LEN);
	outlast_timeout();
	must(run(both.sender, count_sent, 0));

	start = now_ms();
	if (loses_power)
		sim("power-off %d", both.receiver->remote.pid);
	else
		worker_kill(both.receiver);
	require_eq(run(both.sender, await_sends, .count = 2 * FEW), 2 * FEW);
	require_took(start, 0, connected && !loses_power ? REFUSALS_MS : timeout_ms());
	if (loses_power)
		worker_kill(both.receiver);
	end_workers();
}

TEST_RDM_AND_FRAMED(stopped, a_peer_that_is_then_killed_fails)
{
	die_while_stopped(type, true, false);
}

TEST_RDM_AND_FRAMED(stopped, a_peer_that_then_loses_power_fails)
{
	die_while_stopped(type, true, true);
}

TEST(rdm_stopped, a_peer_that_is_killed_before_first_contact_fails)
{
	die_while_stopped(FI_EP_RDM, false, false);
}

TEST(rdm_stopped, a_peer_that_loses_power_before_first_contact_fails)
{
	die_while_stopped(FI_EP_RDM, false, true);
}

/* The sender knows the name, at which nothing listens yet. */
static struct workers open_without_receiver(void)
{
	struct workers both = workers_open(directed);

	worker_kill(both.receiver);
	return both;
}

static void start_receiver(struct workers *both)
{
	both->receiver = worker_open_at(both->receiver->name, directed);
	worker_learn(both->receiver, both->sender);
}

TEST(rdm_late, a_server_that_starts_within_the_timeout_gets_what_was_sent_before)
{
	struct workers both = open_without_receiver();

	run(both.sender, send_each_kind, 0);
	sleep_ms(REFUSALS_MS + 1500);
	start_receiver(&both);
	require_all_arrive(both, FI_EP_RDM);
}

TEST(rdm_late, a_close_waits_for_a_server_that_starts_within_the_timeout)
{
	struct workers both = open_without_receiver();

	run(both.sender, send_all, .count = FEW, .inject = true);
	begin(both.sender, close_endpoint, 0);
	sleep_ms(REFUSALS_MS + 1500);
	both.receiver = worker_open_at(both.receiver->name, directed);
	must(finish(both.sender));
	run(both.receiver, receive_all, .count = FEW);
	end_workers();
}

TEST(rdm_late, a_server_that_never_starts_fails_at_the_timeout_and_is_reached_if_it_then_does)
{
	struct workers both;
	int64_t start;

	use_timeout(REFUSALS_MS + 1500);
	both = open_without_receiver();
	start = now_ms();
	run(both.sender, send_each_kind, 0);
	require_eq(run(both.sender, await_sends, .count = SENDS), SENDS);
	require_took(start, timeout_ms(), timeout_ms());
	start_receiver(&both);
	workers_warm((struct workers){ both.receiver, both.sender });
	end_workers();
}

static void wait_for_first_message(struct worker *waiter)
{
	begin(waiter, receive_all, .count = FEW, .tag = TAG, .way = BY_SOURCE);
	sleep_ms(FIRST_PROBE_MS);
	outlast_timeout();
	require(is_busy(waiter));
}

static void send_first_message(struct worker *from, struct worker *waiter)
{
	run(from, send_all, .count = FEW, .tag = TAG, .inject = true);
	finish(waiter);
	end_workers();
}

TEST(rdm_late, a_directed_receive_waits_for_a_peer_that_starts_after_the_timeout)
{
	struct workers both;

	use_short_timeout();
	both = open_without_receiver();
	wait_for_first_message(both.sender);
	start_receiver(&both);
	send_first_message(both.receiver, both.sender);
}

TEST(rdm_late, a_directed_receive_waits_for_a_peer_that_is_stopped_before_first_contact)
{
	struct workers both;

	use_short_timeout();
	both = workers_open(directed);
	worker_stop(both.sender);
	wait_for_first_message(both.receiver);
	worker_continue(both.sender);
	send_first_message(both.sender, both.receiver);
}

static long outlive_failed_send(struct node *node, const struct batch *batch)
{
	struct buffer in = new_buffer(node, .len = message_len(batch, 0));

	start_recv(node, .buf = in, .peer = &node->peer);
	run_here(node, send_all, .count = 1, .flags = FI_DELIVERY_COMPLETE);
	require_eq(run_here(node, await_sends, .count = 1), 1);
	require_quiet(node->rx_cq);
	return 0;
}

static long await_receive(struct node *node, const struct batch *batch)
{
	struct completion done = next_completion(node->rx_cq);

	require_eq(-done.err, 0);
	require_message(batch, 0, done.context);
	return 0;
}

TEST(rdm_late, a_directed_receive_outlives_a_send_to_a_peer_that_was_never_heard_from)
{
	struct workers both;

	use_short_timeout();
	both = open_without_receiver();
	run(both.sender, outlive_failed_send, 0);
	start_receiver(&both);
	run(both.receiver, send_all, .count = 1, .inject = true);
	run(both.sender, await_receive, 0);
	end_workers();
}
