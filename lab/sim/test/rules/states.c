/* SPDX-License-Identifier: BSD-2-Clause */
/* The QP state machine. */
#include "departures.h"

static const enum ibv_qp_state steps[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };

static void open_looped(struct end *end, bool datagram)
{
	end_open(end, (struct shape){ .datagram = datagram });
	end->remote = end_address(end);
}

IB_TEST(states, none_can_be_skipped_and_reset_starts_again)
{
	struct end end;

	open_looped(&end, false);
	require_eq(end_state(&end), IBV_QPS_RESET);
	require_eq(end_step(&end, IBV_QPS_RTR), EINVAL);
	require_eq(end_step(&end, IBV_QPS_RTS), EINVAL);
	must(end_step(&end, IBV_QPS_INIT));
	require_eq(end_step(&end, IBV_QPS_RTS), EINVAL);
	must(end_step(&end, IBV_QPS_RTR));
	require_eq(end_step(&end, IBV_QPS_INIT), EINVAL);
	must(end_step(&end, IBV_QPS_RTS));
	require_eq(end_step(&end, IBV_QPS_RTR), EINVAL);
	must(end_step(&end, IBV_QPS_ERR));
	require_eq(end_step(&end, IBV_QPS_RTS), EINVAL);
	require_eq(end_step(&end, IBV_QPS_INIT), EINVAL);
	require_eq(end_state(&end), IBV_QPS_ERR);

	must(end_step(&end, IBV_QPS_RESET));
	end_connect(&end, end.remote);
	must(post_simple(&end, IBV_WR_RDMA_WRITE, 0));
	expect_success(&end);
}

static void step_with_wrong_masks(struct end *end, enum ibv_qp_state state, int forbidden)
{
	enum ibv_qp_state before = end_state(end);
	struct ibv_qp_attr attr;
	int mask = end_step_attributes(end, state, &attr);

	for (int bit = IBV_QP_STATE << 1; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
		in_case("(to state %d, attribute %#x)", state, bit);
		if (bit & (mask | forbidden))
			require_eq(ibv_modify_qp(end->qp, &attr, mask ^ bit), EINVAL);
	}
	require_eq(end_state(end), before);
	must(ibv_modify_qp(end->qp, &attr, mask));
	require_eq(end_state(end), state);
}

IB_TEST(states, each_rc_step_takes_exactly_its_attributes)
{
	static const int forbidden[] = {
		IBV_QP_QKEY | IBV_QP_PATH_MTU | IBV_QP_SQ_PSN,
		IBV_QP_QKEY | IBV_QP_PORT | IBV_QP_TIMEOUT | IBV_QP_SQ_PSN,
		IBV_QP_QKEY | IBV_QP_PKEY_INDEX | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	};
	struct end end;

	open_looped(&end, false);
	for (size_t i = 0; i < COUNT_OF(steps); i++)
		step_with_wrong_masks(&end, steps[i], forbidden[i]);
}

IB_TEST(states, each_ud_step_takes_exactly_its_attributes)
{
	struct end end;

	open_looped(&end, true);
	for (size_t i = 0; i < COUNT_OF(steps); i++)
		step_with_wrong_masks(&end, steps[i],
				      IBV_QP_ACCESS_FLAGS | IBV_QP_DEST_QPN | IBV_QP_TIMEOUT);
}

IB_TEST(states, sends_wait_for_rts_and_receives_for_init)
{
	struct end end;

	open_looped(&end, false);
	require_eq(post_receive(&end, 0), EINVAL);
	require_eq(post_simple(&end, IBV_WR_SEND, 0), EINVAL);
	must(end_step(&end, IBV_QPS_INIT));
	must(post_receive(&end, 0));
	require_eq(post_simple(&end, IBV_WR_SEND, 0), EINVAL);
	must(end_step(&end, IBV_QPS_RTR));
	require_eq(post_simple(&end, IBV_WR_SEND, 0), EINVAL);
}

IB_TEST(states, error_flushes_receives_in_order_and_later_posts_too)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	for (int id = 1; id <= 3; id++)
		must(post_receive(&a, id));
	must(end_step(&a, IBV_QPS_ERR));
	for (int id = 1; id <= 3; id++)
		require_eq(expect_completion(&a, IBV_WC_WR_FLUSH_ERR).wr_id, id);

	must(post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
	expect_completion(&a, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(&a);
}

IB_TEST(states, a_failure_flushes_the_sends_behind_it_even_if_unsignalled)
{
	struct ibv_send_wr *bad;
	struct work work[4];
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	memset(a.buffer, 'a', MESSAGE_SIZE);
	for (int i = 0; i < 4; i++) {
		prepare(&work[i], &a, IBV_WR_RDMA_WRITE, 1);
		work[i].wr.wr_id = i;
		work[i].wr.wr.rdma.remote_addr += i;
		work[i].wr.send_flags = 0;
		work[i].wr.next = i < 3 ? &work[i + 1].wr : NULL;
	}
	work[1].wr.wr.rdma.rkey ^= 1;
	must(ibv_post_send(a.qp, &work[0].wr, &bad));

	require_eq(expect_completion(&a, IBV_WC_REM_ACCESS_ERR).wr_id, 1);
	require_eq(expect_completion(&a, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	require_eq(expect_completion(&a, IBV_WC_WR_FLUSH_ERR).wr_id, 3);
	expect_failed(&a);
	must(memcmp(b.buffer, "a\0\0", 4));
}

IB_TEST(states, reset_drops_work_without_overrunning_the_cq)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .cq_size = 1 });
	for (uint32_t i = 0; i < a.cap.max_recv_wr; i++)
		must(post_receive(&a, i));
	must(end_step(&a, IBV_QPS_RESET));
	expect_no_completion(&a);
	expect_no_event(a.context);
}
