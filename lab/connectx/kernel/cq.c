/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues and their channels. */
#include <rdma/mlx5-abi.h>
#include <sys/param.h>

#include "adapter/dma.h"
#include "adapter/state.h"
#include "kernel/command.h"
#include "kernel/events.h"

/* The simulator's CQ holds completions only until they are written to the ring. */
enum {
	STAGED_COMPLETIONS = 256
};

int cx_create_comp_channel(struct cx_command *command)
{
	struct ib_uverbs_create_comp_channel_resp *out = command->out;
	struct ibv_comp_channel *channel = ibv_create_comp_channel(command->context);

	if (!channel)
		return errno;
	out->fd = channel->fd;
	return cx_file_add(channel->fd, &cx_channel_ops, channel);
}

/* No arming has this value, so sampling can tell the first one from the library's initial 0. */
static void attach_ring(const struct ibv_cq *cq, struct cx_cq rings)
{
	rings.ref = cq->handle;
	rings.last_arming = UINT32_MAX;
	sim_lock();
	cx_dma_write(sim_object_of(SIM_CQ, cq), rings.record + sizeof(uint32_t), &rings.last_arming,
		     sizeof(rings.last_arming));
	*cx_cq_of(cq->handle) = rings;
	sim_unlock();
}

/* The plain command's response is the start of the extended one's. */
static int create_cq(struct cx_command *command, const struct ib_uverbs_ex_create_cq *in)
{
	const struct mlx5_ib_create_cq *driver = command->driver_in;
	struct ib_uverbs_ex_create_cq_resp *out = command->out;
	struct mlx5_ib_create_cq_resp *driver_out = command->driver_out;
	struct ibv_comp_channel *channel = cx_file_object(in->comp_channel, &cx_channel_ops);
	struct ibv_cq *cq;

	if (in->cqe > CX_MAX_CQE || !powerof2(in->cqe + 1) || (in->comp_channel >= 0 && !channel) ||
	    (driver->cqe_size != 64 && driver->cqe_size != 128))
		return EINVAL;
	if (driver->cqe_comp_en || (in->flags & ~IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN))
		return EOPNOTSUPP;
	cq = ibv_create_cq(command->context, STAGED_COMPLETIONS, NULL, channel,
			   (int)in->comp_vector);
	if (!cq)
		return errno;
	attach_ring(cq, (struct cx_cq){ .ring = { driver->buf_addr, in->cqe + 1, driver->cqe_size },
					.record = driver->db_addr,
					.user_handle = in->user_handle,
					.ignores_overrun = in->flags });
	out->base.cq_handle = driver_out->cqn = cq->handle;
	out->base.cqe = in->cqe;
	out->response_length = sizeof(*out);
	return 0;
}

int cx_create_cq(struct cx_command *command)
{
	const struct ib_uverbs_create_cq *in = command->in;

	return create_cq(command,
			 &(struct ib_uverbs_ex_create_cq){ .user_handle = in->user_handle,
							   .cqe = in->cqe,
							   .comp_vector = in->comp_vector,
							   .comp_channel = in->comp_channel });
}

int cx_create_cq_ex(struct cx_command *command)
{
	return create_cq(command, command->in);
}

int cx_destroy_cq(struct cx_command *command)
{
	const struct ib_uverbs_destroy_cq *in = command->in;
	struct ib_uverbs_destroy_cq_resp *out = command->out;
	struct sim_cq_handle *cq = cx_handle(command, SIM_CQ, in->cq_handle);

	if (!cq)
		return EINVAL;
	out->comp_events_reported = cq->completion_events;
	out->async_events_reported = cq->async_events;
	return ibv_destroy_cq(&cq->verbs);
}
