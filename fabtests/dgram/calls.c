/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending and receiving datagrams, with each call and flag. */
#include <sys/mman.h>

#include "dgram.h"

#define BURST 24

static void exchange_by(struct pair pair, enum call send, enum call recv)
{
	struct buffer out = new_buffer(pair.a, .len = 101, .seed = 1 + 3 * send + recv);
	struct buffer in = new_buffer(pair.b, .len = 200);
	bool has_data = call_has_data(send) || send == CALL_MSG;
	struct completion done;

	in_case("send call %d, receive call %d", send, recv);
	start_recv(pair.b, .call = recv, .buf = in);
	start_send(pair.a, .call = send, .buf = out, .data = widest_data(pair.a),
		   .flags = FI_REMOTE_CQ_DATA);
	done = await_received(pair.b, in, out);
	require_eq(done.flags, FI_RECV | FI_MSG | (has_data ? FI_REMOTE_CQ_DATA : 0));
	if (has_data)
		require_eq(done.data, widest_data(pair.a));
	if (!call_injects(send))
		require_eq(await_sent(pair.a, out).flags, FI_SEND | FI_MSG);
}

TEST_PLAIN_AND_SUMMED(calls, each_send_call_reaches_each_receive_call_with_its_cq_data)
{
	struct pair pair = open_dgram_pair(.checksums = checksums);

	require(has_cq_data(pair.a));
	for (enum call send = CALL_MSG; send <= CALL_INJECT_DATA; send++)
		for (enum call recv = CALL_MSG; recv <= CALL_VECTOR; recv++)
			exchange_by(pair, send, recv);
	exchange_largest_inject(pair.a, pair.b);
	require_quiet(pair.a->tx_cq);
}

TEST_PLAIN_AND_SUMMED(calls, every_length_arrives_in_any_number_of_segments)
{
	struct pair pair = open_dgram_pair(.checksums = checksums);
	static char context;

	exchange_every_shape(pair.a, pair.b);
	in_case("no segment at all");
	start_recv(pair.b, .context = &context);
	start_send(pair.a, .context = &context);
	require_eq(await_success(pair.b->rx_cq, &context).len, 0);
	await_success(pair.a->tx_cq, &context);
}

TEST_PLAIN_AND_SUMMED(calls, one_beyond_a_stated_limit_is_refused)
{
	struct pair pair = open_dgram_pair(.checksums = checksums);
	const struct fi_info *info = pair.a->info;
	struct buffer buf = new_buffer(pair.a, .len = max_payload(pair.a) + 1);
	struct buffer split = new_buffer(pair.a, .len = 64, .pieces = info->tx_attr->iov_limit + 1);
	const fi_addr_t nobody = pair.a->peer + 1;

	require_eq(try_send(pair.a, .buf = buf), -FI_EMSGSIZE);
	require_eq(try_send(pair.a, .call = CALL_INJECT,
			    .buf = slice(buf, 0, info->tx_attr->inject_size + 1)),
		   -FI_EMSGSIZE);
	require_eq(try_send(pair.a, .buf = split), -FI_EINVAL);
	require_eq(try_recv(pair.a, .buf = split), -FI_EINVAL);
	require_eq(try_send(pair.a, .buf = slice(buf, 0, 1), .peer = &nobody), -FI_EINVAL);
	exchange(pair.a, pair.b, TINY_LEN);
	for (size_t i = 0; i < info->rx_attr->size; i++)
		must(try_recv(pair.a, .buf = buf));
	require_eq(try_recv(pair.a, .buf = buf), -FI_EAGAIN);
}

TEST_PLAIN_AND_SUMMED(calls, a_receive_writes_the_payload_and_nothing_around_it)
{
	struct pair pair = open_dgram_pair(.checksums = checksums);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer area = new_buffer(pair.b, .len = KIB);
	struct buffer in = slice(area, 256, 256);

	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = out);
	await_received(pair.b, in, out);
	fill(slice(in, 0, out.len), 0);
	require(holds(area, 0));
}

