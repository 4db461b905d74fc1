/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/qp.h"

#include <stdlib.h>

#include "nic/cause.h"
#include "nic/datapath.h"
#include "nic/ece.h"
#include "nic/extended.h"
#include "nic/inline.h"
#include "nic/limits.h"
#include "nic/queues.h"
#include "nic/self_test.h"
#include "nic/tuning.h"
#include "util/clock.h"
#include "util/log.h"

#define DRAIN_INTERVAL (KEEL_MILLISECOND / 2)
/* Not every driver announces the last receive that a QP took from its SRQ. */
#define LAST_RECEIVE_WAIT (100 * KEEL_MILLISECOND)
/* A failed device flushes nothing. */
#define DRAIN_LIMIT (2 * KEEL_SECOND)

static void handle_event(struct keel_async_sink *sink, enum ibv_event_type type)
{
	struct keel_qp *qp = keel_container_of(sink, struct keel_qp, sink);

	/* rxe raises nothing else for a failed QP. */
	if (type == IBV_EVENT_QP_LAST_WQE_REACHED)
		qp->took_last_receive = true;
	if (!qp->retiring)
		qp->ops->broken(qp, type == IBV_EVENT_QP_FATAL ? KEEL_CAUSE_DEVICE
							       : IBV_WC_WR_FLUSH_ERR);
}

static int enter_state(struct ibv_qp *verbs, enum ibv_qp_state state, int mask)
{
	return -abs(ibv_modify_qp(verbs, &(struct ibv_qp_attr){ .qp_state = state },
				  IBV_QP_STATE | mask));
}

void keel_qp_halt(struct keel_qp *qp)
{
	qp->retiring = true;
	if (qp->verbs)
		enter_state(qp->verbs, IBV_QPS_ERR, 0);
}

static void drain_wr_done(struct keel_work *work, const struct ibv_wc *wc)
{
	keel_container_of(work, struct keel_qp, drain_wr)->flushed = true;
}

/* The drain WR is flushed behind all other work of the QP. */
static void post_drain_wr(struct keel_qp *qp)
{
	struct ibv_send_wr wr = {
		.wr_id = (uintptr_t)&qp->drain_wr,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
	};

	qp->drain_wr_posted = !keel_dp_post_send(qp, &wr);
	/* irdma flushes only what is queued when the error state is set, so set it again. */
	keel_qp_halt(qp);
}

static void collect_flushed_work(struct keel_qp *qp, bool receives_are_over)
{
	/*
	 * libmlx5 refuses every send on a QP that has never been in RTS, which has none to flush.
	 */
	bool flushes_drain_wr = !keel_nic_has_quirk(qp->nic, KEEL_QUIRK_NO_LATE_FLUSH) &&
				(qp->reached_rts || qp->nic->caps.iwarp);

	if (flushes_drain_wr && receives_are_over && !qp->drain_wr_posted)
		post_drain_wr(qp);
	keel_poller_drain(qp->poller);
	/* Then all was flushed by the time that keel_qp_halt() returned. */
	if (!flushes_drain_wr)
		qp->flushed = receives_are_over;
}

bool keel_qp_query_final_psn(struct ibv_qp *verbs, uint32_t *psn)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (ibv_query_qp(verbs, &attr, IBV_QP_STATE | IBV_QP_RQ_PSN, &init) ||
	    attr.qp_state != IBV_QPS_ERR)
		return false;
	*psn = attr.rq_psn & KEEL_PSN_MASK;
	return true;
}

static int32_t count_packets_taken(const struct keel_qp *qp)
{
	uint32_t psn;

	/* It never came as far as RTR. */
	if (!qp->live || (!qp->mtu && !qp->nic->caps.iwarp))
		return 0;
	if (!qp->flushed || !qp->nic->self_test.counts_packets ||
	    !keel_qp_query_final_psn(qp->verbs, &psn))
		return -1;
	return (int32_t)((psn - qp->first_psn) & KEEL_PSN_MASK);
}

static void destroy_verbs(void *argument)
{
	struct ibv_qp *verbs = argument;
	int ret = abs(ibv_destroy_qp(verbs));

	if (ret)
		verbs->qp_context = NULL;
	/* EIO is from a device that has been removed, and has taken the QP with it. */
	if (ret && ret != EIO)
		keel_warn(EP_CTRL, "%s: a QP cannot be destroyed, and is left in error: %s",
			  ibv_get_device_name(verbs->context->device), fi_strerror(ret));
}

static void forget_verbs(struct keel_qp *qp)
{
	keel_mlx5_release_qp(&qp->mlx5);
	qp->poller->qps--;
	qp->verbs = NULL;
}

/* So that the domain's other peers go on. False if the owner has destroyed it meanwhile. */
static bool destroy_unlocked(struct keel_qp *qp)
{
	struct ibv_qp *verbs = qp->verbs;

	qp->ops->destroying(qp);
	forget_verbs(qp);
	return keel_reactor_call_unlocked(qp->nic->reactor, qp, destroy_verbs, verbs);
}

