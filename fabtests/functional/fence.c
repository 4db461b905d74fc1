/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_FENCE: an operation, and all behind it, wait until the earlier ones have had their effect. */
#include "../common/access.h"
#include "../common/fixture.h"
#include "../common/traffic.h"

static void check_write_behind_read(struct pair pair)
{
	struct buffer target = new_region(pair.b, .len = CHUNK_LEN + WORD, .seed = 1);
	struct buffer back = new_buffer(pair.a, .len = target.len);
	struct buffer out = new_buffer(pair.a, .len = WORD, .seed = 2);
	struct buffer tail = slice(target, CHUNK_LEN, WORD);

	in_case("behind a read");
	start_read(pair.a, .buf = back, .remote = target);
	start_write(pair.a, .buf = out, .remote = tail, .flags = FI_FENCE | FI_DELIVERY_COMPLETE);
	await_sent(pair.a, back);
	await_sent(pair.a, out);
	require(holds(back, target.seed) && holds(tail, out.seed));
}

/* On RDM the adapter serves a read, and would pass what the target's CPU has yet to do. */
static void check_read_behind(struct pair pair, op_call *call, size_t len)
{
	struct buffer target = new_region(pair.b, .len = len);
	struct buffer out = new_buffer(pair.a, .len = len, .seed = 3);
	struct buffer back = new_buffer(pair.a, .len = len);

	in_case("behind %s of %zu bytes", call == op_send ? "a send" : "an atomic", len);
	if (call == op_send)
		start_recv(pair.b, .buf = target);
	op_post(call, pair.a, &(struct op){ .buf = out, .remote = target });
	start_read(pair.a, .buf = back, .remote = target, .flags = FI_FENCE);
	for (int64_t until = now_ms() + 10; now_ms() < until;)
		fi_cq_read(pair.a->tx_cq, NULL, 0);
	await_sent(pair.a, out);
	await_sent(pair.a, back);
	require(holds(back, out.seed));
	if (call == op_send)
		await_received(pair.b, target, out);
}

TEST_MSG_AND_RDM(fence, an_operation_sees_the_effect_of_those_before_even_on_a_new_connection)
{
	const struct config config = { .type = type, .caps = one_sided_caps(type) };

	for (int first = 0; first < 4; first++) {
		struct pair pair = pair_open(&config);

		for (int i = first; i < (first ? first + 1 : 4); i++) {
			if (i == 0)
				check_write_behind_read(pair);
			else if (i < 3)
				check_read_behind(pair, op_send,
						  i == 1 ? EAGER_LEN : RENDEZVOUS_LEN);
			else if (has_atomics(pair.a))
				check_read_behind(pair, op_add, WORD);
		}
		release_all();
	}
}

TEST_EACH_TYPE(fence, a_write_behind_a_fenced_read_waits_for_the_reads_before_that)
{
	struct pair pair = open_warm_pair(.type = type, .caps = one_sided_caps(type));
	struct buffer target = new_region(pair.b, .len = RENDEZVOUS_LEN, .seed = 1);
	struct buffer back = new_buffer(pair.a, .len = target.len);
	struct buffer other = new_region(pair.b, .len = WORD, .seed = 2);
	struct buffer word = new_buffer(pair.a, .len = WORD);
	struct buffer out = new_buffer(pair.a, .len = WORD, .seed = 3);
	struct buffer tail = slice(target, target.len - WORD, WORD);

	start_read(pair.a, .buf = back, .remote = target);
	start_read(pair.a, .buf = word, .remote = other, .flags = FI_FENCE);
	start_write(pair.a, .call = CALL_INJECT, .buf = out, .remote = tail);
	fill(out, 0);
	await_sent(pair.a, back);
	await_sent(pair.a, word);
	wait_until(holds(tail, out.seed));
	require(holds(back, target.seed) && holds(word, other.seed));
}

TEST(rdm_fence, work_behind_an_unmatched_message_waits_and_other_peers_do_not)
{
	const struct config config = { .type = FI_EP_RDM, .caps = one_sided_caps(FI_EP_RDM) };
	struct pair pair = pair_warm(pair_open(&config));
	struct buffer out = new_buffer(pair.a, .len = UNBUFFERED_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = out.len);
	struct buffer word = new_buffer(pair.a, .len = WORD, .seed = 2);
	struct buffer note = new_buffer(pair.b, .len = WORD);
	struct buffer target = new_region(pair.b, .len = 2 * WORD);
	struct node *other = node_open(&config);

	start_recv(pair.b, .buf = note, .tag = 2);
	start_send(pair.a, .buf = out, .tag = 1);
	start_write(pair.a, .buf = word, .remote = slot(target, 0, WORD), .flags = FI_FENCE);
	op_post(op_add, pair.a, &(struct op){ .buf = word, .remote = slot(target, 1, WORD) });
	start_send(pair.a, .call = CALL_INJECT, .buf = word, .tag = 2);
	node_learn(pair.a, name_of(&other->ep->fid));
	exchange(pair.a, other, TINY_LEN);
	exchange(pair.b, pair.a, UNBUFFERED_LEN);
	require_quiet(pair.b->rx_cq);
	require(holds(target, 0));

	start_recv(pair.b, .buf = in, .tag = 1);
	await_received(pair.b, in, out);
	await_received(pair.b, note, word);
	await_sent(pair.a, out);
	await_successes(pair.a->tx_cq, 2);
	require(holds(slot(target, 0, WORD), word.seed) && holds(slot(target, 1, WORD), word.seed));
}

TEST_EACH_TYPE(fence, both_sides_fence_at_once_among_all_other_work)
{
	struct pair pair = open_pair(.type = type, .caps = one_sided_caps(type));
	unsigned int kinds = TRAFFIC_ALL | TRAFFIC_FENCE;

	if (type == FI_EP_MSG)
		kinds &= ~TRAFFIC_WRITE_DATA;
	if (has_atomics(pair.a))
		kinds |= TRAFFIC_ATOMIC;
	traffic_finish(start_traffic(pair, .kinds = kinds, .count = 200, .both_ways = true));
}
