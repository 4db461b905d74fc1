/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that break QPs, power-off and fail-call. */
#include "world.h"

static void post_byte(struct end *end, int offset)
{
	struct work work;

	end->buffer[0] = 'a';
	prepare(&work, end, IBV_WR_RDMA_WRITE, 1);
	work.wr.wr.rdma.remote_addr += offset;
	must(post(end, &work));
}

static void break_second_write(const char *when, const char *landed)
{
	long broken = count("broken-qps");
	struct end a, b;

	afterwards("break-qp 0 before");
	pair_open(&a, &b, (struct shape){ 0 });
	must(control("break-qp 2 %s", when));
	for (int i = 0; i < 3; i++)
		post_byte(&a, i);
	expect_success(&a);
	expect_completion(&a, IBV_WC_WR_FLUSH_ERR);
	expect_completion(&a, IBV_WC_WR_FLUSH_ERR);
	require(expect_event(a.context, IBV_EVENT_QP_FATAL).element.qp == a.qp);
	expect_failed(&a);
	must(memcmp(b.buffer, landed, 3));
	require_eq(count("broken-qps"), broken + 1);
}

FAULT_TEST(failures, a_qp_breaks_before_its_request_has_any_effect)
{
	break_second_write("before", "a\0\0");
}

FAULT_TEST(failures, a_qp_breaks_after_its_request_has_landed)
{
	break_second_write("after", "aa\0");
}

FAULT_TEST(failures, both_ends_break_at_once_and_a_second_break_follows_the_first)
{
	struct end a, b, c, d;

	pair_open(&a, &b, (struct shape){ 0 });
	pair_open(&c, &d, (struct shape){ 0 });
	must(control("break-qp 1 before both"));
	must(control("break-again 2"));
	post_byte(&a, 0);
	expect_completion(&a, IBV_WC_WR_FLUSH_ERR);
	expect_failed(&b);
	post_byte(&c, 0);
	expect_success(&c);
	post_byte(&c, 0);
	expect_completion(&c, IBV_WC_WR_FLUSH_ERR);
	expect_failed(&d);
}

FAULT_TEST(failures, a_qp_breaks_at_a_step_of_its_handshake)
{
	long broken = count("broken-handshakes");
	struct end a, b;

	/* Each takes three steps, so this is the last. */
	must(control("break-handshake 6"));
	pair_open(&a, &b, (struct shape){ 0 });
	require_eq(count("broken-handshakes"), broken + 1);
	expect_failed(&b);
	require_eq(count("qps-with service-level 0"), 1);
	require_eq(count("qps-with service-level 1"), 0);
}

FAULT_TEST(failures, a_cut_path_stalls_work_until_it_is_mended)
{
	struct end end;
	struct peer peer;

	cm_connect_to_peer(&end, &peer);
	afterwards("path sim0:1 sim0:1 up");
	must(control("path sim0:1 sim0:1 down"));
	post_byte(&end, 0);
	expect_no_completion(&end);
	require_eq(port_state(end.context), IBV_PORT_ACTIVE);
	must(control("path sim0:1 sim0:1 up"));
	expect_success(&end);
	peer_kill(&peer);
}

FAULT_TEST(failures, held_requests_arrive_when_the_last_is_made)
{
	struct rdma_cm_id *listener = cm_listen(MLX5);
	struct end first, second;

	must(control("hold-requests 2"));
	cm_request(&first, MLX5, listener->route.addr.src_sin);
	expect_no_notice(listener);
	cm_request(&second, MLX5, listener->route.addr.src_sin);
	expect_notice(listener, CONNECT_REQUEST);
	expect_notice(listener, CONNECT_REQUEST);
}

FAULT_TEST(failures, zero_disarms)
{
	struct end a, b;

	must(control("break-qp 1 before"));
	must(control("break-qp 0 before"));
	must(control("fail-call 1"));
	must(control("fail-call 0"));
	pair_open(&a, &b, (struct shape){ 0 });
	post_byte(&a, 0);
	expect_success(&a);
}

FAULT_TEST(failures, a_peer_without_power_is_silent_even_when_its_process_ends)
{
	struct peer peer;
	struct end end;
	struct rdma_cm_id *id = cm_connect_to_peer(&end, &peer);

	post_byte(&end, 0);
	expect_success(&end);
	must(control("power-off %d", peer.pid));
	post_byte(&end, 0);
	expect_no_completion(&end);
	peer_kill(&peer);
	expect_completion(&end, IBV_WC_RETRY_EXC_ERR);
	expect_no_notice(id);
}

FAULT_TEST(failures, a_listener_without_power_neither_hears_nor_rejects)
{
	struct peer peer;
	struct end first, second;
	struct rdma_cm_id *id = cm_connect_to_peer(&first, &peer);

	must(control("power-off %d", peer.pid));
	id = cm_request(&second, MLX5, id->route.addr.dst_sin);
	expect_notice(id, UNREACHABLE);
	peer_kill(&peer);
}

FAULT_TEST(failures, a_host_refuses_port_0_for_a_stopped_process_and_not_without_power)
{
	struct peer peer;
	struct end end;
	struct rdma_cm_id *id = cm_connect_to_peer(&end, &peer);

	must(control("stop %d", peer.pid));
	expect_no_notice(cm_request(&end, MLX5, id->route.addr.dst_sin));
	expect_notice(cm_request(&end, MLX5, device_address(MLX5)), REJECTED);

	must(control("power-off %d", peer.pid));
	id = cm_request(&end, MLX5, device_address(MLX5));
	expect_no_notice(id);
	expect_notice(cm_request(&end, CXGB4, device_address(CXGB4)), REJECTED);
	peer_kill(&peer);
	expect_notice(id, REJECTED);
}