static void continue_retiring(struct keel_timer *timer)
{
	struct keel_qp *qp = keel_container_of(timer, struct keel_qp, timer);
	uint64_t waited = keel_reactor_now(qp->nic->reactor) - qp->retiring_since;

	if (qp->live && !qp->nic->failed) {
		collect_flushed_work(qp, !qp->verbs->srq || qp->took_last_receive ||
						 waited > LAST_RECEIVE_WAIT);
		if (!qp->flushed && waited < DRAIN_LIMIT) {
			keel_timer_start(timer, qp->nic->reactor, DRAIN_INTERVAL);
			return;
		}
	}
	qp->packets_taken = count_packets_taken(qp);
	if (qp->flushed && qp->ops->allows_gap && qp->verbs->srq &&
	    keel_nic_has_quirk(qp->nic, KEEL_QUIRK_DESTROY_BLOCKS) && !destroy_unlocked(qp))
		return;
	keel_qp_destroy(qp);
	qp->ops->retired(qp);
}

static int enter_init(struct ibv_qp *verbs, const struct keel_qp_attr *wanted)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = wanted->port,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		.pkey_index = wanted->pkey_index,
		.qkey = wanted->qkey,
	};
	int mask = IBV_QP_STATE | IBV_QP_PORT;

	/* rdma_cm adds the right to atomics when it connects the QP. */
	if (wanted->type != IBV_QPT_RAW_PACKET)
		mask |= wanted->type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
	/* A reliable QP's partition is set again when rdma_cm has found the path. */
	if (wanted->type != IBV_QPT_RAW_PACKET &&
	    verbs->context->device->transport_type != IBV_TRANSPORT_IWARP)
		mask |= IBV_QP_PKEY_INDEX;
	return -abs(ibv_modify_qp(verbs, &attr, mask));
}

static int start(struct ibv_qp *verbs, const struct keel_qp_attr *attr)
{
	int ret = enter_init(verbs, attr);

	if (ret || attr->type == IBV_QPT_RC)
		return ret;
	ret = enter_state(verbs, IBV_QPS_RTR, 0);
	return ret ? ret
		   : enter_state(verbs, IBV_QPS_RTS, attr->type == IBV_QPT_UD ? IBV_QP_SQ_PSN : 0);
}

int keel_qp_connect(struct keel_qp *qp, struct rdma_cm_id *id,
		    const struct rdma_conn_param *accepted, uint8_t max_mtu)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };
	/* Older kernels set bits of their own above these, which they then refuse. */
	const int public_mask = (IBV_QP_DEST_QPN << 1) - 1;

	qp->live = true;
	keel_ece_adopt(id, qp->verbs);
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(states); i++) {
		struct ibv_qp_attr attr = { .qp_state = states[i] };
		int mask, ret;

		if (rdma_init_qp_attr(id, &attr, &mask))
			return keel_errno();
		keel_tuning_apply_to_qp(qp->nic, &attr);
		if (max_mtu && attr.path_mtu > max_mtu)
			attr.path_mtu = max_mtu;
		if (accepted) {
			attr.max_dest_rd_atomic = accepted->responder_resources;
			attr.max_rd_atomic = accepted->initiator_depth;
		}
		ret = ibv_modify_qp(qp->verbs, &attr, mask & public_mask);
		if (ret)
			return -abs(ret);
		if (mask & IBV_QP_PATH_MTU) {
			qp->mtu = 128U << attr.path_mtu;
			qp->first_psn = attr.rq_psn;
		}
	}
	qp->reached_rts = true;
	return 0;
}

int keel_qp_prepare_scratch(struct keel_qp *qp, struct keel_remote_scratch peer)
{
	if (!peer.rkey && !keel_nic_has_quirk(qp->nic, KEEL_QUIRK_NO_EMPTY_READ))
		return 0;
	qp->peer_scratch = peer;
	return keel_nic_open_scratch(qp->nic);
}

void keel_qp_prepare_empty_read(const struct keel_qp *qp, struct ibv_send_wr *wr)
{
	const struct keel_remote_scratch *source = &qp->peer_scratch;
	const struct ibv_mr *sink = qp->nic->scratch;

	wr->opcode = IBV_WR_RDMA_READ;
	wr->num_sge = source->rkey || keel_nic_has_quirk(qp->nic, KEEL_QUIRK_NO_EMPTY_READ);
	if (!wr->num_sge)
		return;
	/* siw reads a first segment even if there is none. It may be empty, if the peer agrees. */
	wr->sg_list[0] = (struct ibv_sge){ (uintptr_t)sink->addr, source->rkey != 0, sink->lkey };
	wr->wr.rdma.remote_addr = source->addr;
	wr->wr.rdma.rkey = source->rkey;
}

