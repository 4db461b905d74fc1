/* SPDX-License-Identifier: BSD-2-Clause */
/* What the adapter reads from mlx5's rings and writes to them, beyond the rules of every device. */
#include "direct.h"

enum {
	PAST_16_BITS = 66000,
	LONGEST_INLINE = 828,
	KILLS = 20,
};

static void send_numbered(struct end *from, uint32_t number, uint32_t size, int flags)
{
	struct work work;

	for (uint32_t i = 0; i < size; i++)
		from->buffer[i] = number + i;
	prepare(&work, from, IBV_WR_SEND, size);
	work.wr.send_flags |= flags;
	must(post(from, &work));
}

static void expect_numbered(struct end *end, uint32_t number, uint32_t size)
{
	struct ibv_wc wc = expect_success(end);

	require_eq(wc.wr_id, number);
	require_eq(wc.byte_len, size);
	for (uint32_t i = 0; i < size; i++)
		require_eq(end->buffer[i], (uint8_t)(number + i));
}

/* Each WQE takes several blocks, so the send queue's counter wraps long before the test ends. */
TEST(rings, inline_data_of_every_size_survives_the_wraps_of_ring_and_counter)
{
	struct end a, b;
	uint32_t blocks = 0;

	pair_open(&a, &b, (struct shape){ .shared = true, .inline_size = LONGEST_INLINE });
	for (uint32_t number = 0; blocks < PAST_16_BITS; number++) {
		uint32_t size = number % (LONGEST_INLINE + 1);

		must(post_receive(&b, number));
		send_numbered(&a, number, size, IBV_SEND_INLINE);
		expect_success(&a);
		expect_numbered(&b, number, size);
		blocks += 1 + size / BLOCK_SIZE;
	}
}

TEST(rings, up_to_32_bytes_ride_in_the_cqe_and_reach_the_buffer_only_when_polled)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	for (uint32_t size = 32; size <= 33; size++) {
		memset(b.buffer, 'b', size);
		must(post_receive(&b, 1));
		send_numbered(&a, 1, size, 0);
		expect_success(&a);
		require_eq(is_filled(b.buffer, 'b', size), size == 32);
		expect_numbered(&b, 1, size);
	}
}

TEST(rings, a_wide_cqe_holds_64_bytes)
{
	struct end a, b;

	must(setenv("MLX5_CQE_SIZE", "128", 1));
	pair_open(&a, &b, (struct shape){ 0 });
	for (uint32_t size = 1; size <= 65; size++) {
		memset(b.buffer, 0, size);
		must(post_receive(&b, size));
		send_numbered(&a, size, size, 0);
		expect_success(&a);
		require_eq(is_filled(b.buffer, 0, size), size <= 64);
		expect_numbered(&b, size, size);
	}
}

static void send_for_ever(struct peer *parent)
{
	struct qp_address address;
	struct end end;

	end_open(&end, (struct shape){ 0 });
	address = end_address(&end);
	peer_tell(parent, &address, sizeof(address));
	peer_hear(parent, &address, sizeof(address));
	end_connect(&end, address);
	for (uint32_t number = 0;; number++) {
		send_numbered(&end, number, MARK_SIZE, 0);
		expect_success(&end);
	}
}

/* A sender spends most of its time in the trap, where it holds the adapter's lock. */
static void kill_sender(struct peer *sender, struct end *end, uint32_t messages)
{
	struct qp_address address;
	struct ibv_wc wc;
	uint32_t number = 0;

	peer_hear(sender, &address, sizeof(address));
	end_connect(end, address);
	address = end_address(end);
	peer_tell(sender, &address, sizeof(address));
	for (; number < messages; number++) {
		must(post_receive(end, number));
		expect_numbered(end, number, MARK_SIZE);
	}
	for (uint32_t i = 0; i < end->cap.max_recv_wr; i++)
		must(post_receive(end, number + i));
	peer_kill(sender);
	must(end_step(end, IBV_QPS_ERR));
	for (uint32_t i = 0; i < end->cap.max_recv_wr; i++, number++) {
		require_eq(ibv_poll_cq(end->cq, 1, &wc), 1);
		require_eq(wc.wr_id, number);
		require(wc.status == IBV_WC_WR_FLUSH_ERR ||
			(!wc.status && end->buffer[0] == (uint8_t)number));
	}
	require_eq(ibv_poll_cq(end->cq, 1, &wc), 0);
	must(end_step(end, IBV_QPS_RESET));
}

TEST(rings, each_receive_completes_once_though_senders_are_killed)
{
	struct peer senders[KILLS];
	struct end end;

	for (int i = 0; i < KILLS; i++)
		senders[i] = peer_fork(send_for_ever);
	end_open(&end, (struct shape){ 0 });
	for (int i = 0; i < KILLS; i++)
		kill_sender(&senders[i], &end, 1 + i % 4);
}
