/* SPDX-License-Identifier: BSD-2-Clause */
/* rdma_cm. */
#include <pthread.h>
#include <unistd.h>

#include "departures.h"

/* Private data arrives padded to what the InfiniBand CM's messages hold. */
#define REQUEST_DATA 56
#define REPLY_DATA 196
#define REJECT_DATA 148

/* The InfiniBand CM's reasons for a rejection. */
#define INVALID_SERVICE_ID 8
#define CONSUMER_DEFINED 28

static void require_padded(const struct notice *notice, const char *text, size_t size)
{
	require_eq(notice->size, size);
	must(memcmp(notice->data, text, strlen(text)));
	require(is_filled(notice->data + strlen(text), 0, size - strlen(text)));
}

static void exchange(struct end *from, struct end *to)
{
	must(post_receive(to, 0));
	must(post_simple(from, IBV_WR_SEND, MESSAGE_SIZE));
	expect_success(from);
	require_eq(expect_success(to).byte_len, MESSAGE_SIZE);
}

TEST(cm, a_connection_carries_traffic_until_it_is_disconnected)
{
	struct connection c;

	cm_connect(&c, 0);
	require_eq(rdma_get_dst_port(c.server_id), rdma_get_src_port(c.client_id));
	require_eq(rdma_get_dst_port(c.client_id), rdma_get_src_port(c.listener));
	exchange(&c.client, &c.server);
	exchange(&c.server, &c.client);
	must(post_simple(&c.client, IBV_WR_RDMA_READ, MESSAGE_SIZE));
	expect_success(&c.client);

	must(post_receive(&c.client, 0));
	must(post_receive(&c.server, 0));
	must(rdma_disconnect(c.client_id));
	expect_completion(&c.client, IBV_WC_WR_FLUSH_ERR);
	expect_notice(c.server_id, DISCONNECTED);
	/* Hearing of it does not touch the QP, except on iWARP. */
	if (!on_iwarp()) {
		require_eq(end_state(&c.server), IBV_QPS_RTS);
		must(rdma_disconnect(c.server_id));
	}
	expect_completion(&c.server, IBV_WC_WR_FLUSH_ERR);
	expect_notice(c.client_id, DISCONNECTED);
}

IB_TEST(cm, private_data_is_limited_and_arrives_padded)
{
	static const char filler[UINT8_MAX];
	struct rdma_cm_id *listener = cm_listen(0);
	struct rdma_cm_id *id = cm_resolve(0, listener->route.addr.src_sin);
	struct rdma_cm_id *greedy = cm_resolve(0, listener->route.addr.src_sin);
	struct rdma_conn_param parameters = cm_parameters(filler, REQUEST_DATA + 1);
	struct end client, server, unused;
	struct notice notice;

	cm_open_end(&unused, greedy);
	require(rdma_connect(greedy, &parameters) == -1 && errno == EINVAL);

	cm_open_end(&client, id);
	parameters = cm_parameters("question", 8);
	must(rdma_connect(id, &parameters));
	notice = expect_notice(listener, CONNECT_REQUEST);
	require_padded(&notice, "question", REQUEST_DATA);

	cm_open_end(&server, notice.id);
	parameters = cm_parameters("answer", 6);
	must(rdma_accept(notice.id, &parameters));
	notice = expect_notice(id, ESTABLISHED);
	require_padded(&notice, "answer", REPLY_DATA);
}

TEST(cm, a_rejection_carries_its_data)
{
	struct end client;
	struct rdma_cm_id *listener = cm_listen(0);
	struct rdma_cm_id *id = cm_resolve(0, listener->route.addr.src_sin);
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);
	struct notice notice;

	/* librdmacm would itself fail a QP that it had made. */
	end_open(&client, (struct shape){ 0 });
	must(end_step(&client, IBV_QPS_INIT));
	must(post_receive(&client, 0));
	parameters.qp_num = client.qp->qp_num;
	must(rdma_connect(id, &parameters));
	must(rdma_reject(expect_notice(listener, CONNECT_REQUEST).id, "no", 2));
	notice = expect_notice(id, REJECTED);
	require_eq(notice.status, on_iwarp() ? -ECONNRESET : CONSUMER_DEFINED);
	require_padded(&notice, "no", on_iwarp() ? 2 : REJECT_DATA);
	if (outcome(REJECTION_FAILS_QP))
		expect_completion(&client, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(&client);
}

