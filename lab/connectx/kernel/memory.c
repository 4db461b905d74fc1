/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, and what belongs to one: regions, windows and address handles. */
#include <rdma/mlx5-abi.h>
#include <string.h>

#include "core/port.h"
#include "kernel/abi.h"
#include "kernel/command.h"

int cx_alloc_pd(struct cx_command *command)
{
	struct ib_uverbs_alloc_pd_resp *out = command->out;
	struct mlx5_ib_alloc_pd_resp *driver = command->driver_out;
	struct ibv_pd *pd = ibv_alloc_pd(command->context);

	if (!pd)
		return errno;
	out->pd_handle = driver->pdn = pd->handle;
	return 0;
}

int cx_dealloc_pd(struct cx_command *command)
{
	const struct ib_uverbs_dealloc_pd *in = command->in;
	struct ibv_pd *pd = cx_handle(command, SIM_PD, in->pd_handle);

	return pd ? ibv_dealloc_pd(pd) : EINVAL;
}

int cx_reg_mr(struct cx_command *command)
{
	const struct ib_uverbs_reg_mr *in = command->in;
	struct ib_uverbs_reg_mr_resp *out = command->out;
	struct ibv_pd *pd = cx_handle(command, SIM_PD, in->pd_handle);
	struct ibv_mr *mr;

	if (!pd)
		return EINVAL;
	if (in->access_flags & IBV_ACCESS_ON_DEMAND)
		return EOPNOTSUPP;
	mr = ibv_reg_mr_iova2(pd, (void *)(uintptr_t)in->start, in->length, in->hca_va,
			      in->access_flags);
	if (!mr)
		return errno;
	*out = (struct ib_uverbs_reg_mr_resp){ .mr_handle = mr->handle,
					       .lkey = mr->lkey,
					       .rkey = mr->rkey };
	return 0;
}

static void *find_key_holder(const struct cx_command *command, uint32_t number, bool window)
{
	const struct sim_mr *mr = sim_get(SIM_MR, number);

	return mr && !!mr->window_type == window ? cx_handle(command, SIM_MR, number) : NULL;
}

int cx_dereg_mr(struct cx_command *command)
{
	const struct ib_uverbs_dereg_mr *in = command->in;
	struct ibv_mr *mr = find_key_holder(command, in->mr_handle, false);

	return mr ? ibv_dereg_mr(mr) : EINVAL;
}

int cx_alloc_mw(struct cx_command *command)
{
	const struct ib_uverbs_alloc_mw *in = command->in;
	struct ib_uverbs_alloc_mw_resp *out = command->out;
	struct ibv_pd *pd = cx_handle(command, SIM_PD, in->pd_handle);
	struct ibv_mw *mw = pd ? ibv_alloc_mw(pd, in->mw_type) : NULL;

	if (!mw)
		return pd ? errno : EINVAL;
	out->mw_handle = mw->handle;
	out->rkey = mw->rkey;
	return 0;
}

int cx_dealloc_mw(struct cx_command *command)
{
	const struct ib_uverbs_dealloc_mw *in = command->in;
	struct ibv_mw *mw = find_key_holder(command, in->mw_handle, true);

	return mw ? ibv_dealloc_mw(mw) : EINVAL;
}

/* The library asks only on RoCE, to learn the peer's MAC. */
int cx_create_ah(struct cx_command *command)
{
	const struct ib_uverbs_create_ah *in = command->in;
	struct ib_uverbs_create_ah_resp *out = command->out;
	struct mlx5_ib_create_ah_resp *driver = command->driver_out;
	struct ibv_pd *pd = cx_handle(command, SIM_PD, in->pd_handle);
	struct ibv_ah_attr path = cx_path_from_abi(&in->attr);
	struct ibv_ah *ah = pd ? ibv_create_ah(pd, &path) : NULL;

	if (!ah)
		return pd ? errno : EINVAL;
	out->ah_handle = ah->handle;
	driver->response_length = sizeof(*driver);
	memcpy(driver->dmac, sim_port_get(0, 1)->mac, sizeof(driver->dmac));
	return 0;
}

int cx_destroy_ah(struct cx_command *command)
{
	const struct ib_uverbs_destroy_ah *in = command->in;
	struct ibv_ah *ah = cx_handle(command, SIM_AH, in->ah_handle);

	return ah ? ibv_destroy_ah(ah) : EINVAL;
}
