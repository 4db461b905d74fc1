/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_modify_qp(): which transitions there are, and which attributes each must and may have. */
#include <errno.h>
#include <string.h>

#include "core/port.h"
#include "core/queues.h"
#include "core/transport.h"
#include "verbs/handles.h"

#define RC_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define UD_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)
#define RC_RTR                                                           \
	(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RC_RTS                                                                  \
	(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | \
	 IBV_QP_MAX_QP_RD_ATOMIC)
#define RC_RUNNING (IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER)
#define UD_RUNNING (IBV_QP_CUR_STATE | IBV_QP_QKEY)

struct mask {
	int required, optional;
};

static const struct transition {
	enum ibv_qp_state from, to;
	struct mask rc, ud, raw;
} transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, { RC_INIT, 0 }, { UD_INIT, 0 }, { IBV_QP_PORT, 0 } },
	{ IBV_QPS_INIT, IBV_QPS_INIT, { 0, RC_INIT }, { 0, UD_INIT }, { 0, 0 } },
	{ IBV_QPS_INIT,
	  IBV_QPS_RTR,
	  { RC_RTR, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX },
	  { 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	  { 0, 0 } },
	{ IBV_QPS_RTR,
	  IBV_QPS_RTS,
	  { RC_RTS, RC_RUNNING },
	  { IBV_QP_SQ_PSN, UD_RUNNING },
	  { 0, 0 } },
	{ IBV_QPS_RTS, IBV_QPS_RTS, { 0, RC_RUNNING }, { 0, UD_RUNNING }, { 0, 0 } },
};

static struct mask mask_for(const struct transition *row, enum ibv_qp_type type)
{
	if (type == IBV_QPT_RAW_PACKET)
		return row->raw;
	return type == IBV_QPT_RC ? row->rc : row->ud;
}

static bool mask_is_allowed(const struct sim_qp *qp, enum ibv_qp_state to, int mask)
{
	enum ibv_qp_state from = qp->attr.qp_state;

	mask &= ~IBV_QP_STATE;
	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
		return !mask;
	/* iWARP has other states, and its drivers take from the call only what they need. */
	if (sim_profile_of(&qp->object)->link == SIM_IWARP)
		return from != IBV_QPS_ERR;
	for (size_t i = 0; i < SIM_COUNT_OF(transitions); i++) {
		const struct transition *row = &transitions[i];
		struct mask rule = mask_for(row, qp->type);

		if (row->from == from && row->to == to)
			return (mask & rule.required) == rule.required &&
			       !(mask & ~(rule.required | rule.optional));
	}
	return false;
}

static bool values_are_valid(const struct sim_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	uint32_t max_reads = sim_profile_of(&qp->object)->max_reads;
	const struct {
		int field;
		bool valid;
	} checks[] = {
		{ IBV_QP_CUR_STATE, attr->cur_qp_state == qp->attr.qp_state },
		{ IBV_QP_PKEY_INDEX,
		  attr->pkey_index < (sim_profile_of(&qp->object)->link == SIM_INFINIBAND
					      ? SIM_PKEY_SLOTS
					      : 1) },
		{ IBV_QP_PORT, sim_port_get(qp->object.device, attr->port_num) != NULL },
		{ IBV_QP_PORT, qp->type != IBV_QPT_RAW_PACKET ||
				       sim_profile_of(&qp->object)->link != SIM_INFINIBAND },
		{ IBV_QP_AV, attr->ah_attr.port_num == qp->attr.port_num &&
				     sim_path_is_valid(qp->object.device, &attr->ah_attr) },
		{ IBV_QP_PATH_MTU,
		  attr->path_mtu >= IBV_MTU_256 && attr->path_mtu <= IBV_MTU_4096 },
		{ IBV_QP_TIMEOUT, attr->timeout < 32 },
		{ IBV_QP_RETRY_CNT, attr->retry_cnt < 8 },
		{ IBV_QP_RNR_RETRY, attr->rnr_retry < 8 },
		{ IBV_QP_MIN_RNR_TIMER, attr->min_rnr_timer < 32 },
		{ IBV_QP_MAX_QP_RD_ATOMIC, attr->max_rd_atomic <= max_reads },
		{ IBV_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic <= max_reads },
	};

	for (size_t i = 0; i < SIM_COUNT_OF(checks); i++) {
		if ((mask & checks[i].field) && !checks[i].valid)
			return false;
	}
	return true;
}

