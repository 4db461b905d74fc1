/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading CQEs, and asking for events. A completion's handler must not poll. */
#ifndef KEEL_NIC_MLX5_POLL_H
#define KEEL_NIC_MLX5_POLL_H

#include "nic/mlx5/layout.h"

/* As ibv_req_notify_cq(). The caller counts each event that it has read, in `cq->events`. */
void keel_mlx5_arm(struct keel_mlx5_cq *cq, bool solicited_only);

/* For keel_mlx5_handle_cqe(): any failure, and any receive. */
void keel_mlx5_complete(struct keel_mlx5_qp *qp, const struct mlx5_cqe64 *cqe);

/*
 * The rest of the CQE is read after this. libmlx5 has udma_from_device_barrier() there, but the CPU
 * keeps loads from memory in order.
 */
static inline bool keel_mlx5_has_cqe(const struct keel_mlx5_cq *cq)
{
	return !((__atomic_load_n(&cq->next->op_own, __ATOMIC_ACQUIRE) ^ cq->owner) &
		 MLX5_CQE_OWNER_MASK);
}

/* Puts the WQE at the end of the free ones. Its segments stay until the next post. */
static inline struct keel_work *keel_mlx5_free_srq_wqe(struct keel_mlx5_srq *srq, __be16 index)
{
	size_t tail = be16toh(index);

	keel_mlx5_srq_wqe(srq, srq->tail)->next_wqe_index = index;
	srq->tail = tail;
	return srq->work[tail];
}

/*
 * The CQE is given back first, so that what its handler posts cannot overrun the CQ. It is written
 * again only after as many further completions as the CQ has room for, so it can still be read.
 */
KEEL_INLINE const struct mlx5_cqe64 *keel_mlx5_take_cqe(struct keel_mlx5_cq *cq)
{
	const struct mlx5_cqe64 *cqe = cq->next;

	if (unlikely(++cq->next == cq->end)) {
		cq->next = cq->start;
		cq->owner ^= MLX5_CQE_OWNER_MASK;
	}
	cq->record[KEEL_MLX5_CONSUMER_RECORD] = htobe32(++cq->consumed & KEEL_MLX5_NUMBER_MASK);
	return cqe;
}

/* Handles the next CQE, which keel_mlx5_has_cqe() has seen. */
KEEL_INLINE void keel_mlx5_handle_cqe(struct keel_mlx5_cq *cq)
{
	static const struct ibv_wc success;
	const struct mlx5_cqe64 *cqe = keel_mlx5_take_cqe(cq);
	__be32 number = cqe->sop_drop_qpn & htobe32(KEEL_MLX5_NUMBER_MASK);
	struct keel_mlx5_qp **recent = &cq->device->recent_qps[number >> 24], *qp = *recent;
	unsigned int op_own = cqe->op_own;

	if (unlikely(qp->by_number.key != number)) {
		struct keel_hash_node *node = keel_hash_find(&cq->device->qps, number);

		if (unlikely(!node))
			return;
		qp = *recent = keel_container_of(node, struct keel_mlx5_qp, by_number);
	}
	if (op_own >> 4 == MLX5_CQE_RESP_SEND && qp->recv) {
		qp->recv(qp, keel_mlx5_free_srq_wqe(qp->srq, cqe->wqe_counter),
			 op_own & MLX5_INLINE_SCATTER_32 ? cqe : NULL, be32toh(cqe->byte_cnt));
	} else if (op_own >> 4 == MLX5_CQE_REQ) {
		struct keel_work *work = qp->sq.work[be16toh(cqe->wqe_counter) & qp->sq.mask];

		work->done(work, &success);
	} else {
		keel_mlx5_complete(qp, cqe);
	}
}

#endif
