/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion channels, shared receive queues and their events, and the order of destruction. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "departures.h"

static void deliver(struct end *from, struct end *to, int flags)
{
	struct work work;

	must(post_receive(to, 0));
	prepare(&work, from, IBV_WR_SEND, MESSAGE_SIZE);
	work.wr.send_flags |= flags;
	must(post(from, &work));
	expect_success(from);
}

static void take_cq_event(struct end *end)
{
	struct ibv_cq *cq;
	void *context;

	require(is_readable(end->channel->fd, PATIENCE_MS));
	must(ibv_get_cq_event(end->channel, &cq, &context));
	require(cq == end->cq && context == end);
}

TEST(channel, one_arming_gives_one_event)
{
	struct ibv_cq *cq;
	struct end a, b;
	void *context;

	pair_open(&a, &b, (struct shape){ .channel = true });
	deliver(&a, &b, 0);
	require(!is_readable(b.channel->fd, QUIET_MS));
	expect_success(&b);

	must(ibv_req_notify_cq(b.cq, 0));
	deliver(&a, &b, 0);
	deliver(&a, &b, 0);
	take_cq_event(&b);
	require(!is_readable(b.channel->fd, QUIET_MS));
	must(fcntl(b.channel->fd, F_SETFL, O_NONBLOCK));
	require(ibv_get_cq_event(b.channel, &cq, &context) == -1 && errno == EAGAIN);
}

IB_TEST(channel, solicited_arming_wakes_only_for_a_solicited_message_or_an_error)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .channel = true });
	must(ibv_req_notify_cq(b.cq, 1));
	deliver(&a, &b, 0);
	require(!is_readable(b.channel->fd, QUIET_MS));
	deliver(&a, &b, IBV_SEND_SOLICITED);
	take_cq_event(&b);

	must(ibv_req_notify_cq(b.cq, 1));
	must(post_receive(&b, 0));
	must(end_step(&b, IBV_QPS_ERR));
	expect_success(&b);
	expect_success(&b);
	expect_completion(&b, IBV_WC_WR_FLUSH_ERR);
	require_eq(is_readable(b.channel->fd, QUIET_MS), outcome(FLUSH_IS_SOLICITED));
}

TEST(srq, its_qps_take_receives_in_the_order_posted)
{
	struct ibv_recv_wr wr = { 0 }, *bad;
	struct ibv_qp_init_attr request;
	struct end senders[2], receivers[2];

	end_open(&receivers[0], (struct shape){ .shared = true });
	receivers[1] = receivers[0];
	request = end_qp_request(&receivers[1]);
	receivers[1].qp = ibv_create_qp(receivers[1].pd, &request);
	require(receivers[1].qp);
	for (int i = 0; i < 2; i++) {
		end_open(&senders[i], (struct shape){ 0 });
		pair_connect(&senders[i], &receivers[i]);
	}
	/* libsiw would divide by the depth of the missing queue. */
	require(on_iwarp() || ibv_post_recv(receivers[0].qp, &wr, &bad));

	for (int id = 0; id < 4; id++)
		must(post_receive(&receivers[0], id));
	for (int id = 0; id < 4; id++) {
		must(post_simple(&senders[id % 2], IBV_WR_SEND, MESSAGE_SIZE));
		require_eq(expect_success(&receivers[id % 2]).wr_id, id);
	}
}

TEST(srq, the_limit_event_comes_once_when_fewer_remain)
{
	struct ibv_srq_attr attr = { .srq_limit = 3 };
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .shared = true });
	for (int id = 0; id < 4; id++)
		must(post_receive(&b, id));
	must(ibv_modify_srq(b.srq, &attr, IBV_SRQ_LIMIT));
	for (int left = 3; left >= 1; left--) {
		must(post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
		expect_success(&b);
		if (left == 2)
			require(expect_event(b.context, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq ==
				b.srq);
		expect_no_event(b.context);
	}
	/* libsiw has no such call. */
	if (on_iwarp())
		return;
	must(ibv_query_srq(b.srq, &attr));
	require_eq(attr.srq_limit, 0);
}

TEST(srq, a_failed_qp_reports_its_last_wqe_and_flushes_no_receive)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .shared = true });
	must(post_receive(&b, 0));
	must(end_step(&b, IBV_QPS_ERR));
	if (outcome(LAST_WQE_IS_REPORTED))
		require(expect_event(b.context, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == b.qp);
	expect_no_event(b.context);
	expect_no_completion(&b);
}

static void *close_end(void *end)
{
	struct end *self = end;

	return (void *)(intptr_t)(ibv_destroy_qp(self->qp) ?: ibv_destroy_cq(self->cq));
}

static pthread_t start_blocked_close(struct end *end)
{
	pthread_t thread;

	must(pthread_create(&thread, NULL, close_end, end));
	usleep(4 * QUIET_MS * 1000);
	require_eq(pthread_tryjoin_np(thread, NULL), EBUSY);
	return thread;
}

static void finish_close(pthread_t thread)
{
	void *result;

	must(pthread_join(thread, &result));
	require(!result);
}

TEST(destroy, a_cq_waits_until_its_events_are_acknowledged)
{
	pthread_t thread;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .channel = true });
	must(ibv_req_notify_cq(b.cq, 0));
	deliver(&a, &b, 0);
	take_cq_event(&b);
	thread = start_blocked_close(&b);
	ibv_ack_cq_events(b.cq, 1);
	finish_close(thread);
}

IB_TEST(destroy, a_qp_waits_for_an_event_that_was_read_and_discards_one_that_was_not)
{
	struct ibv_async_event event;
	pthread_t thread;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .shared = true });
	must(end_step(&a, IBV_QPS_ERR));
	require(is_readable(a.context->async_fd, PATIENCE_MS));
	must(ibv_get_async_event(a.context, &event));
	thread = start_blocked_close(&a);
	ibv_ack_async_event(&event);
	finish_close(thread);

	must(end_step(&b, IBV_QPS_ERR));
	require(is_readable(b.context->async_fd, PATIENCE_MS));
	must(ibv_destroy_qp(b.qp));
	expect_no_event(b.context);
}

/* libsiw unmaps a queue before it asks the kernel, and so crashes after the refusal. */
IB_TEST(destroy, what_is_in_use_is_refused_and_goes_on_working)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .channel = true, .shared = true });
	require_eq(ibv_dealloc_pd(b.pd), EBUSY);
	require_eq(ibv_destroy_cq(b.cq), EBUSY);
	require_eq(ibv_destroy_srq(b.srq), EBUSY);
	require_eq(ibv_destroy_comp_channel(b.channel), EBUSY);
	deliver(&a, &b, 0);
	expect_success(&b);

	must(ibv_destroy_qp(b.qp));
	must(ibv_destroy_srq(b.srq));
	b.qp = NULL;
	b.srq = NULL;
	require_eq(ibv_dealloc_pd(b.pd), EBUSY);
	end_close(&b);
}
