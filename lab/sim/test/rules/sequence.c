/* SPDX-License-Identifier: BSD-2-Clause */
/* Packet sequence numbers, as the target's QP reports them. */
#include "departures.h"

#define BEFORE_WRAP (PSN_MASK - 5)

static void complete(struct end *end, enum ibv_wr_opcode opcode, uint32_t size)
{
	must(post_simple(end, opcode, size));
	expect_success(end);
}

IB_TEST(sequence, a_request_takes_a_number_for_each_packet_and_they_wrap)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						      IBV_WR_SEND };
	static const struct {
		uint32_t size, packets;
	} cases[] = {
		{ 0, 1 }, { 1, 1 }, { PATH_MTU, 1 }, { PATH_MTU + 1, 2 }, { 7 * PATH_MTU, 7 }
	};
	uint32_t packets = 0;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .psn = BEFORE_WRAP });
	for (size_t i = 0; i < COUNT_OF(opcodes); i++) {
		for (size_t j = 0; j < COUNT_OF(cases); j++) {
			in_case("(opcode %d, %u bytes)", opcodes[i], cases[j].size);
			if (opcodes[i] == IBV_WR_SEND)
				must(post_receive(&b, 0));
			complete(&a, opcodes[i], cases[j].size);
			packets += cases[j].packets;
			require_eq(end_packets_taken(&b), packets);
		}
	}
	require(end_attributes(&b).rq_psn < BEFORE_WRAP);
	require_eq(end_packets_taken(&a), 0);
}

IB_TEST(sequence, a_failed_qp_keeps_its_count_which_leaves_out_a_refused_write)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .psn = BEFORE_WRAP });
	complete(&a, IBV_WR_RDMA_WRITE, 3 * PATH_MTU);
	a.remote.address += BUFFER_SIZE - PATH_MTU;
	must(post_simple(&a, IBV_WR_RDMA_WRITE, 2 * PATH_MTU));
	expect_completion(&a, IBV_WC_REM_ACCESS_ERR);
	expect_failed(&b);
	require_eq(end_packets_taken(&b), 3);
	require_eq(end_attributes(&b).path_mtu, IBV_MTU_1024);
}

IB_TEST(sequence, a_qp_can_be_connected_to_itself)
{
	struct end end;

	end_open(&end, (struct shape){ .psn = BEFORE_WRAP });
	end_connect(&end, end_address(&end));
	memset(end.buffer, 'a', BUFFER_SIZE / 2);
	end.remote.address += BUFFER_SIZE / 2;
	complete(&end, IBV_WR_RDMA_WRITE, BUFFER_SIZE / 2);
	require(is_filled(end.buffer, 'a', BUFFER_SIZE));
	must(end_step(&end, IBV_QPS_ERR));
	require_eq(end_packets_taken(&end), BUFFER_SIZE / 2 / PATH_MTU);
}