static void *destroy_id(void *id)
{
	rdma_destroy_id(id);
	return NULL;
}

TEST(cm, an_id_can_be_destroyed_before_its_request_is_answered)
{
	struct end client;
	struct rdma_cm_id *listener = cm_listen(0);
	struct rdma_cm_id *id = cm_request(&client, 0, listener->route.addr.src_sin);
	struct rdma_cm_id *request = expect_notice(listener, CONNECT_REQUEST).id;
	pthread_t thread;

	must(pthread_create(&thread, NULL, destroy_id, id));
	if (outcome(DESTROY_AWAITS_ANSWER)) {
		usleep(4 * QUIET_MS * 1000);
		require_eq(pthread_tryjoin_np(thread, NULL), EBUSY);
		must(rdma_reject(request, NULL, 0));
	}
	must(pthread_join(thread, NULL));
}

static void expect_refusal_by(struct sockaddr_in address)
{
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);
	struct rdma_cm_id *id = cm_resolve(0, address);
	struct end client;

	cm_open_end(&client, id);
	require_eq(rdma_connect(id, &parameters) ? errno : 0, outcome(CONNECT_TO_NOBODY));
	if (outcome(CONNECT_TO_NOBODY))
		expect_no_notice(id);
	else
		require_eq(expect_notice(id, REJECTED).status, INVALID_SERVICE_ID);
}

TEST(cm, a_port_with_no_listener_rejects)
{
	struct rdma_cm_id *listener = cm_listen(0);
	struct sockaddr_in address = listener->route.addr.src_sin;

	cm_destroy(listener);
	expect_refusal_by(address);
}

TEST(cm, port_0_rejects_though_another_has_a_listener)
{
	struct rdma_cm_id *listener = cm_listen(0);

	expect_refusal_by(device_address(0));
	expect_no_notice(listener);
}

TEST(cm, an_address_is_in_use_until_its_id_is_destroyed)
{
	struct rdma_cm_id *listener = cm_listen(0), *id = cm_create();
	struct sockaddr_in address = listener->route.addr.src_sin;
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = address.sin_port };

	require(address.sin_port);
	require(rdma_bind_addr(id, (struct sockaddr *)&address) == -1 && errno == EADDRINUSE);
	/* Linux has another errno for a clash with the wildcard. */
	require_eq(rdma_bind_addr(cm_create(), (struct sockaddr *)&any), -1);
	require_eq(errno, EADDRNOTAVAIL);
	cm_destroy(listener);
	must(rdma_bind_addr(cm_create(), (struct sockaddr *)&address));
}

static void step_as_told(struct end *end, struct rdma_cm_id *id, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	must(rdma_init_qp_attr(id, &attr, &mask));
	must(ibv_modify_qp(end->qp, &attr, mask));
}

IB_TEST(cm, a_qp_of_ones_own_is_moved_by_hand_and_then_established)
{
	struct rdma_cm_id *listener = cm_listen(0), *accepted;
	struct rdma_cm_id *id = cm_resolve(0, listener->route.addr.src_sin);
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);
	struct ibv_qp_init_attr request;
	struct end client, server;

	end_open(&client, (struct shape){ 0 });
	/* The PD is from another context than the id's. */
	request = end_qp_request(&client);
	require(rdma_create_qp(id, client.pd, &request) == -1 && errno == EINVAL);

	step_as_told(&client, id, IBV_QPS_INIT);
	parameters.qp_num = client.qp->qp_num;
	must(rdma_connect(id, &parameters));
	accepted = cm_accept(&server, listener);
	expect_notice(id, CONNECT_RESPONSE);
	step_as_told(&client, id, IBV_QPS_INIT);
	step_as_told(&client, id, IBV_QPS_RTR);
	step_as_told(&client, id, IBV_QPS_RTS);
	expect_no_notice(accepted);
	must(rdma_establish(id));
	expect_notice(accepted, ESTABLISHED);
	exchange(&client, &server);
	exchange(&server, &client);
}

TEST(cm, a_killed_peer_is_disconnected)
{
	struct peer peer;
	struct end end;
	struct rdma_cm_id *id = cm_connect_to_peer(&end, &peer);

	expect_no_notice(id);
	peer_kill(&peer);
	expect_notice(id, DISCONNECTED);
}
