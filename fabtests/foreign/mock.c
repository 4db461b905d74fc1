/* SPDX-License-Identifier: BSD-2-Clause */
#include "mock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../common/owned.h"

#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)
#define NAP_US 50
#define SEND_ID UINT64_MAX
#define POSTED (MOCK_RECEIVES / 2)

static struct name with_any_port(struct name name)
{
	/* IPv6 has its port in the same place. */
	require(name.addr.ss_family == AF_INET || name.addr.ss_family == AF_INET6);
	((struct sockaddr_in *)&name.addr)->sin_port = 0;
	return name;
}

struct mock *mock_open(struct name neighbour, enum rdma_port_space space)
{
	struct mock *mock = calloc(1, sizeof(*mock));

	require(mock);
	mock->name = with_any_port(neighbour);
	mock->memory = calloc(1, sizeof(*mock->memory));
	mock->channel = rdma_create_event_channel();
	require(mock->memory && mock->channel);
	must(fcntl(mock->channel->fd, F_SETFL, O_NONBLOCK));
	must(rdma_create_id(mock->channel, &mock->listen_id, NULL, space));
	must(rdma_bind_addr(mock->listen_id, (struct sockaddr *)&mock->name.addr));
	memcpy(&mock->name.addr, rdma_get_local_addr(mock->listen_id), mock->name.len);
	mock->pd = ibv_alloc_pd(mock->listen_id->verbs);
	require(mock->pd);
	mock->mr = ibv_reg_mr(mock->pd, mock->memory, sizeof(*mock->memory),
			      RIGHTS | IBV_ACCESS_MW_BIND);
	require(mock->mr);
	return mock;
}

void mock_disconnect(struct mock *mock)
{
	if (mock->id && mock->id->qp) {
		rdma_disconnect(mock->id);
		rdma_destroy_qp(mock->id);
		must(ibv_destroy_cq(mock->cq));
	}
	if (mock->id)
		must(rdma_destroy_id(mock->id));
	mock->id = NULL;
	mock->cq = NULL;
	mock->connected = mock->ended = mock->sending = mock->deaf = false;
	mock->received = 0;
}

void mock_close(struct mock *mock)
{
	mock_disconnect(mock);
	if (mock->window)
		must(ibv_dealloc_mw(mock->window));
	must(ibv_dereg_mr(mock->mr));
	must(ibv_dealloc_pd(mock->pd));
	must(rdma_destroy_id(mock->listen_id));
	rdma_destroy_event_channel(mock->channel);
	free(mock->memory);
	free(mock);
}

static void post_receive(struct mock *mock, uint32_t index)
{
	struct ibv_sge sge = { (uintptr_t)mock->memory->in[index % MOCK_RECEIVES], MOCK_BUFFER,
			       mock->mr->lkey };
	struct ibv_recv_wr *refused, wr = { .sg_list = &sge, .num_sge = 1 };

	mock->ended |= ibv_post_recv(mock->id->qp, &wr, &refused) != 0;
}

/* In the UDP port space there is only a request and its response. */
static void create_qp(struct mock *mock)
{
	struct ibv_qp_init_attr attr = { .cap = { 1, POSTED, 1, 1, 0 }, .qp_type = IBV_QPT_RC };

	if (mock->listen_id->ps == RDMA_PS_UDP)
		return;
	mock->cq = ibv_create_cq(mock->id->verbs, POSTED + 1, NULL, NULL, 0);
	require(mock->cq);
	attr.send_cq = attr.recv_cq = mock->cq;
	must(rdma_create_qp(mock->id, mock->pd, &attr));
	for (uint32_t i = 0; i < POSTED; i++)
		post_receive(mock, i);
}

static void save_peer_data(struct mock *mock, const struct rdma_conn_param *param)
{
	mock->peer_data = (struct private_data){ .len = param->private_data_len };
	if (mock->peer_data.len)
		memcpy(mock->peer_data.bytes, param->private_data, mock->peer_data.len);
}

/* Returns the event's type, or -1 if there is none. */
static int take_event(struct mock *mock)
{
	struct rdma_cm_id *unwanted = NULL;
	struct rdma_cm_event *event;
	int type;

	if (rdma_get_cm_event(mock->channel, &event))
		return -1;
	type = event->event;
	if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		*(mock->id ? &unwanted : &mock->id) = event->id;
		if (!unwanted)
			save_peer_data(mock, &event->param.conn);
	} else if (type == RDMA_CM_EVENT_DISCONNECTED) {
		mock->ended = true;
	} else if (type != RDMA_CM_EVENT_ADDR_RESOLVED && type != RDMA_CM_EVENT_ROUTE_RESOLVED &&
		   type != RDMA_CM_EVENT_TIMEWAIT_EXIT) {
		*(type == RDMA_CM_EVENT_ESTABLISHED ? &mock->connected : &mock->ended) = true;
		save_peer_data(mock, &event->param.conn);
	}
	must(rdma_ack_cm_event(event));
	if (unwanted)
		must(rdma_destroy_id(unwanted));
	return type;
}

