/* SPDX-License-Identifier: BSD-2-Clause */
#include "end.h"

#include <unistd.h>

#define QUEUE_DEPTH 8
#define CQ_SIZE 255
#define RETRY_FOR_EVER 7

/* Powers of two of 4.096 us. The long one outlasts the stalls of an emulated guest. */
#define TIMEOUT_4_MS 10
#define TIMEOUT_1_S 18

struct ibv_context *device_open(int index)
{
	int count;
	struct ibv_device **list = ibv_get_device_list(&count);
	struct ibv_context *context;

	if (!list || index >= count)
		fail_at(HERE, "there is no RDMA device number %d", index);
	context = ibv_open_device(list[index]);
	require(context);
	ibv_free_device_list(list);
	return context;
}

bool is_iwarp(const struct ibv_context *context)
{
	return context->device->transport_type == IBV_TRANSPORT_IWARP;
}

union ibv_gid gid_at(struct ibv_context *context, int index)
{
	union ibv_gid gid;

	must(ibv_query_gid(context, PORT, index, &gid));
	return gid;
}

struct ibv_mr *end_register(struct end *end, size_t size, int rights)
{
	struct ibv_mr *mr = ibv_reg_mr(end->pd, end->buffer, size, rights);

	require(mr);
	return mr;
}

void end_open_without_qp(struct end *end, struct shape shape)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = QUEUE_DEPTH, .max_sge = 1 } };

	*end = (struct end){ .shape = shape };
	end->context = shape.context ?: device_open(shape.device);
	end->pd = ibv_alloc_pd(end->context);
	require(end->pd);
	if (shape.channel) {
		end->channel = ibv_create_comp_channel(end->context);
		require(end->channel);
	}
	end->cq = ibv_create_cq(end->context, shape.cq_size ?: CQ_SIZE, end, end->channel, 0);
	require(end->cq);
	if (shape.shared) {
		end->srq = ibv_create_srq(end->pd, &srq);
		require(end->srq);
	}
	end->buffer = calloc(1, BUFFER_SIZE);
	require(end->buffer);
	end->mr = end_register(end, BUFFER_SIZE, ALL_RIGHTS);
}

struct ibv_qp_init_attr end_qp_request(const struct end *end)
{
	enum ibv_qp_type type = end->shape.datagram ? IBV_QPT_UD : IBV_QPT_RC;

	return (struct ibv_qp_init_attr){
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.qp_type = end->shape.raw ? IBV_QPT_RAW_PACKET : type,
		.cap.max_send_wr = QUEUE_DEPTH,
		.cap.max_recv_wr = QUEUE_DEPTH,
		.cap.max_send_sge = 2,
		.cap.max_recv_sge = 2,
		.cap.max_inline_data = end->shape.inline_size,
	};
}

void end_open(struct end *end, struct shape shape)
{
	struct ibv_qp_init_attr request;

	end_open_without_qp(end, shape);
	request = end_qp_request(end);
	end->qp = ibv_create_qp(end->pd, &request);
	require(end->qp);
	end->cap = request.cap;
}

void end_close(struct end *end)
{
	if (end->qp)
		must(ibv_destroy_qp(end->qp));
	if (end->srq)
		must(ibv_destroy_srq(end->srq));
	must(ibv_destroy_cq(end->cq));
	if (end->channel)
		must(ibv_destroy_comp_channel(end->channel));
	must(ibv_dereg_mr(end->mr));
	must(ibv_dealloc_pd(end->pd));
	if (!end->shape.context)
		must(ibv_close_device(end->context));
	free(end->buffer);
}

struct qp_address end_address(const struct end *end)
{
	return (struct qp_address){
		.gid = gid_at(end->context, is_iwarp(end->context) ? 0 : IPV4_GID),
		.qpn = end->qp->qp_num,
		.rkey = end->mr->rkey,
		.address = (uintptr_t)end->buffer,
	};
}

static struct ibv_ah_attr path(int source_gid, union ibv_gid destination)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = destination, .sgid_index = source_gid, .hop_limit = 64 },
		.is_global = 1,
		.port_num = PORT,
	};
}

struct ibv_ah *end_create_ah(struct end *end, int source_gid, union ibv_gid destination)
{
	struct ibv_ah_attr attr = path(source_gid, destination);
	struct ibv_ah *ah = ibv_create_ah(end->pd, &attr);

	require(ah);
	return ah;
}

int end_step_attributes(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	static const int connected[IBV_QPS_UNKNOWN] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	static const int datagram[IBV_QPS_UNKNOWN] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};

	*attr = (struct ibv_qp_attr){
		.qp_state = state,
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_RIGHTS,
		.ah_attr = path(IPV4_GID, end->remote.gid),
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = end->remote.qpn,
		.rq_psn = end->shape.psn,
		.sq_psn = end->shape.psn,
		.max_dest_rd_atomic = READS_IN_FLIGHT,
		.max_rd_atomic = READS_IN_FLIGHT,
		.min_rnr_timer = 14, /* 1.28 ms */
		.timeout = end->shape.hasty ? TIMEOUT_4_MS : TIMEOUT_1_S,
		.retry_cnt = 6,
		.rnr_retry = end->shape.hasty ? 1 : RETRY_FOR_EVER,
	};
	if (end->shape.raw)
		return IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PORT : 0);
	return IBV_QP_STATE | (end->shape.datagram ? datagram : connected)[state];
}

