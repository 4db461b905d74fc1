/* SPDX-License-Identifier: BSD-2-Clause */
/* The property late_writes. These tests need a world of their own, whose first device has it. */
#include "world.h"

static void complete(struct end *end, enum ibv_wr_opcode opcode, uint32_t size)
{
	must(post_simple(end, opcode, size));
	expect_success(end);
}

/* The second overwrites half of the first. */
static void write_unseen(struct end *a, struct end *b)
{
	pair_open(a, b, (struct shape){ 0 });
	memset(a->buffer, 'a', BUFFER_SIZE);
	complete(a, IBV_WR_RDMA_WRITE, BUFFER_SIZE);
	memset(a->buffer, 'b', BUFFER_SIZE);
	complete(a, IBV_WR_RDMA_WRITE, BUFFER_SIZE / 2);
	require(is_filled(b->buffer, 0, BUFFER_SIZE));
}

static void require_seen(const struct end *end)
{
	require(is_filled(end->buffer, 'b', BUFFER_SIZE / 2));
	require(is_filled(end->buffer + BUFFER_SIZE / 2, 'a', BUFFER_SIZE / 2));
}

TEST(late_writes, a_read_pushes_them_unless_it_is_empty_or_on_another_qp)
{
	long reads = count("reads");
	struct end a, b, c, d;

	write_unseen(&a, &b);
	pair_open(&c, &d, (struct shape){ 0 });
	complete(&c, IBV_WR_RDMA_READ, 1);
	complete(&a, IBV_WR_RDMA_READ, 0);
	require(is_filled(b.buffer, 0, BUFFER_SIZE));
	complete(&a, IBV_WR_RDMA_READ, 1);
	require_seen(&b);
	require_eq(a.buffer[0], 'b');
	require_eq(count("reads"), reads + 2);
}

TEST(late_writes, a_message_pushes_them)
{
	struct end a, b;

	write_unseen(&a, &b);
	must(post_receive(&b, 0));
	complete(&a, IBV_WR_SEND, 0);
	require_seen(&b);
}

TEST(late_writes, the_end_of_the_qp_or_of_the_region_pushes_them)
{
	struct end a, b;

	write_unseen(&a, &b);
	must(end_step(&b, IBV_QPS_ERR));
	require_seen(&b);

	write_unseen(&a, &b);
	must(ibv_destroy_qp(b.qp));
	require_seen(&b);

	write_unseen(&a, &b);
	must(ibv_dereg_mr(b.mr));
	require_seen(&b);
}
