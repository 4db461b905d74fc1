/* SPDX-License-Identifier: BSD-2-Clause */
/* Work requests and their completions, as every data path takes them. */
#ifndef KEEL_NIC_WORK_H
#define KEEL_NIC_WORK_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/* How work is posted to a queue, and how its completions are read. */
enum keel_dp_kind {
	KEEL_DP_VERBS,
	KEEL_DP_EXTENDED, /* as KEEL_DP_VERBS, but a keel_dp_request goes by ibv_wr_*() */
	KEEL_DP_DIRECT,	  /* by keel itself, in nic/mlx5/ */
};

/* What the wr_id of every work request points to. */
struct keel_work {
	/*
	 * For a send queue, only the completion's `status` is set. A receive on an RC QP also has
	 * `qp_num`; and if it has succeeded `opcode`, `byte_len`, `wc_flags` and what those name.
	 */
	void (*done)(struct keel_work *work, const struct ibv_wc *wc);
};

/* A send, write or read of one buffer, which is not empty. It has a doorbell of its own. */
struct keel_dp_request {
	struct keel_work *work;
	enum ibv_wr_opcode opcode; /* with no immediate data */
	bool is_inline, signaled, solicited, fenced;
	const void *data;
	uint32_t len;
	uint32_t lkey;
	uint64_t remote_addr;
	uint32_t rkey; /* also for IBV_WR_SEND_WITH_INV */
};

static inline bool keel_dp_is_rdma(const struct keel_dp_request *request)
{
	return request->opcode == IBV_WR_RDMA_WRITE || request->opcode == IBV_WR_RDMA_READ;
}

#endif