static void store_values(struct sim_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
#define FIELD(bit, name)                                                    \
	{                                                                   \
		bit, offsetof(struct ibv_qp_attr, name), sizeof(attr->name) \
	}
	static const struct {
		int bit;
		size_t offset, size;
	} fields[] = {
		FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
		FIELD(IBV_QP_PORT, port_num),
		FIELD(IBV_QP_PKEY_INDEX, pkey_index),
		FIELD(IBV_QP_QKEY, qkey),
		FIELD(IBV_QP_AV, ah_attr),
		FIELD(IBV_QP_PATH_MTU, path_mtu),
		FIELD(IBV_QP_TIMEOUT, timeout),
		FIELD(IBV_QP_RETRY_CNT, retry_cnt),
		FIELD(IBV_QP_RNR_RETRY, rnr_retry),
		FIELD(IBV_QP_RQ_PSN, rq_psn),
		FIELD(IBV_QP_SQ_PSN, sq_psn),
		FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
		FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
		FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
		FIELD(IBV_QP_DEST_QPN, dest_qp_num),
	};
#undef FIELD

	for (size_t i = 0; i < SIM_COUNT_OF(fields); i++) {
		if (mask & fields[i].bit)
			memcpy((char *)&qp->attr + fields[i].offset,
			       (const char *)attr + fields[i].offset, fields[i].size);
	}
	qp->attr.rq_psn &= SIM_PSN_MASK;
	qp->attr.sq_psn &= SIM_PSN_MASK;
	if (mask & IBV_QP_RQ_PSN)
		qp->first_rq_psn = qp->attr.rq_psn;
	qp->has_path |= (mask & IBV_QP_AV) != 0;
}

/* Work and completions vanish. The hold on the source GID does not. */
static void reset(struct sim_qp *qp)
{
	/* With no work left, and in error already, nothing is flushed and no event is raised. */
	qp->sends.taken = qp->sends.posted;
	qp->reads.taken = qp->reads_due = qp->reads.posted;
	qp->recvs.taken = qp->recvs.posted;
	qp->unacked_count = 0;
	qp->attr.qp_state = IBV_QPS_ERR;
	sim_qp_fail(qp);
	sim_cq_purge(sim_get(SIM_CQ, qp->send_cq), qp->object.ref);
	sim_cq_purge(sim_get(SIM_CQ, qp->recv_cq), qp->object.ref);
	qp->sends.freed = qp->sends_reported = qp->sends.posted;
	qp->recvs.freed = qp->recvs.posted;
	qp->stall = 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct sim_qp *object = sim_object_of(SIM_QP, qp);
	int error = sim_begin_on(qp->context);
	enum ibv_qp_state to = attr_mask & IBV_QP_STATE ? attr->qp_state : object->attr.qp_state;

	if (!error &&
	    (!mask_is_allowed(object, to, attr_mask) || !values_are_valid(object, attr, attr_mask)))
		error = EINVAL;
	if (error)
		return sim_end_call(error);
	store_values(object, attr, attr_mask);
	if (to == IBV_QPS_RESET)
		reset(object);
	else if (to == IBV_QPS_ERR)
		sim_qp_fail(object);
	qp->state = object->attr.qp_state = to;
	object->was_in_rts = to == IBV_QPS_RTS || (object->was_in_rts && to != IBV_QPS_RESET);
	if (to != IBV_QPS_RESET)
		sim_qp_note_handshake(object);
	return sim_end_call(0);
}
