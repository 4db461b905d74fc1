/* SPDX-License-Identifier: BSD-2-Clause */
#include "extended.h"

#include "../common/check.h"

static _Thread_local struct {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
} pending;

static void start(struct ibv_qp_ex *qp)
{
	pending.wr = (struct ibv_send_wr){ 0 };
}

static void begin(const struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
	require(!pending.wr.sg_list);
	pending.wr.wr_id = qp->wr_id;
	pending.wr.opcode = opcode;
	pending.wr.send_flags = qp->wr_flags;
	pending.wr.sg_list = &pending.sge;
}

static void send_message(struct ibv_qp_ex *qp)
{
	begin(qp, IBV_WR_SEND);
}

static void send_and_invalidate(struct ibv_qp_ex *qp, uint32_t rkey)
{
	begin(qp, IBV_WR_SEND_WITH_INV);
	pending.wr.invalidate_rkey = rkey;
}

static void rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
	begin(qp, IBV_WR_RDMA_WRITE);
	pending.wr.wr.rdma.rkey = rkey;
	pending.wr.wr.rdma.remote_addr = remote_addr;
}

static void rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
	rdma_write(qp, rkey, remote_addr);
	pending.wr.opcode = IBV_WR_RDMA_READ;
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t len)
{
	pending.sge = (struct ibv_sge){ addr, len, lkey };
	pending.wr.num_sge = 1;
}

static void set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t len)
{
	set_sge(qp, 0, (uintptr_t)addr, len);
	pending.wr.send_flags |= IBV_SEND_INLINE;
}

static int complete(struct ibv_qp_ex *qp)
{
	struct ibv_send_wr *bad_wr;

	require(pending.wr.sg_list);
	return ibv_post_send(&qp->qp_base, &pending.wr, &bad_wr);
}

void extended_post_by_lists(struct ibv_qp_ex *qp)
{
	qp->wr_start = start;
	qp->wr_send = send_message;
	qp->wr_send_inv = send_and_invalidate;
	qp->wr_rdma_write = rdma_write;
	qp->wr_rdma_read = rdma_read;
	qp->wr_set_sge = set_sge;
	qp->wr_set_inline_data = set_inline_data;
	qp->wr_complete = complete;
}
