/* SPDX-License-Identifier: BSD-2-Clause */
/* Full queues, deep queues, and queues that nobody polls. */
#include "../common/fixture.h"

#define SMALL_QUEUE 16

/* Posts until -FI_EAGAIN, which must come, but not before the stated size is used. */
static size_t fill_queue(op_call *call, struct node *node, const struct op *op, size_t size)
{
	size_t accepted = 0;
	ssize_t posting;

	while (!(posting = call(node, op)))
		require(++accepted < 64 * size);
	require_eq(posting, -FI_EAGAIN);
	require(accepted >= size);
	return accepted;
}

/* Where a send cannot wait for its receive, nothing holds it back, and a queue need never fill. */
static void use_whole_queue_repeatedly(struct pair pair, const struct op *send, struct buffer in)
{
	size_t size = pair.a->info->tx_attr->size;

	for (int round = 0; round < 4; round++) {
		for (size_t i = 0; i < size; i++)
			must(try_recv(pair.b, .buf = in));
		for (size_t i = 0; i < size; i++)
			must(op_send(pair.a, send));
		for (size_t i = 0; i < size; i++)
			await_received(pair.b, in, send->buf);
		await_successes(pair.a->tx_cq, size);
	}
}

TEST_MSG_AND_RDM(queues, a_full_send_queue_says_try_again_and_then_recovers)
{
	struct pair pair =
		open_warm_pair(.type = type, .queue_size = SMALL_QUEUE, .caps = FI_FENCE);
	size_t len = type == FI_EP_RDM ? EAGER_LIMIT + 1 : TINY_LEN;
	struct op send = { .buf = new_buffer(pair.a, .len = len, .seed = 1) };
	struct buffer in = new_buffer(pair.b, .len = len);
	size_t count = 0, posted = 0;

	if (!sends_wait_for_receives(pair.a)) {
		use_whole_queue_repeatedly(pair, &send, in);
		return;
	}

	/* Without a fence, keel's thread may post RDM's sends as fast as they are accepted. */
	for (; type == FI_EP_RDM && count < 2; count++)
		must(try_send(pair.a, .buf = send.buf, .flags = count ? FI_FENCE : 0));
	/* On either type, these sends stay outstanding until they have a receive. */
	count += fill_queue(op_send, pair.a, &send, pair.a->info->tx_attr->size - count);
	for (size_t received = 0; received < count; received++) {
		while (posted < count && !try_recv(pair.b, .buf = in))
			posted++;
		await_success(pair.b->rx_cq, in.data);
	}
	require(holds(in, 1));
	await_successes(pair.a->tx_cq, count);
	exchange(pair.a, pair.b, len);
}

TEST(rdm_queues, a_fenced_send_takes_one_place_in_the_send_queue)
{
	struct pair pair =
		open_warm_pair(.type = FI_EP_RDM, .queue_size = SMALL_QUEUE, .caps = FI_FENCE);
	struct op send = { .buf = new_buffer(pair.a, .len = EAGER_LIMIT + 1, .seed = 1),
			   .flags = FI_FENCE };
	struct buffer in = new_buffer(pair.b, .len = send.buf.len);
	size_t count = fill_queue(op_send, pair.a, &send, pair.a->info->tx_attr->size);

	for (size_t i = 0; i < count; i++) {
		start_recv(pair.b, .buf = in);
		await_received(pair.b, in, send.buf);
	}
	await_successes(pair.a->tx_cq, count);
}

/* The reads of a rendezvous wait for the same QP as its receiver's sends. */
TEST(rdm_queues, receives_take_no_place_in_the_send_queue)
{
	const size_t count = 500;
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .queue_size = SMALL_QUEUE);
	size_t size = pair.b->info->tx_attr->size;
	struct buffer out = new_buffer(pair.a, .len = EAGER_LIMIT + 1, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = out.len);

	for (size_t i = 0; i < count; i++)
		start_send(pair.a, .buf = out, .tag = 1);
	await_arrival(pair.a, pair.b);
	for (size_t i = 0; i < count; i++)
		must(try_recv(pair.b, .buf = in, .tag = 1));
	for (size_t i = 0; i < size; i++)
		must(try_send(pair.b, .tag = 1));
	await_successes(pair.b->rx_cq, count);
	await_successes(pair.b->tx_cq, size);
	await_successes(pair.a->tx_cq, count);
}