TEST_PLAIN_AND_SUMMED(calls, a_send_buffer_may_be_read_only)
{
	struct pair pair = open_dgram_pair(.checksums = checksums);
	struct buffer out = { .len = UNCOPIED_LEN }, in = new_buffer(pair.b, .len = UNCOPIED_LEN);

	/* It starts the mapping, so nothing can be written in front of it either. */
	out.data = mmap(NULL, out.len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(out.data != MAP_FAILED);
	out = fill(out, 1);
	must(mprotect(out.data, out.len, PROT_READ));
	must(fi_mr_reg(pair.a->domain, out.data, out.len, FI_SEND, 0, 0, 0, &out.mr, NULL));
	out.desc = fi_mr_desc(out.mr);
	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = out);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
	must(fi_close(&out.mr->fid));
	must(munmap(out.data, out.len));
}

TEST_PLAIN_AND_SUMMED(calls, counters_count_all_and_a_selective_cq_only_what_asks)
{
	struct pair pair =
		open_dgram_pair(.checksums = checksums, .selective = true, .counters = true);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	start_recv(pair.b, .buf = in);
	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = out);
	start_send(pair.a, .buf = out, .call = CALL_INJECT);
	must(fi_cntr_wait(pair.a->counter[COUNT_SEND], 2, PATIENCE_MS));
	must(fi_cntr_wait(pair.b->counter[COUNT_RECV], 2, PATIENCE_MS));
	require(holds(in, out.seed));
	exchange(pair.a, pair.b, TINY_LEN);
	require_quiet(pair.a->tx_cq);
	require_quiet(pair.b->rx_cq);
	require_eq(fi_cntr_read(pair.a->counter[COUNT_SEND]), 3);
	require_eq(fi_cntr_read(pair.b->counter[COUNT_RECV]), 3);
	require_eq(fi_cntr_read(pair.a->counter[COUNT_RECV]), 0);
}

static void send_burst(struct pair pair, uint64_t flags, uint64_t last_flags)
{
	struct buffer out[BURST], in[BURST];

	for (int i = 0; i < BURST; i++) {
		out[i] = new_buffer(pair.a, .len = TINY_LEN + i, .seed = i + 1);
		in[i] = new_buffer(pair.b, .len = out[i].len);
		start_recv(pair.b, .buf = in[i], .flags = i < BURST - 1 ? flags : last_flags);
	}
	for (int i = 0; i < BURST; i++)
		must(try_send(pair.a, .buf = out[i], .flags = i < BURST - 1 ? flags : last_flags));
	for (int i = 0; i < BURST; i++) {
		await_received(pair.b, in[i], out[i]);
		await_sent(pair.a, out[i]);
	}
}

TEST_PLAIN_AND_SUMMED(calls, the_first_sends_to_a_peer_are_queued_in_order)
{
	send_burst(open_dgram_pair(.checksums = checksums), 0, 0);
}

TEST_PLAIN_AND_SUMMED(calls, sends_with_fi_more_leave_even_if_none_follows)
{
	struct pair pair = pair_warm(open_dgram_pair(.checksums = checksums));

	send_burst(pair, FI_MORE, 0);
	send_burst(pair, FI_MORE, FI_MORE);
}

TEST_PLAIN_AND_SUMMED(calls, an_inject_leaves_though_the_endpoint_closes_at_once)
{
	struct pair pair = open_dgram_pair(.checksums = checksums);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	start_recv(pair.b, .buf = in);
	must(try_send(pair.a, .call = CALL_INJECT, .buf = out));
	release(&pair.a->ep->fid);
	await_received(pair.b, in, out);
}

TEST(calls, a_sender_that_only_injects_never_has_to_poll)
{
	struct pair pair = open_dgram_pair(.queue_size = 8);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);

	for (size_t i = 0; i < 3 * pair.a->info->tx_attr->size; i++) {
		ssize_t ret;

		spin_until((ret = try_send(pair.a, .call = CALL_INJECT, .buf = out)) != -FI_EAGAIN);
		must(ret);
	}
}

TEST(calls, a_datagram_wakes_a_reader_that_sleeps_on_the_cq)
{
	struct pair pair = open_dgram_pair(.cq_wait = FI_WAIT_UNSPEC);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);
	struct fi_cq_data_entry entry;

	/* The sender is never driven, so its control thread finds the route and sends. */
	start_recv(pair.b, .buf = in);
	must(try_send(pair.a, .buf = out));
	require_eq(fi_cq_sread(pair.b->rx_cq, &entry, 1, NULL, PATIENCE_MS), 1);
	require(entry.op_context == in.data && holds(in, out.seed));
}
