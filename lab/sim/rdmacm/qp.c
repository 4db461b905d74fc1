/* SPDX-License-Identifier: BSD-2-Clause */
/* The attributes that a connection gives its QP, and the QPs that the library drives itself. */
#include <errno.h>

#include "core/cm_route.h"
#include "core/port.h"
#include "rdmacm/handles.h"

/* 67 ms for each try, so that tests of a dead path are short. */
enum {
	DEFAULT_ACK_TIMEOUT = 14
};

static int pkey_slot(const struct sim_id *id)
{
	return sim_port_find_pkey(sim_port_get(id->object.device, id->port), id->source.pkey);
}

static int describe_init(const struct sim_id *id, struct ibv_qp_attr *attr)
{
	attr->port_num = id->port;
	attr->pkey_index = pkey_slot(id);
	if (id->space == RDMA_PS_UDP) {
		attr->qkey = RDMA_UDP_QKEY;
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	}
	attr->qp_access_flags = id->state >= SIM_ID_REQUEST_SENT ? IBV_ACCESS_REMOTE_WRITE : 0;
	if (id->state >= SIM_ID_REQUEST_SENT && id->own.responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
}

static int describe_rtr(const struct sim_id *id, struct ibv_qp_attr *attr)
{
	attr->ah_attr = sim_cm_path(id);
	attr->path_mtu = id->mtu;
	attr->dest_qp_num = id->theirs.qp_num;
	attr->rq_psn = id->own.psn;
	attr->max_dest_rd_atomic = id->own.responder_resources;
	attr->min_rnr_timer = 0;
	return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

static int describe_rts(const struct sim_id *id, struct ibv_qp_attr *attr)
{
	attr->sq_psn = id->theirs.psn;
	attr->retry_cnt = id->own.retry_count;
	attr->rnr_retry = id->theirs.rnr_retry_count;
	attr->max_rd_atomic = id->own.initiator_depth;
	attr->timeout = id->ack_timeout ? id->ack_timeout : DEFAULT_ACK_TIMEOUT;
	return IBV_QP_SQ_PSN | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC |
	       IBV_QP_TIMEOUT;
}

static int describe(const struct sim_id *id, struct ibv_qp_attr *attr, int *mask)
{
	bool knows_peer = id->state >= SIM_ID_REQUESTED && id->state <= SIM_ID_CONNECTED;

	*mask = IBV_QP_STATE;
	if (!id->port)
		return EINVAL;
	if (pkey_slot(id) < 0)
		return ENOENT;
	if (attr->qp_state == IBV_QPS_INIT || id->space == RDMA_PS_UDP)
		*mask |= describe_init(id, attr);
	else if (sim_profile_of(&id->object)->link == SIM_IWARP)
		*mask = 0;
	else if (knows_peer && attr->qp_state == IBV_QPS_RTR)
		*mask |= describe_rtr(id, attr);
	else if (knows_peer && attr->qp_state == IBV_QPS_RTS)
		*mask |= describe_rts(id, attr);
	else
		return EINVAL;
	return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	int error = sim_begin_call(NULL);

	if (!error)
		error = describe(cm_id_of(id)->id, qp_attr, qp_attr_mask);
	return cm_result(sim_end_call(error));
}

static int move_qp(struct rdma_cm_id *id, struct ibv_qp *qp, enum ibv_qp_state state,
		   const struct sim_conn_param *accepted)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask = state == IBV_QPS_RTS ? IBV_QP_STATE | IBV_QP_SQ_PSN : IBV_QP_STATE;

	if ((state == IBV_QPS_INIT || qp->qp_type == IBV_QPT_RC) &&
	    rdma_init_qp_attr(id, &attr, &mask))
		return errno;
	if (accepted) {
		attr.max_dest_rd_atomic = accepted->responder_resources;
		attr.max_rd_atomic = accepted->initiator_depth;
	}
	return ibv_modify_qp(qp, &attr, mask);
}

static int start(struct rdma_cm_id *id, struct ibv_qp *qp, const struct sim_conn_param *accepted)
{
	int error = 0;

	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS && !error; state++)
		error = move_qp(id, qp, state, accepted);
	return error;
}

int cm_start_qp(struct cm_id *id, const struct sim_conn_param *accepted)
{
	return id->public.qp ? start(&id->public, id->public.qp, accepted) : 0;
}

void cm_stop_qp(struct cm_id *id)
{
	if (id->public.qp)
		ibv_modify_qp(id->public.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			      IBV_QP_STATE);
}

/* Unlike the real library, it does not make CQs for a caller that brings none. */
int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp *qp;
	int error;

	if (!pd && id->verbs)
		pd = cm_default_pd(id->verbs);
	if (id->qp || !pd || pd->context != id->verbs)
		return cm_result(EINVAL);
	qp = ibv_create_qp(pd, qp_init_attr);
	if (!qp)
		return -1;
	error = qp->qp_type == IBV_QPT_UD ? start(id, qp, NULL)
					  : move_qp(id, qp, IBV_QPS_INIT, NULL);
	if (error) {
		ibv_destroy_qp(qp);
		return cm_result(error);
	}
	id->pd = pd;
	id->qp = qp;
	return 0;
}

int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
	if (qp_init_attr->comp_mask & ~IBV_QP_INIT_ATTR_PD)
		return cm_result(EOPNOTSUPP);
	return rdma_create_qp(id, qp_init_attr->comp_mask ? qp_init_attr->pd : NULL,
			      (struct ibv_qp_init_attr *)qp_init_attr);
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
	ibv_destroy_qp(id->qp);
	id->qp = NULL;
}
