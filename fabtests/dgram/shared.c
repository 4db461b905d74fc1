/* SPDX-License-Identifier: BSD-2-Clause */
/* Datagram endpoints that share a receive context and a transmit context. */
#include "../common/fixture.h"

#define ENDPOINTS 3

static void open_sharers(struct pair pairs[ENDPOINTS])
{
	struct config config = { .type = FI_EP_DGRAM, .shared_rx = true, .shared_tx = true };

	for (int i = 0; i < ENDPOINTS; i++) {
		pairs[i] = pair_introduce(node_open(&(struct config){ .type = FI_EP_DGRAM }),
					  node_open(&config));
		config.beside = pairs[0].b;
	}
}

static struct buffer post_shared(struct node *node, size_t len)
{
	struct node context = { .info = node->info, .ep = node->shared_rx };
	struct buffer in = new_buffer(node, .len = len);

	start_recv(&context, .buf = in);
	return in;
}

static void deliver(struct pair pair, struct buffer in, unsigned int seed)
{
	struct buffer out = new_buffer(pair.a, .len = in.len, .seed = seed);

	start_send(pair.a, .buf = out);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

TEST(shared, receives_go_in_order_to_whoever_gets_a_datagram_and_outlive_an_endpoint)
{
	struct buffer in[ENDPOINTS + 1];
	struct pair pairs[ENDPOINTS];

	open_sharers(pairs);
	for (int i = 0; i <= ENDPOINTS; i++)
		in[i] = post_shared(pairs->b, 500 + i);
	for (int i = 0; i < ENDPOINTS; i++)
		deliver(pairs[ENDPOINTS - 1 - i], in[i], i + 1);
	release(&pairs[0].b->ep->fid);
	require_eq(fi_close(&pairs->b->shared_rx->fid), -FI_EBUSY);
	deliver(pairs[1], in[ENDPOINTS], 9);
	exchange(pairs[2].b, pairs[2].a, TINY_LEN);
}

TEST(shared, a_long_datagram_and_a_broken_qp_take_no_other_receive_along)
{
	struct buffer small, next, bad;
	struct pair pairs[ENDPOINTS];

	open_sharers(pairs);
	small = post_shared(pairs->b, TINY_LEN);
	next = post_shared(pairs->b, TINY_LEN);
	start_send(pairs[1].a, .buf = new_buffer(pairs[1].a, .len = 2 * TINY_LEN));
	await_error(pairs[1].b->rx_cq, small.data, FI_ETRUNC);
	await_successes(pairs[1].a->tx_cq, 1);

	/* A send beyond its region halts the QP, which is then started again. */
	bad = new_buffer(pairs[2].b, .len = TINY_LEN);
	bad.len = 900;
	bad.data = scratch(bad.len);
	start_send(pairs[2].b, .buf = bad);
	require(next_completion(pairs[2].b->tx_cq).err);
	exchange(pairs[2].b, pairs[2].a, TINY_LEN);
	deliver(pairs[2], next, 1);
}
