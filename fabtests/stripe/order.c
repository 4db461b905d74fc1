/* SPDX-License-Identifier: BSD-2-Clause */
/* The orders that RDM promises hold across rails, also where writes reach memory late. */
#include "large.h"

static struct large open_striped(enum way way)
{
	struct large large = new_large(open_pair_on_ports(1, 1), way, LARGE_LEN);

	await_lanes(&large, 4);
	await_striping(&large, 1);
	return large;
}

/* One word in each 64 KiB, so that some fall to each rail. */
static void write_words(const struct large *large, struct buffer region, struct buffer word)
{
	for (size_t offset = 0; offset < region.len; offset += 64 * KIB)
		start_write(large->pair.a, .buf = word, .remote = slice(region, offset, word.len));
}

static bool holds_words(struct buffer buf, struct buffer word)
{
	for (size_t offset = 0; offset < buf.len; offset += 64 * KIB) {
		if (!holds(slice(buf, offset, word.len), word.seed))
			return false;
	}
	return true;
}

/* A read on the primary channel, which pushes every earlier write there to memory. */
static void push_writes(const struct large *large, struct buffer region)
{
	struct buffer back = new_buffer(large->pair.a, .len = TINY_LEN);

	start_read(large->pair.a, .buf = back, .remote = region);
	await_sent(large->pair.a, back);
}

TEST(order, a_large_write_follows_small_ones_and_is_followed)
{
	struct large large = open_striped(BY_WRITE);
	struct buffer word = new_buffer(large.pair.a, .len = TINY_LEN, .seed = 99);
	const size_t words = LARGE_LEN / (64 * KIB);

	write_words(&large, large.to, word);
	await_successes(large.pair.a->tx_cq, words);
	move_large(&large);
	push_writes(&large, large.to);
	require(holds(large.to, large.from.seed));

	start_write(large.pair.a, .buf = large.from, .remote = large.to);
	write_words(&large, large.to, word);
	await_successes(large.pair.a->tx_cq, 1 + words);
	push_writes(&large, large.to);
	require(holds_words(large.to, word));
}

TEST(order, a_large_read_sees_earlier_writes)
{
	struct large large = open_striped(BY_READ);
	struct buffer word = new_buffer(large.pair.a, .len = TINY_LEN, .seed = 99);

	write_words(&large, large.from, word);
	start_read(large.pair.a, .buf = large.to, .remote = large.from);
	await_successes(large.pair.a->tx_cq, 1 + LARGE_LEN / (64 * KIB));
	require(holds_words(large.to, word));
}

TEST(order, a_message_and_cq_data_follow_all_of_a_write)
{
	struct large large = open_striped(BY_WRITE);
	struct buffer out = new_buffer(large.pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(large.pair.b, .len = TINY_LEN);

	large.from = fill(large.from, 100);
	start_recv(large.pair.b, .buf = in);
	start_write(large.pair.a, .buf = large.from, .remote = large.to);
	start_send(large.pair.a, .call = CALL_INJECT, .buf = out);
	await_received(large.pair.b, in, out);
	require(holds(large.to, large.from.seed));
	await_sent(large.pair.a, large.from);

	large.from = fill(large.from, 101);
	start_write(large.pair.a, .call = CALL_DATA, .buf = large.from, .remote = large.to,
		    .data = 7);
	require_eq(next_completion(large.pair.b->rx_cq).len, LARGE_LEN);
	require(holds(large.to, large.from.seed));
	await_sent(large.pair.a, large.from);
}

TEST(order, every_kind_of_traffic_keeps_its_promises)
{
	struct large large = open_striped(BY_MESSAGE);
	long before = port_bytes(1);

	traffic_finish(start_traffic(large.pair, .kinds = TRAFFIC_EVERYTHING, .count = 24,
				     .len = 640 * KIB, .both_ways = true));
	require(port_bytes(1) - before > (long)MIB);
}
