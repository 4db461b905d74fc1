/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints that take their receives from one context. */
#include "../common/fixture.h"
#include "../sim/sim.h"
#include "hub.h"
#include "numbered.h"

#define ENDPOINTS 3
#define TAG 7

static struct buffer post_one(struct node *node, uint64_t tag)
{
	struct buffer in = new_buffer(node, .len = RENDEZVOUS_LEN);

	start_recv(node, .buf = in, .tag = tag);
	return in;
}

/* The message must land in that receive, which is posted already. */
static void send_into(struct pair pair, struct buffer in, size_t number)
{
	struct buffer out = new_buffer(pair.a, .len = mixed_len(number), .seed = 1 + number);

	start_send(pair.a, .buf = out);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

static struct buffer leave_message(struct pair pair, size_t len, unsigned int seed)
{
	struct buffer out = new_buffer(pair.a, .len = len, .seed = seed);

	start_send(pair.a, .buf = out, .tag = TAG);
	await_arrival(pair.a, pair.b);
	return out;
}

TEST_EACH_TYPE(shared_rx, receives_go_in_order_to_the_cq_and_counter_of_whoever_gets_a_message)
{
	struct pair *hub = open_hub(ENDPOINTS, .type = type, .shared_rx = true, .counters = true);
	struct node *context = context_of(hub->b);
	struct buffer in[7 * ENDPOINTS];

	for (size_t n = 0; n < ARRAY_SIZE(in); n++)
		in[n] = post_one(n % 4 ? context : hub[1].b, 0);
	for (size_t n = 0; n < ARRAY_SIZE(in); n++)
		send_into(hub[n % ENDPOINTS], in[n], n);
	for (size_t i = 0; i < ENDPOINTS; i++) {
		require_eq(fi_cntr_read(hub[i].b->counter[COUNT_RECV]), ARRAY_SIZE(in) / ENDPOINTS);
		require_quiet(hub[i].b->rx_cq);
		exchange(hub[i].b, hub[i].a, RENDEZVOUS_LEN);
	}
}

TEST_EACH_TYPE(shared_rx, posted_receives_outlive_an_endpoint_and_the_context_closes_last)
{
	struct pair *hub = open_hub(ENDPOINTS, .type = type, .shared_rx = true);
	struct buffer in[2 * ENDPOINTS];

	for (size_t n = 0; n < ARRAY_SIZE(in); n++)
		in[n] = post_one(hub->b, 0);
	for (size_t i = 0; i < ENDPOINTS; i++) {
		require_eq(fi_close(&hub->b->shared_rx->fid), -FI_EBUSY);
		send_into(hub[i], in[i], i);
		release(&hub[i].b->ep->fid);
		require_quiet(hub[i].b->rx_cq);
	}
	release(&hub->b->shared_rx->fid);
}

TEST_MSG_AND_FRAMED(shared_rx, a_connection_that_ends_or_breaks_takes_no_receive_along)
{
	struct pair *hub = open_hub(ENDPOINTS, .type = type, .shared_rx = true);
	struct buffer in[ENDPOINTS + 7];

	for (size_t n = 0; n < ARRAY_SIZE(in); n++)
		in[n] = post_one(context_of(hub->b), 0);
	for (size_t i = 0; i < ENDPOINTS; i++)
		send_into(hub[i], in[i], i);
	must(fi_shutdown(hub[0].a->ep, 0));
	await_event(hub[0].b->eq, FI_SHUTDOWN, &hub[0].b->ep->fid);
	require_quiet(hub[0].b->rx_cq);

	sim("break-qp 1 before");
	start_send(hub[1].b, .call = CALL_INJECT);
	await_event(hub[1].b->eq, FI_SHUTDOWN, &hub[1].b->ep->fid);
	require_quiet(hub[1].b->rx_cq);

	for (size_t n = ENDPOINTS; n < ARRAY_SIZE(in); n++)
		send_into(hub[2], in[n], n);
}

/* Takes what the hub's CQs have. Each entry's context is a count of that receive's endings. */
static bool count_endings(struct pair *hub, const int *last)
{
	struct completion done;

	for (size_t i = 0; i < ENDPOINTS; i++) {
		while (poll_completion(hub[i].b->rx_cq, &done))
			++*(int *)done.context;
	}
	return *last;
}

TEST_EACH_TYPE(shared_rx, each_receive_ends_once_when_the_device_fails)
{
	struct pair *hub = open_hub(ENDPOINTS, .type = type, .shared_rx = true);
	struct buffer in = new_buffer(hub->b, .len = TINY_LEN);
	int endings[5] = { 0 };

	for (size_t n = 0; n < ARRAY_SIZE(endings); n++)
		start_recv(context_of(hub->b), .buf = in, .context = &endings[n]);
	sim("fatal sim0");
	for (size_t n = 0; n < ARRAY_SIZE(endings); n++)
		wait_until(count_endings(hub, &endings[n]));
	for (size_t i = 0; i < ENDPOINTS; i++)
		require_quiet(hub[i].b->rx_cq);
	for (size_t n = 0; n < ARRAY_SIZE(endings); n++)
		require_eq(endings[n], 1);
}

TEST_RDM_AND_FRAMED(shared_rx, a_receive_that_is_being_filled_ends_once_though_its_endpoint_closes)
{
	struct pair *hub = open_hub(ENDPOINTS, .type = type, .shared_rx = true);
	struct buffer in = new_buffer(hub->b, .len = RENDEZVOUS_LEN);
	int endings = 0;

	leave_message(hub[0], in.len, 1);
	start_recv(context_of(hub->b), .buf = in, .tag = TAG, .context = &endings);
	release(&hub[0].b->ep->fid);
	wait_until(count_endings(hub, &endings));
	for (size_t i = 0; i < ENDPOINTS; i++)
		require_quiet(hub[i].b->rx_cq);
	require_eq(endings, 1);
	exchange(hub[1].a, hub[1].b, RENDEZVOUS_LEN);
}

TEST_RDM_AND_FRAMED(shared_rx, an_endpoint_that_closes_drops_its_own_messages_and_no_others)
{
	struct pair *hub = open_hub(ENDPOINTS, .type = type, .shared_rx = true);
	struct node *context = context_of(hub->b);
	struct buffer kept[2];
	struct fi_context claim;

	for (size_t n = 0; n < 2; n++) {
		leave_message(hub[0], n ? RENDEZVOUS_LEN : TINY_LEN, 9);
		kept[n] = leave_message(hub[1 + n], n ? TINY_LEN : RENDEZVOUS_LEN, 1 + n);
	}
	start_recv(context, .tag = TAG, .flags = FI_PEEK | FI_CLAIM, .context = &claim);
	await_success(hub[0].b->rx_cq, &claim);
	release(&hub[0].b->ep->fid);

	require_eq(try_recv(context, .tag = TAG, .flags = FI_CLAIM, .context = &claim), -FI_EINVAL);
	for (size_t n = 0; n < 2; n++)
		await_received(hub[1 + n].b, post_one(context, TAG), kept[n]);
	start_recv(context, .tag = TAG, .flags = FI_PEEK, .context = &claim);
	await_error(hub[1].b->rx_cq, &claim, FI_ENOMSG);
}

TEST_RDM_AND_FRAMED(shared_rx, a_cancel_is_reported_on_the_contexts_cq_or_else_the_first_endpoints)
{
	struct pair *hub = open_hub(ENDPOINTS, .type = type, .shared_rx = true);
	struct node *context = context_of(hub->b);
	struct buffer first = post_one(context, 0), second = post_one(context, TAG);
	struct buffer kept = post_one(context, 0);

	must(fi_cancel(&hub[1].b->ep->fid, first.data));
	await_error(hub[0].b->rx_cq, first.data, FI_ECANCELED);
	must(fi_ep_bind(context->ep, &hub[2].b->tx_cq->fid, FI_RECV));
	must(fi_cancel(&context->ep->fid, second.data));
	await_error(hub[2].b->tx_cq, second.data, FI_ECANCELED);
	send_into(hub[1], kept, 0);
}

TEST_RDM_AND_FRAMED(shared_rx, a_multi_receive_buffer_is_filled_through_every_endpoint)
{
	struct pair *hub =
		open_hub(ENDPOINTS, .type = type, .shared_rx = true, .caps = FI_MULTI_RECV);
	struct buffer in = new_buffer(hub->b, .len = ENDPOINTS * RENDEZVOUS_LEN);

	start_recv(context_of(hub->b), .buf = in, .flags = FI_MULTI_RECV);
	for (size_t i = 0; i < ENDPOINTS; i++) {
		struct buffer out = new_buffer(hub[i].a, .len = RENDEZVOUS_LEN, .seed = 1 + i);
		struct completion done;

		start_send(hub[i].a, .buf = out);
		done = await_success(hub[i].b->rx_cq, in.data);
		require(done.buf == slot(in, i, out.len).data);
		require(holds(slot(in, i, out.len), out.seed));
		require_eq(!!(done.flags & FI_MULTI_RECV), i == ENDPOINTS - 1);
	}
}

TEST_EACH_TYPE(shared_rx, an_empty_receive_takes_an_empty_message)
{
	struct pair *hub = open_hub(1, .type = type, .shared_rx = true);

	require_eq(exchange(hub->a, hub->b, 0).len, 0);
}
