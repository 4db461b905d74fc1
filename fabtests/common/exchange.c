/* SPDX-License-Identifier: BSD-2-Clause */
#include "exchange.h"

#include "op.h"
#include "owned.h"

#define SENTINEL_TAG 0x3a4b5c6d7e

/* Seeds never repeat, so that a duplicate message cannot pass for the next one. */
static unsigned int fresh_seed(void)
{
	static unsigned int seed = 50000;

	return ++seed;
}

struct completion exchange(struct node *from, struct node *to, size_t len)
{
	struct buffer out = new_buffer(from, .len = len, .seed = fresh_seed());
	struct buffer in = new_buffer(to, .len = len);
	struct completion received;

	start_recv(to, .buf = in, .flags = FI_COMPLETION);
	start_send(from, .buf = out, .flags = FI_COMPLETION);
	received = await_received(to, in, out);
	await_sent(from, out);
	return received;
}

void exchange_largest_inject(struct node *from, struct node *to)
{
	size_t len = from->info->tx_attr->inject_size;
	struct buffer out = new_buffer(from, .len = len, .seed = fresh_seed());
	struct buffer in = new_buffer(to, .len = len);

	require(len > 0);
	start_recv(to, .buf = in, .flags = FI_COMPLETION);
	start_send(from, .call = CALL_INJECT, .buf = out);
	fill(out, 0);
	await_received(to, in, out);
}

void write_and_read(struct node *from, struct node *to, size_t len)
{
	struct buffer out = new_buffer(from, .len = len, .seed = fresh_seed());
	struct buffer back = new_buffer(from, .len = len);
	struct buffer target = new_region(to, .len = len);

	start_write(from, .buf = out, .remote = target, .flags = FI_COMPLETION);
	await_sent(from, out);
	wait_until(holds(target, out.seed));
	start_read(from, .buf = back, .remote = target, .flags = FI_COMPLETION);
	await_sent(from, back);
	require(holds(back, out.seed));
}

void await_arrival(struct node *from, struct node *to)
{
	static char sentinel;

	start_recv(to, .tag = SENTINEL_TAG, .context = &sentinel, .flags = FI_COMPLETION);
	start_send(from, .call = CALL_INJECT, .tag = SENTINEL_TAG);
	await_success(to->rx_cq, &sentinel);
}

struct pair pair_warm(struct pair pair)
{
	exchange(pair.a, pair.b, TINY_LEN);
	exchange(pair.b, pair.a, TINY_LEN);
	return pair;
}
