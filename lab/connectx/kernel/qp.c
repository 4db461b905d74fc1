/* SPDX-License-Identifier: BSD-2-Clause */
/* QPs. The simulator's queues hold only the one WQE that the adapter has fetched. */
#include <rdma/mlx5-abi.h>
#include <sys/param.h>

#include "adapter/doorbell.h"
#include "adapter/engine.h"
#include "adapter/sampling.h"
#include "core/release.h"
#include "kernel/abi.h"
#include "kernel/command.h"

static int check_request(const struct ib_uverbs_create_qp *in,
			 const struct mlx5_ib_create_qp *driver)
{
	if ((in->qp_type != IBV_QPT_RC && in->qp_type != IBV_QPT_UD) ||
	    (driver->flags & MLX5_QP_FLAG_SIGNATURE) ||
	    !(driver->flags & MLX5_QP_FLAG_UAR_PAGE_INDEX))
		return EOPNOTSUPP;
	if (in->max_send_sge > CX_MAX_SGE || (!in->is_srq && in->max_recv_sge > CX_MAX_SGE) ||
	    driver->sq_wqe_count > CX_MAX_WR || !powerof2(driver->sq_wqe_count) ||
	    driver->rq_wqe_count > CX_MAX_WR || !powerof2(driver->rq_wqe_count) ||
	    driver->rq_wqe_shift > (uint32_t)__builtin_ctz(CX_MAX_RECV_WQE))
		return EINVAL;
	return 0;
}

/* The buffer has the receive ring first. */
static struct cx_qp describe_rings(const struct ib_uverbs_create_qp *in,
				   const struct mlx5_ib_create_qp *driver)
{
	const struct cx_ring receives = { driver->buf_addr, driver->rq_wqe_count,
					  1U << driver->rq_wqe_shift };

	return (struct cx_qp){
		.send_ring = { receives.address + (uint64_t)receives.count * receives.stride,
			       driver->sq_wqe_count, CX_BLOCK_SIZE },
		.receives = { .ring = receives, .record = driver->db_addr },
		.user_handle = in->user_handle,
		.page = driver->bfreg_index,
		.user_index = driver->uidx,
		.scatters = in->qp_type == IBV_QPT_RC && (driver->flags & MLX5_QP_FLAG_SCATTER_CQE),
		.signal_all = in->sq_sig_all,
	};
}

static int attach_rings(struct sim_qp *qp, struct cx_qp rings)
{
	struct sim_mr *mr;

	sim_lock();
	mr = sim_create(SIM_MR, &qp->object);
	if (!mr)
		return sim_end_call(ENOMEM);
	mr->object.internal = true;
	mr->pd = qp->pd;
	mr->addr = mr->iova = rings.send_ring.address;
	mr->len = (uint64_t)rings.send_ring.count * rings.send_ring.stride;
	rings.ring_mr = mr->object.ref;
	rings.ref = qp->object.ref;
	*cx_qp_of(rings.ref) = rings;
	return sim_end_call(0);
}

int cx_create_qp(struct cx_command *command)
{
	const struct ib_uverbs_create_qp *in = command->in;
	struct ibv_pd *pd = cx_handle(command, SIM_PD, in->pd_handle);
	struct ibv_qp_init_attr attr = {
		.send_cq = cx_handle(command, SIM_CQ, in->send_cq_handle),
		.recv_cq = cx_handle(command, SIM_CQ, in->recv_cq_handle),
		.srq = in->is_srq ? cx_handle(command, SIM_SRQ, in->srq_handle) : NULL,
		.cap = { 1, 1, SIM_MAX_SGE, SIM_MAX_SGE, 0 },
		.qp_type = in->qp_type,
	};
	int error =
		!pd || (in->is_srq && !attr.srq) ? EINVAL : check_request(in, command->driver_in);
	struct ibv_qp *qp = error ? NULL : ibv_create_qp(pd, &attr);

	if (!qp)
		return error ? error : errno;
	error = attach_rings(sim_object_of(SIM_QP, qp), describe_rings(in, command->driver_in));
	if (error) {
		ibv_destroy_qp(qp);
		return error;
	}
	*(struct ib_uverbs_create_qp_resp *)command->out = (struct ib_uverbs_create_qp_resp){
		.qp_handle = qp->handle,
		.qpn = qp->qp_num,
		.max_send_wr = in->max_send_wr,
		.max_recv_wr = in->max_recv_wr,
		.max_send_sge = in->max_send_sge,
		.max_recv_sge = in->max_recv_sge,
		.max_inline_data = in->max_inline_data,
	};
	return 0;
}

/* An adapter would long since have started on the work that was rung before a command. */
static void catch_up(const struct ibv_qp *qp)
{
	sim_lock();
	cx_sample_pages(0);
	cx_doorbell_settle(sim_object_of(SIM_QP, qp));
	cx_engine_run(sim_object_of(SIM_QP, qp));
	sim_unlock();
}

/* The extended command begins with the plain one. */
int cx_modify_qp(struct cx_command *command)
{
	const struct ib_uverbs_modify_qp *in = command->in;
	struct ibv_qp *qp = cx_handle(command, SIM_QP, in->qp_handle);
	struct ibv_qp_attr attr = { .ah_attr = cx_path_from_dest(&in->dest) };
	int error;

	if (!qp)
		return EINVAL;
	CX_COPY_QP_ATTRIBUTES(&attr, in);
	catch_up(qp);
	error = ibv_modify_qp(qp, &attr, (int)in->attr_mask);
	if (error)
		return error;
	sim_lock();
	if (qp->state == IBV_QPS_RESET) {
		cx_qp_of(qp->handle)->sends = (struct cx_sends){ 0 };
		cx_qp_of(qp->handle)->receives.fetched = 0;
	}
	cx_engine_run(sim_object_of(SIM_QP, qp));
	return sim_end_call(0);
}

/* The library knows the send queue's sizes itself. */
int cx_query_qp(struct cx_command *command)
{
	const struct ib_uverbs_query_qp *in = command->in;
	struct ib_uverbs_query_qp_resp *out = command->out;
	struct ibv_qp *qp = cx_handle(command, SIM_QP, in->qp_handle);
	struct ibv_qp_init_attr unused;
	const struct cx_qp *rings;
	struct ibv_qp_attr attr;
	int error = qp ? ibv_query_qp(qp, &attr, (int)in->attr_mask, &unused) : EINVAL;

	if (error)
		return error;
	rings = cx_qp_of(qp->handle);
	CX_COPY_QP_ATTRIBUTES(out, &attr);
	out->dest = cx_path_to_dest(&attr.ah_attr);
	out->max_recv_wr = rings->receives.ring.count;
	out->max_recv_sge = rings->receives.ring.stride / CX_SEGMENT_SIZE;
	out->sq_sig_all = rings->signal_all;
	return 0;
}

int cx_destroy_qp(struct cx_command *command)
{
	const struct ib_uverbs_destroy_qp *in = command->in;
	struct ib_uverbs_destroy_qp_resp *out = command->out;
	struct sim_qp_handle *qp = cx_handle(command, SIM_QP, in->qp_handle);
	sim_ref ring_mr;
	int error;

	if (!qp)
		return EINVAL;
	catch_up(&qp->verbs);
	ring_mr = cx_qp_of(in->qp_handle)->ring_mr;
	out->events_reported = qp->async_events;
	error = ibv_destroy_qp(&qp->verbs);
	if (error)
		return error;
	sim_lock();
	sim_release(SIM_MR, sim_get(SIM_MR, ring_mr));
	return sim_end_call(0);
}
