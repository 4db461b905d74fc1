/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/umr.h"

#include <infiniband/mlx5dv.h>

#include "core/memory.h"

static unsigned int decode_rights(uint8_t flags)
{
	return (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ ? IBV_ACCESS_REMOTE_READ
								       : 0) |
	       (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE
									: 0) |
	       (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static const char *decode_range(const struct mlx5_wqe_mkey_context_seg *context,
				struct sim_send *send)
{
	const struct mlx5_wqe_umr_klm_seg *range = (const void *)(context + 1);
	const struct sim_mr *region = sim_get(SIM_MR, be32toh(range->mkey) >> 8);
	struct ibv_mw_bind_info *info = &send->wr.bind_mw.bind_info;

	info->addr = be64toh(range->address);
	info->length = be64toh(context->len);
	info->mw_access_flags = decode_rights(context->access_flags);
	if (info->length != be32toh(range->byte_count) ||
	    (context->start_addr && context->start_addr != range->address))
		return "the window's range is not that of its translation";
	if (context->start_addr != range->address)
		info->mw_access_flags |= IBV_ACCESS_ZERO_BASED;
	if (region && !region->window_type && sim_key_of(region) == be32toh(range->mkey))
		send->region = region->object.ref;
	return NULL;
}

const char *cx_umr_decode(const void *wqe, size_t size, struct sim_send *send)
{
	const struct mlx5_wqe_ctrl_seg *ctrl = wqe;
	const struct mlx5_wqe_umr_ctrl_seg *umr = (const void *)(ctrl + 1);
	const struct mlx5_wqe_mkey_context_seg *context = (const void *)(umr + 1);
	const struct sim_mr *window = sim_get(SIM_MR, be32toh(ctrl->imm) >> 8);
	bool frees = context->free & MLX5_WQE_MKEY_CONTEXT_FREE;
	size_t needed = sizeof(*ctrl) + sizeof(*umr) + sizeof(*context) +
			(frees ? 0 : sizeof(struct mlx5_wqe_umr_klm_seg));

	if (size < needed || !(umr->flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE))
		return "a UMR needs its key's context and its translation inline";
	/* Only windows of type 2 are tied to a QP. Type 1 is freed by binding it to nothing. */
	if (frees && (be64toh(umr->mkey_mask) & MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN)) {
		send->wr.opcode = IBV_WR_LOCAL_INV;
		send->wr.invalidate_rkey = be32toh(ctrl->imm);
		return NULL;
	}
	send->wr.opcode = IBV_WR_BIND_MW;
	send->wr.bind_mw.rkey = be32toh(context->qpn_mkey);
	if (window && window->window_type)
		send->window = window->object.ref;
	return frees ? NULL : decode_range(context, send);
}