int end_step(struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	int mask = end_step_attributes(end, state, &attr);

	return ibv_modify_qp(end->qp, &attr, mask);
}

struct ibv_qp_attr end_attributes(const struct end *end)
{
	struct ibv_qp_init_attr request;
	struct ibv_qp_attr attr;

	must(ibv_query_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_RQ_PSN | IBV_QP_PATH_MTU,
			  &request));
	return attr;
}

enum ibv_qp_state end_state(const struct end *end)
{
	return end_attributes(end).qp_state;
}

uint32_t end_packets_taken(const struct end *end)
{
	return (end_attributes(end).rq_psn - end->shape.psn) & PSN_MASK;
}

void end_connect(struct end *end, struct qp_address remote)
{
	end->remote = remote;
	must(end_step(end, IBV_QPS_INIT));
	must(end_step(end, IBV_QPS_RTR));
	must(end_step(end, IBV_QPS_RTS));
}

void prepare(struct work *work, const struct end *end, enum ibv_wr_opcode opcode, uint32_t size)
{
	memset(work, 0, sizeof(*work));
	work->sge = (struct ibv_sge){ (uintptr_t)end->buffer, size, end->mr->lkey };
	work->wr.sg_list = &work->sge;
	work->wr.num_sge = !!size;
	work->wr.opcode = opcode;
	work->wr.send_flags = IBV_SEND_SIGNALED;
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		work->wr.wr.atomic.remote_addr = end->remote.address;
		work->wr.wr.atomic.rkey = end->remote.rkey;
	} else {
		work->wr.wr.rdma.remote_addr = end->remote.address;
		work->wr.wr.rdma.rkey = end->remote.rkey;
	}
}

int post(struct end *end, struct work *work)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(end->qp, &work->wr, &bad);
}

int post_simple(struct end *end, enum ibv_wr_opcode opcode, uint32_t size)
{
	struct work work;

	prepare(&work, end, opcode, size);
	return post(end, &work);
}

int post_receive_into(struct end *end, uint64_t id, uint32_t size, uint32_t lkey)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer, size, lkey };
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

	if (end->srq)
		return ibv_post_srq_recv(end->srq, &wr, &bad);
	return ibv_post_recv(end->qp, &wr, &bad);
}

int post_receive(struct end *end, uint64_t id)
{
	return post_receive_into(end, id, BUFFER_SIZE, end->mr->lkey);
}

static int poll_for(struct end *end, struct ibv_wc *wc, int wait_ms)
{
	long long deadline = now_ms() + wait_ms;
	int count;

	while (!(count = ibv_poll_cq(end->cq, 1, wc)) && now_ms() < deadline)
		usleep(1000);
	require(count >= 0);
	return count;
}

struct ibv_wc completion_at(struct place place, struct end *end, int status)
{
	struct ibv_wc wc;

	if (!poll_for(end, &wc, PATIENCE_MS))
		fail_at(place, "no completion came; expected '%s'", ibv_wc_status_str(status));
	if ((int)wc.status != status)
		fail_at(place, "the completion is '%s', not '%s'", ibv_wc_status_str(wc.status),
			ibv_wc_status_str(status));
	require_eq_at(place, "the completion's QP", wc.qp_num, end->qp->qp_num);
	return wc;
}

enum ibv_wc_status next_status(struct end *end)
{
	struct ibv_wc wc;

	require(poll_for(end, &wc, PATIENCE_MS));
	return wc.status;
}

void no_completion_at(struct place place, struct end *end)
{
	struct ibv_wc wc;

	if (poll_for(end, &wc, QUIET_MS))
		fail_at(place, "unexpected completion '%s'", ibv_wc_status_str(wc.status));
}

void failed_at(struct place place, struct end *end)
{
	long long deadline = now_ms() + PATIENCE_MS;

	while (end_state(end) != IBV_QPS_ERR && now_ms() < deadline)
		usleep(1000);
	require_eq_at(place, "the QP's state", end_state(end), IBV_QPS_ERR);
}

struct ibv_async_event event_at(struct place place, struct ibv_context *context,
				enum ibv_event_type type)
{
	struct ibv_async_event event;

	if (!is_readable(context->async_fd, PATIENCE_MS))
		fail_at(place, "no event came; expected '%s'", ibv_event_type_str(type));
	must(ibv_get_async_event(context, &event));
	ibv_ack_async_event(&event);
	if (event.event_type != type)
		fail_at(place, "the event is '%s', not '%s'", ibv_event_type_str(event.event_type),
			ibv_event_type_str(type));
	return event;
}
