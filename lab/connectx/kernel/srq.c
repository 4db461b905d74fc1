/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. The simulator's holds only the one WQE that the adapter has fetched. */
#include <rdma/mlx5-abi.h>
#include <sys/param.h>

#include "adapter/state.h"
#include "kernel/command.h"

/* A WQE is a link and its segments, rounded up to a power of two. */
static uint32_t stride_for(uint32_t max_sge)
{
	uint32_t stride = 2 * CX_SEGMENT_SIZE;

	while (stride < (1 + max_sge) * CX_SEGMENT_SIZE)
		stride *= 2;
	return stride;
}

int cx_create_srq(struct cx_command *command)
{
	const struct ib_uverbs_create_srq *in = command->in;
	const struct mlx5_ib_create_srq *driver = command->driver_in;
	struct ib_uverbs_create_srq_resp *out = command->out;
	struct mlx5_ib_create_srq_resp *driver_out = command->driver_out;
	struct ibv_pd *pd = cx_handle(command, SIM_PD, in->pd_handle);
	struct ibv_srq *srq;

	if (!pd || in->max_wr >= CX_MAX_WR || !powerof2(in->max_wr + 1) ||
	    in->max_sge > CX_MAX_SGE + 1)
		return EINVAL;
	if (driver->flags & MLX5_SRQ_FLAG_SIGNATURE)
		return EOPNOTSUPP;
	srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, SIM_MAX_SGE, 0 } });
	if (!srq)
		return errno;
	sim_lock();
	*cx_srq_of(srq->handle) = (struct cx_srq){
		.receives = { .ring = { driver->buf_addr, in->max_wr + 1, stride_for(in->max_sge) },
			      .record = driver->db_addr },
		.user_handle = in->user_handle,
	};
	sim_unlock();
	out->srq_handle = driver_out->srqn = srq->handle;
	out->max_wr = in->max_wr;
	out->max_sge = in->max_sge;
	return 0;
}

int cx_modify_srq(struct cx_command *command)
{
	const struct ib_uverbs_modify_srq *in = command->in;
	struct cx_srq *rings = cx_srq_of(in->srq_handle);

	if (!cx_handle(command, SIM_SRQ, in->srq_handle) || in->attr_mask != IBV_SRQ_LIMIT ||
	    in->srq_limit >= rings->receives.ring.count)
		return EINVAL;
	sim_lock();
	rings->limit = in->srq_limit;
	return sim_end_call(0);
}

int cx_query_srq(struct cx_command *command)
{
	const struct ib_uverbs_query_srq *in = command->in;
	struct ib_uverbs_query_srq_resp *out = command->out;
	const struct cx_srq *rings = cx_srq_of(in->srq_handle);

	if (!cx_handle(command, SIM_SRQ, in->srq_handle))
		return EINVAL;
	sim_lock();
	out->max_wr = rings->receives.ring.count - 1;
	out->max_sge = rings->receives.ring.stride / CX_SEGMENT_SIZE - 1;
	out->srq_limit = rings->limit;
	return sim_end_call(0);
}

int cx_destroy_srq(struct cx_command *command)
{
	const struct ib_uverbs_destroy_srq *in = command->in;
	struct ib_uverbs_destroy_srq_resp *out = command->out;
	struct sim_srq_handle *srq = cx_handle(command, SIM_SRQ, in->srq_handle);

	if (!srq)
		return EINVAL;
	out->events_reported = srq->async_events;
	return ibv_destroy_srq(&srq->verbs);
}
