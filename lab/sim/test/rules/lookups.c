/* SPDX-License-Identifier: BSD-2-Clause */
/* RDMA_PS_UDP: one question and one answer, between ids that have no QP. */
#include "departures.h"

enum {
	QUESTION_SIZE = 180,
	ANSWER_SIZE = 136,
	UNSUPPORTED = 1,
	REJECTED = 2,
};

static struct rdma_cm_id *bind_id(void)
{
	struct sockaddr_in address = device_address(0);
	struct rdma_cm_id *id = cm_create_in(RDMA_PS_UDP);

	must(rdma_bind_addr(id, (struct sockaddr *)&address));
	return id;
}

static struct rdma_cm_id *listen_id(void)
{
	struct rdma_cm_id *id = bind_id();

	must(rdma_listen(id, 4));
	return id;
}

static struct rdma_cm_id *resolve(struct rdma_cm_id *server)
{
	struct rdma_cm_id *id = bind_id();

	must(rdma_resolve_addr(id, NULL, &server->route.addr.src_addr, PATIENCE_MS));
	expect_notice(id, ADDR_RESOLVED);
	must(rdma_resolve_route(id, PATIENCE_MS));
	expect_notice(id, ROUTE_RESOLVED);
	return id;
}

static struct rdma_cm_id *ask(struct rdma_cm_id *server)
{
	struct rdma_conn_param question = { .private_data = "who",
					    .private_data_len = 3,
					    .qp_num = 7 };
	struct rdma_cm_id *id = resolve(server);

	must(rdma_connect(id, &question));
	return id;
}

IB_TEST(lookups, a_bound_id_gives_the_attributes_for_a_qp_of_its_own)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	int mask;

	must(rdma_init_qp_attr(bind_id(), &attr, &mask));
	require_eq(mask, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	require_eq(attr.port_num, PORT);
	require_eq(attr.qkey, RDMA_UDP_QKEY);
}

IB_TEST(lookups, the_answer_arrives_though_its_id_is_destroyed_at_once_and_leads_to_the_qp)
{
	struct rdma_cm_id *listener = listen_id(), *id = ask(listener);
	struct notice question = expect_notice(listener, CONNECT_REQUEST), answer;
	struct rdma_conn_param reply = { .private_data = "me", .private_data_len = 2 };
	struct work work;
	struct end a, b;

	require_eq(question.size, QUESTION_SIZE);
	require(!strcmp((char *)question.data, "who"));
	require_eq(question.ud.qp_num, 0);
	pair_open(&a, &b, (struct shape){ .datagram = true });
	reply.qp_num = b.qp->qp_num;
	must(rdma_accept(question.id, &reply));
	must(rdma_destroy_id(question.id));

	answer = expect_notice(id, ESTABLISHED);
	require_eq(answer.size, ANSWER_SIZE);
	require(!strcmp((char *)answer.data, "me"));
	require_eq(answer.ud.qkey, RDMA_UDP_QKEY);
	must(post_receive(&b, 0));
	prepare(&work, &a, IBV_WR_SEND, 1);
	work.wr.wr.ud.ah = ibv_create_ah(a.pd, &answer.ud.ah_attr);
	work.wr.wr.ud.remote_qpn = answer.ud.qp_num;
	work.wr.wr.ud.remote_qkey = QKEY;
	must(post(&a, &work));
	expect_success(&b);
	expect_no_notice(listener);
	expect_no_notice(id);
}

IB_TEST(lookups, a_refusal_is_unreachable_with_a_positive_status_and_its_data)
{
	struct rdma_cm_id *listener = listen_id(), *id = ask(listener);
	struct notice answer;

	must(rdma_reject(expect_notice(listener, CONNECT_REQUEST).id, "no", 2));
	answer = expect_notice(id, UNREACHABLE);
	require_eq(answer.status, REJECTED);
	require_eq(answer.size, ANSWER_SIZE);
	require(!strcmp((char *)answer.data, "no"));

	id = ask(listener);
	must(rdma_destroy_id(expect_notice(listener, CONNECT_REQUEST).id));
	require_eq(expect_notice(id, UNREACHABLE).status, REJECTED);
}

IB_TEST(lookups, a_port_with_no_listener_is_unreachable_with_a_positive_status)
{
	require_eq(expect_notice(ask(bind_id()), UNREACHABLE).status, UNSUPPORTED);
}

IB_TEST(lookups, the_listener_never_hears_that_the_asker_has_gone)
{
	struct rdma_cm_id *listener = listen_id(), *id = ask(listener);
	struct rdma_cm_id *request = expect_notice(listener, CONNECT_REQUEST).id;

	cm_destroy(id);
	must(rdma_accept(request, &(struct rdma_conn_param){ .qp_num = 7 }));
	expect_no_notice(listener);
}

IB_TEST(lookups, private_data_must_fit_its_message)
{
	static const uint8_t data[UINT8_MAX];
	struct rdma_cm_id *listener = listen_id(), *id = resolve(listener);
	struct rdma_conn_param param = { .private_data = data, .qp_num = 7 };

	param.private_data_len = QUESTION_SIZE + 1;
	require(rdma_connect(id, &param) && errno == EINVAL);
	param.private_data_len = QUESTION_SIZE;
	must(rdma_connect(resolve(listener), &param));
	param.private_data_len = ANSWER_SIZE + 1;
	require(rdma_accept(expect_notice(listener, CONNECT_REQUEST).id, &param) &&
		errno == EINVAL);
}
