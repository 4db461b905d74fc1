/* SPDX-License-Identifier: BSD-2-Clause */
/* What the provider asks of the adapter: no copies, few completions, few doorbells, no leaks. */
#include "../common/fixture.h"
#include "../common/traffic.h"
#include "verbs.h"

#define BATCH 8
#define RDM_HEADER_LEN 16

static void watch_nothing(void)
{
	verbs_watch((struct buffer){ 0 }, (struct buffer){ 0 });
}

TEST_MSG_AND_RDM(zero_copy, large_transfers_move_between_the_applications_buffers)
{
	struct pair pair = open_warm_pair(.type = type, .caps = FI_RMA);
	struct buffer local = new_buffer(pair.a, .len = CHUNK_LEN + RENDEZVOUS_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = local.len);
	struct buffer region = new_region(pair.b, .len = local.len);

	in_case("send");
	verbs_watch(local, in);
	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = local);
	await_received(pair.b, in, local);
	await_sent(pair.a, local);
	require_eq(verbs_posts().direct_bytes, local.len);

	for (int reading = 0; reading < 2; reading++) {
		in_case(reading ? "read" : "write");
		verbs_watch(local, region);
		op_post(reading ? op_read : op_write, pair.a,
			&(struct op){ .buf = local, .remote = region });
		await_sent(pair.a, local);
		require_eq(verbs_posts().direct_bytes, local.len);
	}
}

/* Sends a batch of small messages, and receives them. */
static void send_batch(struct pair pair, struct op send, struct buffer in)
{
	for (size_t i = 0; i < BATCH; i++)
		start_recv(pair.b, .buf = in, .flags = FI_COMPLETION);
	for (size_t i = 0; i < BATCH; i++)
		op_post(op_send, pair.a, &send);
	for (size_t i = 0; i < BATCH; i++)
		await_received(pair.b, in, send.buf);
}

TEST_MSG_AND_RDM(posting, small_sends_go_inline_and_few_are_signalled)
{
	static const enum call calls[] = { CALL_INJECT, CALL_PLAIN };
	const size_t count = 50 * BATCH;
	struct pair pair = open_warm_pair(.type = type, .selective = true);
	struct buffer out = new_buffer(pair.a, .len = 8, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = out.len);
	bool fits =
		verbs_device_inlines(pair.a, out.len + (type == FI_EP_RDM ? RDM_HEADER_LEN : 0));

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		struct verbs_posts posts;

		watch_nothing();
		for (size_t sent = 0; sent < count; sent += BATCH)
			send_batch(pair, (struct op){ .call = calls[i], .buf = out }, in);
		posts = verbs_posts();
		in_case("call %d: %zu requests, %zu inline, %zu signalled", calls[i],
			posts.requests, posts.inlined, posts.signalled);
		require_eq(posts.inlined >= count, fits);
		require(posts.signalled <= count / 8);
		require(posts.requests <= count + count / 8);
	}
}

TEST_MSG_AND_RDM(posting, sends_with_fi_more_share_one_doorbell)
{
	struct pair pair = open_warm_pair(.type = type);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	for (size_t i = 0; i < BATCH; i++)
		start_recv(pair.b, .buf = in);
	require_quiet(pair.a->tx_cq);

	verbs_watch_node(pair.a);
	for (size_t i = 0; i < BATCH; i++)
		must(try_send(pair.a, .buf = out, .flags = i + 1 < BATCH ? FI_MORE : 0));
	require_eq(verbs_posts().calls, 1);
	require_eq(verbs_posts().requests, BATCH);
	await_successes(pair.b->rx_cq, BATCH);
	await_successes(pair.a->tx_cq, BATCH);

	in_case("the promised next send never comes");
	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = out, .flags = FI_MORE);
	await_received(pair.b, in, out);
}

/* The receiver polls only after the message has arrived, so no CQ read is empty. */
static void send_and_read_late(struct pair pair, struct buffer out, struct buffer in)
{
	struct completion done;

	start_recv(pair.b, .buf = in);
	start_send(pair.a, .call = CALL_INJECT, .buf = out);
	do
		sleep_ms(10);
	while (!poll_completion(pair.b->rx_cq, &done));
}

TEST_MSG_AND_RDM(progress, goes_to_the_background_only_while_the_application_does_not_poll)
{
	const size_t count = 40;
	struct pair pair = open_warm_pair(.type = type);
	struct buffer out = new_buffer(pair.a, .len = 8);
	struct buffer in = new_buffer(pair.b, .len = out.len);
	size_t before = verbs_counts().polled_in_background;

	start_recv(pair.b, .buf = in);
	start_send(pair.a, .call = CALL_INJECT, .buf = out);
	spin_until(verbs_counts().polled_in_background > before);
	spin_until(poll_completion(pair.b->rx_cq, &(struct completion){ 0 }));

	before = verbs_counts().polled_in_background;
	for (size_t i = 0; i < count; i++)
		send_and_read_late(pair, out, in);
	require(verbs_counts().polled_in_background - before < count / 2);
}

TEST_MSG_AND_RDM(closing, every_qp_and_region_is_given_back)
{
	struct pair pair;

	must(setenv("FI_KEEL_CLOSE_TIMEOUT", "100ms", 1));
	pair = open_pair(.type = type, .caps = FI_RMA);
	traffic_finish(start_traffic(pair, .kinds = TRAFFIC_SEND | TRAFFIC_WRITE | TRAFFIC_READ,
				     .count = 40, .both_ways = true));

	/* Operations that are outstanding at the close have registrations to release too. */
	start_recv(pair.a, .buf = new_buffer(pair.a, .len = UNBUFFERED_LEN));
	if (!sends_wait_for_receives(pair.a))
		start_recv(pair.b, .buf = new_buffer(pair.b, .len = UNBUFFERED_LEN));
	start_send(pair.a, .buf = new_buffer(pair.a, .len = UNBUFFERED_LEN));
	require_quiet(pair.a->rx_cq);
	require(verbs_counts().qps_live >= 2 && verbs_counts().mrs_live > 0);

	require_eq(try_release(&pair.a->ep->fid), type == FI_EP_RDM ? -FI_ETIMEDOUT : 0);
	release_all();
	require_eq(verbs_counts().qps_live, 0);
	require_eq(verbs_counts().mrs_live, 0);
}