bool keel_qp_refuses_late_work(const struct keel_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	/* An iWARP QP that is closing shows as SQD or SQE. */
	return keel_nic_has_quirk(qp->nic, KEEL_QUIRK_NO_LATE_FLUSH) &&
	       !ibv_query_qp(qp->verbs, &attr, IBV_QP_STATE, &init) && attr.qp_state > IBV_QPS_RTS;
}

int keel_qp_explain_refusal(const struct keel_qp *qp, int error)
{
	/* libsiw passes on a failed system call, which may come before the state has changed. */
	if (error == -1)
		error = errno;
	if (error == ENOTCONN || keel_qp_refuses_late_work(qp))
		return IBV_WC_WR_FLUSH_ERR;
	keel_warn(EP_DATA, "%s refused a work request, which fails its QP: %s", qp->nic->caps.name,
		  fi_strerror(abs(error)));
	return KEEL_CAUSE_DEVICE;
}

int keel_qp_restart(struct keel_qp *qp, const struct keel_qp_attr *attr)
{
	int ret = enter_state(qp->verbs, IBV_QPS_RESET, 0);

	/* Some drivers leave its completions in the queue. */
	keel_poller_drain(qp->poller);
	if (!ret)
		ret = start(qp->verbs, attr);
	qp->retiring = ret;
	return ret;
}

void keel_qp_init(struct keel_qp *qp, struct keel_poller *poller, const struct keel_qp_ops *ops)
{
	*qp = (struct keel_qp){ .ops = ops,
				.poller = poller,
				.nic = poller->nic,
				.sink.event = handle_event,
				.drain_wr.done = drain_wr_done };
	keel_timer_init(&qp->timer, continue_retiring);
}

int keel_qp_create(struct keel_qp *qp, const struct keel_qp_attr *attr,
		   const struct keel_qp_ops *ops)
{
	uint32_t recv_sge = attr->max_recv_sge ? attr->max_recv_sge : attr->max_sge;
	struct keel_nic *nic = attr->cq->nic;
	const struct keel_qp_factory factory = {
		.create = attr->cq->kind == KEEL_DP_EXTENDED ? keel_extended_create_qp
							     : ibv_create_qp,
		.destroy = ibv_destroy_qp,
		.pd = attr->type == IBV_QPT_RC ? nic->dp.pd : nic->pd,
		.nic = nic,
	};
	struct ibv_qp_init_attr init = {
		.qp_context = &qp->sink,
		.send_cq = attr->cq->cq,
		.recv_cq = (attr->recv_cq ? attr->recv_cq : attr->cq)->cq,
		.srq = attr->srq ? attr->srq->verbs : NULL,
		.qp_type = attr->type,
		.cap.max_send_wr = attr->send_depth + 1, /* for the drain WR */
		.cap.max_recv_wr = attr->srq ? 0 : attr->recv_depth,
		.cap.max_send_sge = attr->max_sge,
		.cap.max_recv_sge = attr->srq ? 0 : recv_sge,
		.cap.max_inline_data = keel_self_test_allows_inline(nic) ? attr->inline_size : 0,
	};
	int ret;

	keel_qp_init(qp, attr->cq->poller, ops);
	qp->nic = nic;
	qp->kind = attr->cq->kind;
	qp->verbs = keel_inline_create_qp(&factory, &nic->caps, &init);
	qp->poller->qps += !!qp->verbs;
	ret = qp->verbs ? start(qp->verbs, attr) : keel_errno();
	if (!ret && qp->kind == KEEL_DP_DIRECT)
		ret = keel_mlx5_adopt_qp(&qp->mlx5, &nic->dp.mlx5, qp->verbs,
					 attr->srq ? &attr->srq->mlx5 : NULL);
	if (ret) {
		keel_qp_discard(qp);
		return keel_limits_explain(nic, KEEL_RESOURCE_QP, keel_qp_bytes(&init.cap), ret);
	}
	qp->max_inline = init.cap.max_inline_data;
	return 0;
}

void keel_qp_retire(struct keel_qp *qp)
{
	if (qp->retiring)
		return;
	keel_qp_halt(qp);
	qp->retiring_since = keel_reactor_now(qp->nic->reactor);
	keel_timer_start(&qp->timer, qp->nic->reactor, 0);
}

void keel_qp_discard(struct keel_qp *qp)
{
	if (!qp->verbs)
		return;
	destroy_verbs(qp->verbs);
	forget_verbs(qp);
}

void keel_qp_destroy(struct keel_qp *qp)
{
	if (qp->retiring) {
		keel_timer_stop(&qp->timer);
		keel_reactor_cancel_call(qp->nic->reactor, qp);
	}
	if (!qp->verbs)
		return;
	if (!qp->retiring)
		keel_qp_halt(qp);
	keel_poller_drain(qp->poller);
	if (qp->ops->destroying)
		qp->ops->destroying(qp);
	destroy_verbs(qp->verbs);
	keel_mlx5_note_destroyed(&qp->mlx5);
	/* Other drivers leave the QP's completions in the queue, pointing at its owner. */
	keel_poller_drain(qp->poller);
	forget_verbs(qp);
}
