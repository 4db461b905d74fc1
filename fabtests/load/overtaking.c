/* SPDX-License-Identifier: BSD-2-Clause */
/* What a small message waits for, behind a long one-sided operation. */
#include "../common/fixture.h"
#include "numbered.h"

#define LONG_LEN (32 * CHUNK_LEN)

/* Sends a small message, and returns how many chunks of the long transfer land before it. */
static size_t chunks_before_send(struct pair pair, struct buffer landing)
{
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 2);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);
	struct completion done;
	size_t chunks = 0;

	start_recv(pair.b, .buf = in);
	start_send(pair.a, .call = CALL_INJECT, .buf = out);
	for (int64_t until = now_ms() + 60000; !poll_completion(pair.b->rx_cq, &done);) {
		require(now_ms() < until);
		fi_cq_read(pair.a->tx_cq, NULL, 0);
	}
	for (size_t end = CHUNK_LEN; end <= LONG_LEN; end += CHUNK_LEN)
		chunks += landing.data[end - 1] != 0;
	require(!done.err && holds(in, out.seed));
	return chunks;
}

/*
 * keel's thread goes on with a read whenever this one is delayed, so the bytes that have landed
 * show nothing. A fence starts both operations together, and their completions show the order.
 */
TEST(rdm_overtaking, a_send_passes_a_long_read)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_TAGGED | FI_RMA | FI_FENCE);
	struct buffer source = new_region(pair.b, .len = 2 * CHUNK_LEN, .seed = 1);
	struct buffer back = new_buffer(pair.a, .len = source.len);
	struct buffer gate = new_buffer(pair.a, .len = RENDEZVOUS_LEN);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);

	start_send(pair.a, .buf = gate);
	start_read(pair.a, .buf = back, .remote = source, .flags = FI_FENCE);
	start_send(pair.a, .buf = out);
	start_recv(pair.b, .buf = new_buffer(pair.b, .len = gate.len));
	await_sent(pair.a, gate);
	await_sent(pair.a, out);
	await_sent(pair.a, back);
	require(holds(back, source.seed));
}

TEST(rdm_overtaking, a_send_passes_neither_a_write_nor_the_read_before_that)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_TAGGED | FI_RMA);
	struct buffer source = new_region(pair.b, .len = LONG_LEN, .seed = 1);
	struct buffer target = new_region(pair.b, .len = LONG_LEN);
	struct buffer back = new_buffer(pair.a, .len = LONG_LEN);
	struct buffer out = new_buffer(pair.a, .len = LONG_LEN, .seed = 3);

	start_read(pair.a, .buf = back, .remote = source);
	start_write(pair.a, .buf = out, .remote = target);
	require_eq(chunks_before_send(pair, target), LONG_LEN / CHUNK_LEN);
	require(holds(target, out.seed) && holds(back, source.seed));
}