TEST(msg_queues, a_full_receive_queue_says_try_again_and_then_recovers)
{
	struct pair pair = open_pair(.type = FI_EP_MSG, .queue_size = SMALL_QUEUE);
	struct op recv = { .buf = new_buffer(pair.b, .len = TINY_LEN) };
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);

	fill_queue(op_recv, pair.b, &recv, pair.b->info->rx_attr->size);
	start_send(pair.a, .buf = out);
	await_received(pair.b, recv.buf, out);
	must(op_recv(pair.b, &recv));
}

TEST_MSG_AND_RDM(queues, injects_go_on_for_ever_with_nobody_polling_the_sender)
{
	struct pair pair = open_warm_pair(.type = type, .queue_size = SMALL_QUEUE);
	size_t inject_size = pair.a->info->tx_attr->inject_size;
	size_t count = MAX(3 * pair.a->info->tx_attr->size, 1000);
	struct buffer out = new_buffer(pair.a, .len = inject_size);
	struct buffer in = new_buffer(pair.b, .len = inject_size);

	for (size_t n = 1; n <= count; n++) {
		struct buffer message = fill(slice(out, 0, n % 8 ? TINY_LEN : inject_size), n);
		struct completion received;
		ssize_t injecting;

		in_case("inject %zu", n);
		must(try_recv(pair.b, .buf = in));
		spin_until((injecting = try_send(pair.a, .call = CALL_INJECT, .buf = message)) !=
			   -FI_EAGAIN);
		must(injecting);
		spin_until(poll_completion(pair.b->rx_cq, &received));
		require_eq(received.len, message.len);
		require(holds(slice(in, 0, message.len), n));
	}
}

TEST(rdm_queues, tens_of_thousands_of_receives_can_be_posted)
{
	const size_t count = 40000;
	struct pair pair = open_pair(.type = FI_EP_RDM);
	struct buffer in = new_buffer(pair.b, .len = count * TINY_LEN);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);

	for (size_t i = 0; i < count; i++)
		must(try_recv(pair.b, .buf = slot(in, i, TINY_LEN), .tag = 1 + i));
	for (size_t tag = count; tag > 0; tag -= count / 100) {
		out = fill(out, tag);
		start_send(pair.a, .call = CALL_INJECT, .buf = out, .tag = tag);
		await_received(pair.b, slot(in, tag - 1, TINY_LEN), out);
	}
}

TEST(rdm_queues, thousands_of_unexpected_messages_are_kept_until_asked_for)
{
	const size_t count = 4000;
	struct pair pair = open_pair(.type = FI_EP_RDM);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	for (size_t tag = 1; tag <= count; tag++)
		start_send(pair.a, .call = CALL_INJECT, .buf = fill(out, tag), .tag = tag);
	await_arrival(pair.a, pair.b);

	/* The even ones by tag, newest first. The rest by wildcard, which takes the oldest. */
	for (size_t tag = count; tag > 0; tag -= 2) {
		start_recv(pair.b, .buf = in, .tag = tag);
		await_received(pair.b, in, fill(out, tag));
	}
	for (size_t tag = 1; tag < count; tag += 2) {
		start_recv(pair.b, .buf = in, .ignore = ~0ULL);
		require_eq(await_received(pair.b, in, fill(out, tag)).tag, tag);
	}
}

TEST(rdm_queues, a_cq_of_100_entries_overflows_without_loss)
{
	const size_t count = 1000;
	struct pair pair =
		open_pair(.type = FI_EP_RDM, .cq_size = 100, .one_cq = true, .counters = true);
	struct buffer out = new_buffer(pair.a, .len = count * TINY_LEN);
	struct buffer in = new_buffer(pair.b, .len = count * TINY_LEN);

	for (size_t i = 0; i < count; i++) {
		start_recv(pair.b, .buf = slot(in, i, TINY_LEN));
		start_send(pair.a, .buf = fill(slot(out, i, TINY_LEN), 1 + i));
	}

	/* The counters show that everything has completed before the first entry is read. */
	wait_until(fi_cntr_read(pair.a->counter[COUNT_SEND]) == count &&
		   fi_cntr_read(pair.b->counter[COUNT_RECV]) == count);
	for (size_t i = 0; i < count; i++) {
		await_success(pair.b->rx_cq, slot(in, i, TINY_LEN).data);
		require(holds(slot(in, i, TINY_LEN), 1 + i));
	}
	await_successes(pair.a->tx_cq, count);
	require_quiet(pair.a->tx_cq);
}
