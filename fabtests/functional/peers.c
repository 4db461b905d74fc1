/* SPDX-License-Identifier: BSD-2-Clause */
/* How RDM peers come and go: first sends, crossing connects, stopped and absent processes. */
#include "../common/fixture.h"
#include "../common/remote.h"

#define BURST 200
#define STOPPED_MS 500
#define CONNECT_MS 3000

/* Message n of a burst has seed n and tag 1. */
static void inject_burst(struct node *node, size_t count)
{
	struct buffer out = new_buffer(node, .len = EAGER_LEN);

	for (size_t n = 1; n <= count; n++)
		start_send(node, .call = CALL_INJECT, .buf = fill(out, n), .tag = 1);
}

static void receive_burst(struct node *node, size_t count)
{
	struct buffer in = new_buffer(node, .len = EAGER_LEN);

	for (size_t n = 1; n <= count; n++) {
		in_case("message %zu", n);
		start_recv(node, .buf = in, .tag = 1);
		await_received(node, in, ((struct buffer){ .len = in.len, .seed = n }));
	}
}

TEST(rdm_peers, a_whole_queue_of_first_sends_is_accepted)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .queue_size = 64);
	size_t count = pair.a->info->tx_attr->size;

	for (size_t n = 1; n <= count; n++)
		must(try_send(pair.a, .buf = new_buffer(pair.a, .len = EAGER_LEN, .seed = n),
			      .tag = 1));
	receive_burst(pair.b, count);
	await_successes(pair.a->tx_cq, count);
}

TEST(rdm_peers, a_first_write_lands_though_neither_side_polls)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .caps = FI_RMA);
	struct op write = { .buf = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1),
			    .remote = new_region(pair.b, .len = EAGER_LEN) };

	must(op_write(pair.a, &write));
	spin_until(holds(write.remote, 1));
}

static void inject_once_and_compute(struct remote *parent)
{
	inject_burst(remote_meet(parent), 1);
	remote_notify(parent);
	remote_await(parent);
}

TEST(rdm_peers, a_first_send_leaves_though_neither_side_polls)
{
	struct remote child = remote_fork(inject_once_and_compute);
	struct node *node = remote_meet(&child);

	/* By the receiver's first poll the sender is stopped, so the message was already here. */
	remote_await(&child);
	sleep_ms(CONNECT_MS);
	remote_freeze(&child);
	receive_burst(node, 1);
	remote_thaw(&child);
	remote_notify(&child);
	remote_join(&child);
}

TEST(rdm_peers, crossing_connects_lose_nothing)
{
	for (int round = 0; round < 6; round++) {
		struct pair pair = open_pair(.type = FI_EP_RDM);

		/* Each round gives the first side's request more of a lead. */
		inject_burst(pair.a, 4);
		sleep_ms(round * round / 2);
		inject_burst(pair.b, 4);
		receive_burst(pair.a, 4);
		receive_burst(pair.b, 4);
		pair_warm(pair);
	}
}

static void inject_and_exit(struct remote *parent)
{
	inject_burst(remote_meet(parent), BURST);
}

TEST(rdm_peers, close_lets_accepted_sends_out_first)
{
	struct remote child = remote_fork(inject_and_exit);
	struct node *node = remote_meet(&child);
	struct buffer pending = new_buffer(node, .len = TINY_LEN);

	/* A peer's orderly close must not fail this. */
	start_recv(node, .buf = pending, .tag = 2);
	remote_join(&child);
	receive_burst(node, BURST);
	require_quiet(node->rx_cq);
}

static void receive_twice(struct remote *parent)
{
	struct node *node = remote_meet(parent);

	receive_burst(node, 1);
	remote_notify(parent);
	receive_burst(node, 1);
	remote_await(parent);
}

TEST(rdm_delivery_complete, waits_until_the_receiving_process_has_run)
{
	struct remote child = remote_fork(receive_twice);
	struct node *node = remote_meet(&child);
	struct buffer out = new_buffer(node, .len = EAGER_LEN, .seed = 1);

	start_send(node, .buf = out, .tag = 1, .flags = FI_DELIVERY_COMPLETE);
	await_sent(node, out);
	remote_await(&child);

	/* The adapter of a stopped process still acknowledges. That must not be enough. */
	remote_freeze(&child);
	start_send(node, .buf = out, .tag = 1, .flags = FI_DELIVERY_COMPLETE);
	for (int64_t start = now_ms(); now_ms() - start < STOPPED_MS;)
		require_quiet(node->tx_cq);
	remote_thaw(&child);
	await_sent(node, out);
	remote_notify(&child);
	remote_join(&child);
}

TEST(rdm_delivery_complete, an_eager_send_does_not_wait_for_a_matching_receive)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .tx_op_flags = FI_DELIVERY_COMPLETE);
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1);

	start_send(pair.a, .call = CALL_PLAIN, .buf = out, .tag = 1);
	await_sent(pair.a, out);
	receive_burst(pair.b, 1);
}

TEST(rdm_peers, a_send_to_nobody_fails_and_other_peers_are_unaffected)
{
	struct pair pair;
	struct node *gone;
	struct buffer out;
	struct completion failed;
	fi_addr_t nobody;
	struct name name;

	must(setenv("FI_KEEL_PEER_TIMEOUT", "2", 1));
	pair = open_pair(.type = FI_EP_RDM);
	gone = node_open(&(struct config){ .type = FI_EP_RDM });
	name = name_of(&gone->ep->fid);
	release(&gone->ep->fid);
	require_eq(fi_av_insert(pair.a->av, &name.addr, 1, &nobody, 0, NULL), 1);

	out = new_buffer(pair.a, .len = TINY_LEN);
	must(try_send(pair.a, .buf = out, .peer = &nobody));
	exchange(pair.b, pair.a, TINY_LEN);
	failed = next_completion(pair.a->tx_cq);
	require(failed.err != 0 && failed.context == out.data);
	require_flags(failed.flags, FI_SEND);
	pair_warm(pair);
}
