/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads mlx5 send WQEs, and turns them into the simulator's work requests. */
#ifndef KEEL_CONNECTX_ADAPTER_WQE_H
#define KEEL_CONNECTX_ADAPTER_WQE_H

#include <infiniband/mlx5dv.h>

#include "adapter/state.h"

/* A copy of one WQE, which may wrap in its ring. */
struct cx_wqe {
	uint16_t index, blocks;
	uint32_t size; /* in bytes, without the rest of the last block */
	union {
		struct mlx5_wqe_ctrl_seg ctrl;
		_Alignas(uint64_t) uint8_t bytes[CX_MAX_SEND_WQE];
	};
};

static inline uint16_t cx_ctrl_index(const struct mlx5_wqe_ctrl_seg *ctrl)
{
	return be32toh(ctrl->opmod_idx_opcode) >> 8;
}

static inline uint8_t cx_ctrl_opcode(const struct mlx5_wqe_ctrl_seg *ctrl)
{
	return be32toh(ctrl->opmod_idx_opcode);
}

static inline uint32_t cx_ctrl_qp(const struct mlx5_wqe_ctrl_seg *ctrl)
{
	return be32toh(ctrl->qpn_ds) >> 8;
}

/* In a data segment, a count of 0 means 2 GiB. */
static inline struct ibv_sge cx_sge_of(const struct mlx5_wqe_data_seg *segment)
{
	return (struct ibv_sge){ be64toh(segment->addr),
				 segment->byte_count ? be32toh(segment->byte_count) : 1U << 31,
				 be32toh(segment->lkey) };
}

/* False if the ring has gone. */
bool cx_wqe_read(struct cx_wqe *wqe, const struct sim_qp *qp, uint16_t index);

/*
 * Returns what is malformed, or NULL. In either case `wr_id` is the WQE's opcode above its 16-bit
 * index. `send` has room for SIM_MAX_SGE segments.
 */
const char *cx_wqe_decode(const struct cx_wqe *wqe, const struct sim_qp *qp, struct sim_send *send);

#endif
