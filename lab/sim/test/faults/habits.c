/* SPDX-License-Identifier: BSD-2-Clause */
/* What adapters do to careless programs, and what sets the profiles apart. */
#include "world.h"

#define ROUNDS 50

/* Returns how often the target saw a change made to the buffer just after the post. */
static int late_reads(int flags)
{
	struct work work;
	struct end a, b;
	int late = 0;

	pair_open(&a, &b, (struct shape){ .inline_size = MESSAGE_SIZE });
	prepare(&work, &a, IBV_WR_RDMA_WRITE, 1);
	work.wr.send_flags |= flags;
	for (int i = 0; i < ROUNDS; i++) {
		a.buffer[0] = 'a';
		must(post(&a, &work));
		a.buffer[0] = 'z';
		expect_success(&a);
		require(b.buffer[0] == 'a' || b.buffer[0] == 'z');
		late += b.buffer[0] == 'z';
	}
	return late;
}

FAULT_TEST(habits, a_buffer_is_read_late_unless_it_is_inline)
{
	/* The adapter may win a round in which this process is preempted. */
	require(late_reads(0) > ROUNDS / 2);
	require_eq(late_reads(IBV_SEND_INLINE), 0);
}

FAULT_TEST(habits, each_profile_answers_a_request_for_inline_data_in_its_own_way)
{
	enum {
		REFUSED = -1
	};
	static const struct {
		int device, asked, granted;
	} cases[] = {
		{ MLX5, 64, 124 },	 { MLX5, 828, 828 },  { MLX5, 829, REFUSED },
		{ CXGB4, 0, 280 },	 { CXGB4, 280, 280 }, { CXGB4, 281, REFUSED },
		{ HNS, 32, 32 },	 { HNS, 256, 32 },    { IRDMA, 101, 101 },
		{ IRDMA, 102, REFUSED },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct ibv_qp_init_attr request;
		struct end end;

		in_case("(sim%d, %d bytes)", cases[i].device, cases[i].asked);
		end_open_without_qp(&end, (struct shape){ .device = cases[i].device,
							  .inline_size = cases[i].asked });
		request = end_qp_request(&end);
		end.qp = ibv_create_qp(end.pd, &request);
		require_eq(end.qp ? (int)request.cap.max_inline_data : REFUSED, cases[i].granted);
		end_close(&end);
	}
}

FAULT_TEST(habits, hns_holds_a_post_to_the_lowered_grant)
{
	struct work work;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .device = HNS, .inline_size = 256 });
	prepare(&work, &a, IBV_WR_RDMA_WRITE, 33);
	work.wr.send_flags |= IBV_SEND_INLINE;
	require(post(&a, &work));
	work.sge.length = 32;
	must(post(&a, &work));
	expect_success(&a);
}

FAULT_TEST(habits, each_profile_has_its_own_features)
{
	static const struct {
		bool srq, ud, atomics, windows_advertised, windows;
	} has[] = {
		[MLX5] = { true, true, true, true, true },
		[CXGB4] = { .srq = true, .windows_advertised = true },
		[HNS] = { .srq = true, .ud = true, .atomics = true },
		[IRDMA] = { .ud = true, .windows_advertised = true, .windows = true },
	};

	for (int device = MLX5; device <= IRDMA; device++) {
		struct ibv_srq_init_attr srq = { .attr = { .max_wr = 1, .max_sge = 1 } };
		struct ibv_qp_init_attr request;
		struct ibv_device_attr attr;
		struct end end;

		in_case("(sim%d)", device);
		end_open_without_qp(&end, (struct shape){ .device = device, .datagram = true });
		request = end_qp_request(&end);
		must(ibv_query_device(end.context, &attr));
		require_eq(attr.max_srq > 0, has[device].srq);
		require_eq(!!ibv_create_srq(end.pd, &srq), has[device].srq);
		require_eq(!!ibv_create_qp(end.pd, &request), has[device].ud);
		require_eq(attr.atomic_cap != IBV_ATOMIC_NONE, has[device].atomics);
		require_eq(!!(attr.device_cap_flags & IBV_DEVICE_MEM_WINDOW),
			   has[device].windows_advertised);
		require_eq(!!ibv_alloc_mw(end.pd, IBV_MW_TYPE_1), has[device].windows);
	}
}

