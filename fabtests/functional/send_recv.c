/* SPDX-License-Identifier: BSD-2-Clause */
/* Every send and receive call, on both endpoint types. */
#include <sys/mman.h>

#include "../common/fixture.h"
#include "../common/traffic.h"

#define TAG 0x8000000000000001

static void check_calls(struct pair pair, enum call send, enum call recv, size_t len, uint64_t tag)
{
	size_t out_pieces = call_has_iov(send) ? pair.a->info->tx_attr->iov_limit : 1;
	size_t in_pieces = call_has_iov(recv) ? pair.b->info->rx_attr->iov_limit : 1;
	struct buffer out = new_buffer(pair.a, .len = len, .seed = 1 + send, .pieces = out_pieces);
	struct buffer in = new_buffer(pair.b, .len = len, .pieces = in_pieces);
	bool has_data = call_has_data(send) || (send == CALL_MSG && has_cq_data(pair.a));
	uint64_t kind = tag ? FI_TAGGED : FI_MSG;
	struct completion received;

	in_case("send call %d, receive call %d, %zu bytes", send, recv, len);
	if (has_data && !has_cq_data(pair.a)) {
		require_eq(try_send(pair.a, .call = send, .buf = out), -FI_EOPNOTSUPP);
		return;
	}
	start_recv(pair.b, .call = recv, .buf = in, .tag = tag);
	start_send(pair.a, .call = send, .buf = out, .tag = tag, .data = widest_data(pair.a),
		   .flags = has_data ? FI_REMOTE_CQ_DATA : 0);
	if (call_injects(send))
		fill(out, 0);

	received = await_received(pair.b, in, out);
	require_flags(received.flags, FI_RECV | kind);
	require_eq(received.flags & FI_REMOTE_CQ_DATA, has_data ? FI_REMOTE_CQ_DATA : 0);
	if (has_data)
		require_eq(received.data, widest_data(pair.a));
	if (tag)
		require_eq(received.tag, tag);
	if (!call_injects(send))
		require_flags(await_sent(pair.a, out).flags, FI_SEND | kind);
}

static void check_every_call(struct pair pair, uint64_t tag)
{
	static const size_t lens[] = { 0, TINY_LEN, EAGER_LEN, RENDEZVOUS_LEN };
	size_t inject_size = pair.a->info->tx_attr->inject_size;

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		for (int send = CALL_MSG; send <= CALL_INJECT_DATA; send++)
			check_calls(pair, send, (send + i) % (CALL_VECTOR + 1),
				    call_injects(send) ? MIN(lens[i], inject_size) : lens[i], tag);
	}
	require_quiet(pair.a->tx_cq);
}

TEST_MSG_AND_RDM(send, every_call_delivers_its_bytes_flags_and_cq_data)
{
	check_every_call(open_pair(.type = type), 0);
}

TEST_RDM_AND_FRAMED(tagged, every_call_delivers_its_bytes_flags_and_cq_data)
{
	check_every_call(open_pair(.type = type), TAG);
}

static void exchange_around(struct pair pair, size_t len)
{
	for (size_t near = len - 1; near <= len + 1; near++) {
		in_case("%zu bytes", near);
		exchange(pair.a, pair.b, near);
	}
}

static void exchange_up_to(struct pair pair, size_t longest, size_t step)
{
	struct buffer out = new_buffer(pair.a, .len = longest);
	struct buffer in = new_buffer(pair.b, .len = out.len);

	for (size_t len = 0; len <= longest; len += step) {
		struct buffer message = fill(slice(out, 0, len), 1 + len);

		in_case("%zu bytes", len);
		start_recv(pair.b, .buf = in);
		start_send(pair.a, .buf = message);
		await_received(pair.b, in, message);
		await_sent(pair.a, message);
	}
}

/* The sim-inline suite runs this one to see what a single process asks of a device. */
TEST(send, small_messages_arrive_on_both_types_in_one_process)
{
	exchange_up_to(open_pair(.type = FI_EP_RDM), 1100, 7);
	exchange_up_to(open_pair(.type = FI_EP_MSG), 1100, 7);
}

TEST_EACH_TYPE(send, lengths_on_both_sides_of_each_protocol_switch_arrive)
{
	struct pair pair = open_pair(.type = type);

	/* Where inlining ends depends on the device and on the header, so try them all. */
	exchange_up_to(pair, 600, 1);
	exchange_around(pair, INJECT_LIMIT);
	exchange_around(pair, EAGER_LIMIT);
	exchange_around(pair, CHUNK_LEN);
	exchange(pair.b, pair.a, 3 * CHUNK_LEN + 5);
}

TEST_MSG_AND_RDM(send, mixed_sizes_keep_their_order_in_both_directions)
{
	traffic_finish(start_traffic(open_pair(.type = type), .kinds = TRAFFIC_SEND, .count = 300,
				     .both_ways = true));
}

TEST_MSG_AND_RDM(send, the_inject_flag_frees_the_buffer_at_once_and_still_completes)
{
	struct pair pair = open_pair(.type = type);
	size_t len = pair.a->info->tx_attr->inject_size;
	struct buffer out = new_buffer(pair.a, .len = len, .seed = 1,
				       .pieces = pair.a->info->tx_attr->iov_limit);
	struct buffer in = new_buffer(pair.b, .len = len);

	/* With no receive posted yet, a MSG send has to be tried again later. */
	if (!sends_wait_for_receives(pair.a))
		start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = out, .flags = FI_INJECT);
	fill(out, 0);
	sleep_ms(20);
	if (sends_wait_for_receives(pair.a))
		start_recv(pair.b, .buf = in);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

TEST(msg_send, one_with_no_receive_waits_or_is_fatal_as_resource_mgmt_states)
{
	struct pair pair = open_warm_pair(.type = FI_EP_MSG);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	start_send(pair.a, .buf = out, .flags = FI_TRANSMIT_COMPLETE);
	if (sends_wait_for_receives(pair.a)) {
		require_quiet(pair.a->tx_cq);
		start_recv(pair.b, .buf = in);
		await_received(pair.b, in, out);
		await_sent(pair.a, out);
	} else {
		require(next_completion(pair.a->tx_cq).err != 0);
		await_event(pair.a->eq, FI_SHUTDOWN, &pair.a->ep->fid);
		await_event(pair.b->eq, FI_SHUTDOWN, &pair.b->ep->fid);
	}
}

TEST(rdm_send, read_only_buffers_can_be_sent)
{
	static const size_t lens[] = { TINY_LEN, EAGER_LEN, RENDEZVOUS_LEN };
	struct pair pair = open_pair(.type = FI_EP_RDM);
	struct buffer source = { .len = RENDEZVOUS_LEN };

	source.data =
		mmap(NULL, source.len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(source.data != MAP_FAILED);
	source = fill(source, 1);
	must(mprotect(source.data, source.len, PROT_READ));
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		struct buffer out = slice(source, 0, lens[i]);
		struct buffer in = new_buffer(pair.b, .len = lens[i]);

		start_recv(pair.b, .buf = in);
		start_send(pair.a, .buf = out);
		await_received(pair.b, in, out);
		await_sent(pair.a, out);
	}
	must(munmap(source.data, source.len));
}

TEST(rdm_send, an_endpoint_can_reach_itself)
{
	struct node *node = node_open(&(struct config){ .type = FI_EP_RDM, .caps = FI_RMA });

	node_learn(node, name_of(&node->ep->fid));
	traffic_finish(
		start_traffic(((struct pair){ node, node }), .kinds = TRAFFIC_ALL, .count = 100));
}