void mock_poll(struct mock *mock)
{
	struct ibv_wc wc;

	while (take_event(mock) >= 0)
		;
	while (mock->cq && ibv_poll_cq(mock->cq, 1, &wc) == 1) {
		mock->ended |= wc.status != IBV_WC_SUCCESS;
		if (wc.wr_id == SEND_ID) {
			mock->status = wc.status;
			mock->sending = false;
		} else if (!wc.status) {
			mock->invalidated[mock->received % MOCK_RECEIVES] =
				wc.wc_flags & IBV_WC_WITH_INV ? wc.invalidated_rkey : 0;
			mock->lengths[mock->received % MOCK_RECEIVES] = wc.byte_len;
			if (!mock->deaf)
				post_receive(mock, mock->received + POSTED);
			mock->received++;
		}
	}
}

void mock_nap(int64_t deadline, const char *awaited)
{
	if (now_ms() > deadline)
		fail("gave up waiting for %s", awaited);
	progress();
	usleep(NAP_US);
}

static struct rdma_conn_param parameters(const struct private_data *data)
{
	return (struct rdma_conn_param){ .private_data = data->len ? data->bytes : NULL,
					 .private_data_len = data->len,
					 .responder_resources = 1,
					 .initiator_depth = 1,
					 .retry_count = 7,
					 .rnr_retry_count = 7 };
}

void mock_request(struct mock *mock, struct name listener, struct private_data data)
{
	struct rdma_conn_param param = parameters(&data);
	struct name source = with_any_port(mock->name);

	mock_disconnect(mock);
	must(rdma_create_id(mock->channel, &mock->id, NULL, mock->listen_id->ps));
	must(rdma_resolve_addr(mock->id, (struct sockaddr *)&source.addr,
			       (struct sockaddr *)&listener.addr, PATIENCE_MS));
	spin_until(take_event(mock) == RDMA_CM_EVENT_ADDR_RESOLVED);
	must(rdma_resolve_route(mock->id, PATIENCE_MS));
	spin_until(take_event(mock) == RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_qp(mock);
	must(rdma_connect(mock->id, &param));
}

bool mock_connect(struct mock *mock, struct name listener, struct private_data data)
{
	mock_request(mock, listener, data);
	poll_until(mock, mock->connected || mock->ended);
	return mock->connected;
}

void mock_listen(struct mock *mock)
{
	must(rdma_listen(mock->listen_id, 8));
}

void mock_await_request(struct mock *mock)
{
	mock_disconnect(mock);
	poll_until(mock, mock->id);
}

void mock_accept(struct mock *mock, struct private_data data)
{
	struct rdma_conn_param param = parameters(&data);

	create_qp(mock);
	mock->ended |= rdma_accept(mock->id, &param) != 0;
}

void mock_reject(struct mock *mock, struct private_data data)
{
	rdma_reject(mock->id, data.len ? data.bytes : NULL, data.len);
	mock_disconnect(mock);
}

static void post(struct mock *mock, struct ibv_send_wr wr, void *local, size_t len)
{
	struct ibv_sge sge = { (uintptr_t)local, len, mock->mr->lkey };
	struct ibv_send_wr *refused;

	wr.wr_id = SEND_ID;
	wr.sg_list = &sge;
	wr.num_sge = len > 0;
	wr.send_flags = IBV_SEND_SIGNALED;
	mock->sending = !ibv_post_send(mock->id->qp, &wr, &refused);
	mock->ended |= !mock->sending;
}

static void send_as(struct mock *mock, struct ibv_send_wr wr, const void *bytes, size_t len)
{
	require(len <= sizeof(mock->memory->out));
	if (mock->ended)
		return;
	memcpy(mock->memory->out, bytes, len);
	post(mock, wr, mock->memory->out, len);
	poll_until(mock, !mock->sending || mock->ended);
}

void mock_send(struct mock *mock, const void *bytes, size_t len)
{
	send_as(mock, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, bytes, len);
}

void mock_send_invalidating(struct mock *mock, const void *bytes, size_t len, uint32_t rkey)
{
	send_as(mock,
		(struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = rkey },
		bytes, len);
}

static enum ibv_wc_status execute(struct mock *mock, struct ibv_send_wr wr, size_t len)
{
	require(!mock->ended && len <= sizeof(mock->memory->region));
	post(mock, wr, mock->memory->region, len);
	require(mock->sending);
	poll_until(mock, !mock->sending);
	return mock->status;
}

enum ibv_wc_status mock_access(struct mock *mock, enum ibv_wr_opcode opcode, uint64_t addr,
			       size_t len, uint32_t rkey)
{
	return execute(mock, (struct ibv_send_wr){ .opcode = opcode, .wr.rdma = { addr, rkey } },
		       len);
}

uint32_t mock_bind_window(struct mock *mock)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW };

	if (!mock->window)
		mock->window = ibv_alloc_mw(mock->pd, IBV_MW_TYPE_2);
	require(mock->window);
	wr.bind_mw.mw = mock->window;
	wr.bind_mw.rkey = ibv_inc_rkey(mock->window->rkey);
	wr.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ mock->mr, (uintptr_t)mock->memory->region,
					   sizeof(mock->memory->region), IBV_ACCESS_REMOTE_READ };
	must(execute(mock, wr, 0));
	return mock->window->rkey = wr.bind_mw.rkey;
}

const void *mock_packet(struct mock *mock, uint32_t index)
{
	poll_until(mock, mock->received > index);
	return mock->memory->in[index % MOCK_RECEIVES];
}

void mock_await_end(struct mock *mock)
{
	poll_until(mock, mock->ended);
}