FAULT_TEST(habits, mlx5_and_hns_discard_a_destroyed_qps_completions)
{
	static const int devices[] = { MLX5, HNS, IRDMA };

	for (size_t i = 0; i < COUNT_OF(devices); i++) {
		struct end a, b;
		struct ibv_wc wc;

		in_case("(sim%d)", devices[i]);
		pair_open(&a, &b, (struct shape){ .device = devices[i] });
		must(post_receive(&b, 0));
		must(post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
		expect_success(&a);
		must(ibv_destroy_qp(b.qp));
		require_eq(ibv_poll_cq(b.cq, 1, &wc), devices[i] == IRDMA);
	}
}

FAULT_TEST(iwarp, cxgb4_refuses_immediate_sends_atomics_and_scattered_reads)
{
	struct ibv_sge sges[2];
	struct connection c;
	struct work work;

	cm_connect(&c, CXGB4);
	require_eq(c.client.context->device->transport_type, IBV_TRANSPORT_IWARP);
	require(post_simple(&c.client, IBV_WR_SEND_WITH_IMM, MESSAGE_SIZE));
	require(post_simple(&c.client, IBV_WR_ATOMIC_FETCH_AND_ADD, 8));

	prepare(&work, &c.client, IBV_WR_RDMA_READ, MESSAGE_SIZE);
	sges[0] = sges[1] = work.sge;
	work.wr.sg_list = sges;
	work.wr.num_sge = 2;
	require(post(&c.client, &work));
	work.wr.opcode = IBV_WR_RDMA_WRITE;
	must(post(&c.client, &work));
	expect_success(&c.client);
}

FAULT_TEST(iwarp, the_sink_of_a_read_must_be_open_to_remote_writes)
{
	struct connection c;
	struct work work;

	cm_connect(&c, CXGB4);
	c.server.buffer[0] = 'a';
	prepare(&work, &c.client, IBV_WR_RDMA_READ, 1);
	must(post(&c.client, &work));
	expect_success(&c.client);
	require_eq(c.client.buffer[0], 'a');

	c.server.buffer[0] = 'z';
	work.sge.lkey = end_register(&c.client, 1, IBV_ACCESS_LOCAL_WRITE)->lkey;
	must(post(&c.client, &work));
	expect_completion(&c.client, IBV_WC_LOC_PROT_ERR);
	require_eq(c.client.buffer[0], 'a');
}

static void expect_success_then_the_end(struct connection *c)
{
	expect_success(&c->client);
	expect_notice(c->client_id, DISCONNECTED);
	expect_notice(c->server_id, DISCONNECTED);
	expect_failed(&c->client);
	expect_failed(&c->server);
}

FAULT_TEST(iwarp, a_send_with_no_receive_succeeds_and_ends_the_connection)
{
	struct connection c;

	cm_connect(&c, CXGB4);
	must(post_simple(&c.client, IBV_WR_SEND, MESSAGE_SIZE));
	expect_success_then_the_end(&c);
}

FAULT_TEST(iwarp, a_refused_write_succeeds_and_ends_the_connection)
{
	struct connection c;

	cm_connect(&c, CXGB4);
	c.client.buffer[0] = 'a';
	c.client.remote.rkey ^= 1;
	must(post_simple(&c.client, IBV_WR_RDMA_WRITE, 1));
	expect_success_then_the_end(&c);
	require_eq(c.server.buffer[0], 0);
}

FAULT_TEST(iwarp, cxgb4_flushes_what_it_has_and_refuses_later_work)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .device = CXGB4 });
	must(post_receive(&a, 0));
	must(end_step(&a, IBV_QPS_ERR));
	expect_completion(&a, IBV_WC_WR_FLUSH_ERR);
	require(post_receive(&a, 0) && post_simple(&a, IBV_WR_SEND, MESSAGE_SIZE));
	expect_no_completion(&a);
}

static struct ibv_mw *bind_type_2(struct end *end)
{
	struct ibv_mw *mw = ibv_alloc_mw(end->pd, IBV_MW_TYPE_2);
	struct work work;

	require(mw);
	prepare(&work, end, IBV_WR_BIND_MW, 0);
	work.wr.bind_mw.mw = mw;
	work.wr.bind_mw.rkey = mw->rkey;
	work.wr.bind_mw.bind_info = (struct ibv_mw_bind_info){ end->mr, (uintptr_t)end->buffer, 1,
							       IBV_ACCESS_REMOTE_READ };
	must(post(end, &work));
	expect_success(end);
	return mw;
}

FAULT_TEST(habits, a_window_outlives_its_qp_and_no_other_qp_can_invalidate_it)
{
	struct ibv_qp_init_attr request;
	struct ibv_mw *mw;
	struct work work;
	struct end end;

	end_open(&end, (struct shape){ 0 });
	end_connect(&end, end_address(&end));
	mw = bind_type_2(&end);
	must(ibv_destroy_qp(end.qp));

	request = end_qp_request(&end);
	end.qp = ibv_create_qp(end.pd, &request);
	require(end.qp);
	end_connect(&end, end_address(&end));
	prepare(&work, &end, IBV_WR_LOCAL_INV, 0);
	work.wr.invalidate_rkey = mw->rkey;
	must(post(&end, &work));
	expect_completion(&end, IBV_WC_LOC_QP_OP_ERR);
	require_eq(ibv_dereg_mr(end.mr), EBUSY);
	must(ibv_dealloc_mw(mw));
	must(ibv_dereg_mr(end.mr));
}

FAULT_TEST(habits, a_qp_reaches_itself_without_the_network)
{
	struct end end;

	afterwards("path sim0:1 sim0:1 up");
	must(control("path sim0:1 sim0:1 down"));
	end_open(&end, (struct shape){ .hasty = true });
	end_connect(&end, end_address(&end));
	must(post_simple(&end, IBV_WR_RDMA_WRITE, 1));
	expect_success(&end);
}

FAULT_TEST(habits, mlx5_takes_no_send_for_a_qp_that_failed_before_rts)
{
	struct end end;

	end_open(&end, (struct shape){ 0 });
	must(end_step(&end, IBV_QPS_INIT));
	must(end_step(&end, IBV_QPS_ERR));
	require_eq(post_simple(&end, IBV_WR_RDMA_WRITE, 0), ENOMEM);
}
