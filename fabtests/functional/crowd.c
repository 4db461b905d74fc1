/* SPDX-License-Identifier: BSD-2-Clause */
/* Many RDM endpoints at once. */
#include "../common/fixture.h"

#define CROWD 12

TEST(rdm_crowd, all_reach_all_from_cold_and_close_without_waiting_for_a_timeout)
{
	struct buffer in[CROWD][CROWD];
	struct node *nodes[CROWD];
	fi_addr_t handles[CROWD];
	int64_t slowest = 0;

	for (size_t i = 0; i < CROWD; i++)
		nodes[i] = node_open(&(struct config){ .type = FI_EP_RDM });
	for (size_t to = 0; to < CROWD; to++) {
		for (size_t from = 0; from < CROWD; from++) {
			handles[from] = node_learn(nodes[to], name_of(&nodes[from]->ep->fid));
			in[to][from] = new_buffer(nodes[to], .len = TINY_LEN);
			start_recv(nodes[to], .buf = in[to][from], .tag = from + 1);
		}
	}
	for (size_t from = 0; from < CROWD; from++) {
		struct buffer out = new_buffer(nodes[from], .len = TINY_LEN);

		for (size_t to = 0; to < CROWD; to++)
			start_send(nodes[from], .call = CALL_INJECT, .peer = &handles[to],
				   .buf = fill(out, from * CROWD + to + 1), .tag = from + 1);
	}
	for (size_t to = 0; to < CROWD; to++) {
		await_successes(nodes[to]->rx_cq, CROWD);
		for (size_t from = 0; from < CROWD; from++)
			require(holds(in[to][from], from * CROWD + to + 1));
	}

	for (size_t i = 0; i < CROWD; i++) {
		int64_t start = now_ms();

		release(&nodes[i]->ep->fid);
		slowest = MAX(slowest, now_ms() - start);
	}
	/* The shortest timeout that a close can run into is four seconds of refusals. */
	require(slowest < 3500);
}
