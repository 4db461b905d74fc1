/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/mlx5/poll.h"

#include "util/iov.h"

enum {
	ARM_SEQUENCE_SHIFT = 28, /* the adapter ignores a request that repeats an answered one */
	ARM_SEQUENCES = 4,
	MOST_IN_CQE = 32,
};

/* A posted receive. `segment` is NULL if its QP is gone. */
struct receive {
	struct keel_work *work;
	const struct mlx5_wqe_data_seg *segment, *end;
};

void keel_mlx5_arm(struct keel_mlx5_cq *cq, bool solicited_only)
{
	uint32_t request = cq->events % ARM_SEQUENCES << ARM_SEQUENCE_SHIFT |
			   (solicited_only ? MLX5_CQ_DB_REQ_NOT_SOL : MLX5_CQ_DB_REQ_NOT) |
			   (cq->consumed & KEEL_MLX5_NUMBER_MASK);

	cq->record[KEEL_MLX5_ARM_RECORD] = htobe32(request);
	keel_mlx5_order_doorbell();
	*(volatile uint64_t *)(cq->uar + MLX5_CQ_DOORBELL) =
		htobe64((uint64_t)request << 32 | cq->number);
	keel_mlx5_order_doorbell();
}

static enum ibv_wc_status status_of(const struct mlx5_cqe64 *cqe)
{
	static const uint8_t statuses[] = {
		[MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = IBV_WC_LOC_LEN_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = IBV_WC_LOC_QP_OP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = IBV_WC_LOC_PROT_ERR,
		[MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = IBV_WC_WR_FLUSH_ERR,
		[MLX5_CQE_SYNDROME_MW_BIND_ERR] = IBV_WC_MW_BIND_ERR,
		[MLX5_CQE_SYNDROME_BAD_RESP_ERR] = IBV_WC_BAD_RESP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR] = IBV_WC_LOC_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = IBV_WC_REM_OP_ERR,
		[MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR] = IBV_WC_RNR_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR] = IBV_WC_REM_ABORT_ERR,
	};
	uint8_t syndrome = ((const struct mlx5_err_cqe *)cqe)->syndrome;

	return syndrome < sizeof(statuses) && statuses[syndrome] ? statuses[syndrome]
								 : IBV_WC_GENERAL_ERR;
}

static struct receive take_receive(struct keel_mlx5_qp *qp, const struct mlx5_cqe64 *cqe)
{
	struct keel_mlx5_rq *rq = &qp->rq;
	size_t index;

	if (qp->srq) {
		index = be16toh(cqe->wqe_counter);
		return (struct receive){ keel_mlx5_free_srq_wqe(qp->srq, cqe->wqe_counter),
					 (const void *)(keel_mlx5_srq_wqe(qp->srq, index) + 1),
					 (const void *)keel_mlx5_srq_wqe(qp->srq, index + 1) };
	}
	index = rq->completed++ & rq->mask;
	if (unlikely(!rq->ring))
		return (struct receive){ .work = rq->work[index] };
	return (struct receive){ rq->work[index], (const void *)(rq->ring + (index << rq->shift)),
				 (const void *)(rq->ring + ((index + 1) << rq->shift)) };
}

/* The adapter has left a short message in the CQE, and has not written to the buffers. */
static enum ibv_wc_status scatter(struct receive receive, const char *data, size_t len)
{
	if (!receive.segment)
		return IBV_WC_WR_FLUSH_ERR;
	if (len > MOST_IN_CQE)
		return IBV_WC_GENERAL_ERR;
	for (; len && receive.segment < receive.end && receive.segment->byte_count;
	     receive.segment++) {
		size_t step = keel_min(len, be32toh(receive.segment->byte_count));

		keel_copy_tiny((char *)(uintptr_t)be64toh(receive.segment->addr), data, step);
		data += step;
		len -= step;
	}
	return len ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
}

static void describe_receive(struct ibv_wc *wc, const struct mlx5_cqe64 *cqe)
{
	unsigned int opcode = cqe->op_own >> 4;

	wc->opcode = opcode == MLX5_CQE_RESP_WR_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	wc->byte_len = be32toh(cqe->byte_cnt);
	wc->wc_flags = 0;
	if (opcode == MLX5_CQE_RESP_SEND_INV) {
		wc->wc_flags = IBV_WC_WITH_INV;
		wc->invalidated_rkey = be32toh(cqe->imm_inval_pkey);
	} else if (opcode != MLX5_CQE_RESP_SEND) {
		wc->wc_flags = IBV_WC_WITH_IMM;
		wc->imm_data = cqe->imm_inval_pkey;
	}
}

static KEEL_NOINLINE void complete_with_wc(struct keel_mlx5_qp *qp, const struct mlx5_cqe64 *cqe)
{
	struct ibv_wc wc = { .qp_num = qp->number };
	unsigned int opcode = cqe->op_own >> 4;
	struct receive receive;

	if (unlikely(opcode == MLX5_CQE_REQ_ERR)) {
		struct keel_work *work = qp->sq.work[be16toh(cqe->wqe_counter) & qp->sq.mask];

		wc.status = status_of(cqe);
		work->done(work, &wc);
		return;
	}
	receive = take_receive(qp, cqe);
	if (unlikely(opcode == MLX5_CQE_RESP_ERR)) {
		wc.status = status_of(cqe);
	} else {
		describe_receive(&wc, cqe);
		if (cqe->op_own & MLX5_INLINE_SCATTER_32)
			wc.status = scatter(receive, (const char *)cqe, wc.byte_len);
	}
	receive.work->done(receive.work, &wc);
}

void keel_mlx5_complete(struct keel_mlx5_qp *qp, const struct mlx5_cqe64 *cqe)
{
	if (cqe->op_own >> 4 == MLX5_CQE_RESP_SEND_INV && qp->recv_invalidating)
		qp->recv_invalidating(qp, keel_mlx5_free_srq_wqe(qp->srq, cqe->wqe_counter),
				      cqe->op_own & MLX5_INLINE_SCATTER_32 ? cqe : NULL,
				      be32toh(cqe->byte_cnt), be32toh(cqe->imm_inval_pkey));
	else
		complete_with_wc(qp, cqe);
}