FAULT_TEST(failures, port_0_is_not_refused_across_a_cut_path)
{
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);
	struct rdma_cm_id *id = cm_resolve(MLX5, device_address(HNS));
	struct end end;

	afterwards("path sim0:1 sim2:1 up");
	must(control("path sim0:1 sim2:1 down"));
	cm_open_end(&end, id);
	must(rdma_connect(id, &parameters));
	expect_no_notice(id);
	must(control("path sim0:1 sim2:1 up"));
	expect_notice(id, REJECTED);
}

/* A QP that is made for the failed queue afterwards fails too, and new queues work. */
static void require_only_old_queues_dead(struct end *end)
{
	struct ibv_qp_init_attr request = end_qp_request(end);
	struct end a, b;

	require(expect_event(end->context, IBV_EVENT_QP_FATAL).element.qp == end->qp);
	expect_no_event(end->context);
	expect_failed(end);
	end->qp = ibv_create_qp(end->pd, &request);
	require(end->qp);
	must(end_step(end, IBV_QPS_INIT));
	expect_failed(end);

	pair_open(&a, &b, (struct shape){ .context = end->context, .shared = true });
	must(post_receive(&b, 0));
	must(post_simple(&a, IBV_WR_SEND, 1));
	expect_success(&b);
}

FAULT_TEST(failures, a_failed_cq_takes_its_qps_along_and_gets_no_completion)
{
	struct end a, b, elsewhere;

	pair_open(&a, &b, (struct shape){ 0 });
	end_open(&elsewhere, (struct shape){ .device = HNS });
	must(post_receive(&a, 0));
	must(control("cq-error sim0"));
	require(expect_event(a.context, IBV_EVENT_CQ_ERR).element.cq == a.cq);
	expect_no_completion(&a);
	expect_no_event(elsewhere.context);
	require_only_old_queues_dead(&a);
}

FAULT_TEST(failures, a_failed_srq_takes_its_qps_along)
{
	struct end a, b;

	end_open(&a, (struct shape){ .shared = true });
	end_open(&b, (struct shape){ 0 });
	pair_connect(&a, &b);
	must(control("srq-error sim0"));
	require(expect_event(a.context, IBV_EVENT_SRQ_ERR).element.srq == a.srq);
	expect_no_event(b.context);
	require_only_old_queues_dead(&a);
}

FAULT_TEST(failures, only_the_nth_call_fails)
{
	struct ibv_context *context = device_open(MLX5);
	long calls = count("calls"), failed = count("failed-calls");

	afterwards("fail-call 0");
	must(control("fail-call 3"));
	require(ibv_alloc_pd(context));
	require(ibv_create_cq(context, 1, NULL, NULL, 0));
	require(!ibv_alloc_pd(context) && errno == ENOMEM);
	require_eq(count("pds"), 1);
	require(ibv_alloc_pd(context));
	require_eq(count("calls"), calls + 4);
	require_eq(count("failed-calls"), failed + 1);
}

FAULT_TEST(failures, a_call_fails_in_its_own_manner_with_the_chosen_errno)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct ibv_send_wr *bad = NULL;
	struct rdma_cm_id *id;
	struct work work;
	struct end a, b;

	afterwards("fail-call 0");
	require(channel);
	pair_open(&a, &b, (struct shape){ 0 });
	must(control("fail-call 1 %d", EPERM));
	require(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == -1 && errno == EPERM);

	must(control("fail-call 1 %d", EIO));
	require_eq(end_step(&a, IBV_QPS_ERR), EIO);
	require_eq(end_state(&a), IBV_QPS_RTS);

	prepare(&work, &a, IBV_WR_RDMA_WRITE, 1);
	must(control("fail-call 1 %d", EFAULT));
	require_eq(ibv_post_send(a.qp, &work.wr, &bad), EFAULT);
	require(bad == &work.wr);
	expect_no_completion(&a);
}

FAULT_TEST(failures, destroying_polling_and_reading_events_are_not_counted)
{
	struct end a, b;

	afterwards("fail-call 0");
	pair_open(&a, &b, (struct shape){ .channel = true, .shared = true });
	post_byte(&a, 0);
	expect_success(&a);
	must(end_step(&b, IBV_QPS_ERR));
	must(control("fail-call 1"));
	expect_no_completion(&a);
	expect_event(b.context, IBV_EVENT_QP_LAST_WQE_REACHED);
	end_close(&b);
	require(!ibv_alloc_pd(a.context));
}

FAULT_TEST(failures, a_malformed_command_is_refused)
{
	static const char *const commands[] = {
		"",
		"explode",
		"carrier sim2:1",
		"carrier sim2:1 sideways",
		"carrier sim2:2 down",
		"carrier sim9:1 down",
		"mac sim2:1 02:11",
		"address add sim2:1 nowhere",
		"address del sim2:1 127.42.99.99",
		"lose-events many",
		"break-qp 1 during",
		"break-qp 1 after all",
		"break-qp 1 after requests=33",
		"break-qp 1 within packets=0",
		"cq-error sim9",
		"path sim0:1 sim9:1 down",
		"count qps-with colour 1",
		"fatal sim9",
		"remove sim9",
		"add sim2",
		"lid sim2:1 7",
		"pkey add sim2:1 0x8001",
		"count sheep",
	};

	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		in_case("('%s')", commands[i]);
		require(control("%s", commands[i]) < 0);
	}
}
