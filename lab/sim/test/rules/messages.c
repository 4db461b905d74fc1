/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends and receives on RC, and what happens when the other end is not ready. */
#include "departures.h"

TEST(messages, a_send_is_scattered_over_the_oldest_receive)
{
	const uint32_t head = 100, size = 5000, gap = 8;
	struct ibv_sge sges[2];
	struct ibv_recv_wr wr = { .wr_id = 1, .sg_list = sges, .num_sge = 2 }, *bad;
	struct end a, b;
	struct ibv_wc wc;

	pair_open(&a, &b, (struct shape){ 0 });
	for (uint32_t i = 0; i < size; i++)
		a.buffer[i] = i % 251 + 1;
	sges[0] = (struct ibv_sge){ (uintptr_t)b.buffer, head, b.mr->lkey };
	sges[1] = (struct ibv_sge){ (uintptr_t)b.buffer + head + gap, size, b.mr->lkey };
	must(ibv_post_recv(b.qp, &wr, &bad));
	must(post_receive(&b, 2));
	must(post_simple(&a, IBV_WR_SEND, size));

	require_eq(expect_success(&a).opcode, IBV_WC_SEND);
	wc = expect_success(&b);
	require(wc.wr_id == 1 && wc.opcode == IBV_WC_RECV && !(wc.wc_flags & IBV_WC_WITH_IMM));
	require_eq(wc.byte_len, size);
	must(memcmp(b.buffer, a.buffer, head));
	require(is_filled(b.buffer + head, 0, gap));
	must(memcmp(b.buffer + head + gap, a.buffer + head, size - head));
	require(is_filled(b.buffer + size + gap, 0, head));
}

static void carry_immediate(enum ibv_wr_opcode opcode, enum ibv_wc_opcode arrives_as, uint32_t size)
{
	struct work work;
	struct end a, b;
	struct ibv_wc wc;

	in_case("(opcode %d, %u bytes)", opcode, size);
	pair_open(&a, &b, (struct shape){ 0 });
	memset(a.buffer, 'a', size);
	must(post_receive(&b, 7));
	prepare(&work, &a, opcode, size);
	work.wr.imm_data = htobe32(0x01020304);
	must(post(&a, &work));
	expect_success(&a);

	wc = expect_success(&b);
	require(wc.wr_id == 7 && (wc.wc_flags & IBV_WC_WITH_IMM));
	require_eq(wc.opcode, arrives_as);
	require_eq(wc.byte_len, size);
	require_eq(be32toh(wc.imm_data), 0x01020304);
	require_eq(strspn((char *)b.buffer, "a"), size);
}

IB_TEST(messages, immediate_data_comes_with_sends_and_writes)
{
	for (uint32_t size = 0; size <= MESSAGE_SIZE; size += MESSAGE_SIZE) {
		carry_immediate(IBV_WR_SEND_WITH_IMM, IBV_WC_RECV, size);
		carry_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RECV_RDMA_WITH_IMM, size);
	}
}

TEST(messages, a_short_receive_fails_both_ends)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	memset(a.buffer, 'a', MESSAGE_SIZE);
	must(post_receive_into(&b, 1, MESSAGE_SIZE - 1, b.mr->lkey));
	must(post_receive(&b, 2));
	must(post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
	expect_completion(&a, outcome(SHORT_RECEIVE_AT_SENDER));
	require_eq(expect_completion(&b, outcome(SHORT_RECEIVE_AT_RECEIVER)).wr_id, 1);
	require_eq(expect_completion(&b, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	require_eq(b.buffer[MESSAGE_SIZE - 1], 0);
}

IB_TEST(messages, a_send_waits_for_a_receive_and_holds_up_what_follows)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	a.buffer[0] = 'a';
	must(post_simple(&a, IBV_WR_SEND, 0));
	must(post_simple(&a, IBV_WR_RDMA_WRITE, 1));
	expect_no_completion(&a);
	require_eq(b.buffer[0], 0);

	must(post_receive(&b, 0));
	expect_success(&b);
	require_eq(expect_success(&a).opcode, IBV_WC_SEND);
	require_eq(expect_success(&a).opcode, IBV_WC_RDMA_WRITE);
	require_eq(b.buffer[0], 'a');
}

IB_TEST(messages, rnr_retries_run_out_and_only_the_sender_fails)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .hasty = true });
	must(post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
	expect_completion(&a, IBV_WC_RNR_RETRY_EXC_ERR);
	expect_failed(&a);
	require_eq(end_state(&b), IBV_QPS_RTS);
}

IB_TEST(messages, retries_run_out_when_the_other_qp_is_failed_reset_or_gone)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_ERR, IBV_QPS_RESET, IBV_QPS_UNKNOWN };

	for (size_t i = 0; i < COUNT_OF(states); i++) {
		struct end a, b;

		in_case("(state %d)", states[i]);
		pair_open(&a, &b, (struct shape){ .hasty = true });
		must(states[i] == IBV_QPS_UNKNOWN ? ibv_destroy_qp(b.qp) : end_step(&b, states[i]));
		must(post_simple(&a, IBV_WR_RDMA_WRITE, MESSAGE_SIZE));
		expect_completion(&a, IBV_WC_RETRY_EXC_ERR);
		expect_failed(&a);
	}
}
