/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls by which every type of endpoint posts work requests and polls for completions, on
 * every kind of data path. Callers hold the worker's lock, and keep within a queue's depth. A post
 * returns 0 or the driver's error, which keel_qp_explain_refusal() turns into a cause.
 */
#ifndef KEEL_NIC_DATAPATH_H
#define KEEL_NIC_DATAPATH_H

#include "nic/qp.h"

static inline void keel_dp_init(struct keel_dp *dp)
{
	dp->lone_wr = (struct ibv_send_wr){ .sg_list = &dp->lone_sge, .num_sge = 1 };
}

/* For a QP that is not direct. After an error, `*bad_wr` is the first that was not posted. */
static inline int keel_dp_post_verbs(struct ibv_qp *qp, struct ibv_send_wr *wr,
				     struct ibv_send_wr **bad_wr)
{
	*bad_wr = wr; /* in case the driver names none */
	return ibv_post_send(qp, wr, bad_wr);
}

/* Posts a list of send work requests, with one doorbell. */
KEEL_INLINE int keel_dp_post_send(struct keel_qp *qp, struct ibv_send_wr *wr)
{
	if (qp->kind == KEEL_DP_DIRECT)
		return keel_mlx5_post_send(&qp->mlx5, wr);
	return ibv_post_send(qp->verbs, wr, &qp->poller->dp.bad_wr.send);
}

KEEL_INLINE unsigned int keel_dp_send_flags(const struct keel_dp_request *request)
{
	return (request->signaled ? IBV_SEND_SIGNALED : 0) |
	       (request->solicited ? IBV_SEND_SOLICITED : 0) |
	       (request->fenced ? IBV_SEND_FENCE : 0);
}

KEEL_INLINE int keel_dp_post_by_verbs(struct keel_qp *qp, const struct keel_dp_request *request)
{
	struct keel_dp *dp = &qp->poller->dp;
	struct ibv_send_wr *wr = &dp->lone_wr;

	wr->wr_id = (uintptr_t)request->work;
	wr->opcode = request->opcode;
	wr->send_flags = (request->is_inline ? IBV_SEND_INLINE : 0) | keel_dp_send_flags(request);
	if (keel_dp_is_rdma(request)) {
		wr->wr.rdma.remote_addr = request->remote_addr;
		wr->wr.rdma.rkey = request->rkey;
	} else if (request->opcode == IBV_WR_SEND_WITH_INV) {
		wr->invalidate_rkey = request->rkey;
	}
	dp->lone_sge.addr = (uintptr_t)request->data;
	dp->lone_sge.length = request->len;
	if (!request->is_inline)
		dp->lone_sge.lkey = request->lkey;
	return ibv_post_send(qp->verbs, wr, &dp->bad_wr.send);
}

KEEL_INLINE int keel_dp_post_extended(struct keel_qp *qp, const struct keel_dp_request *request)
{
	struct ibv_qp_ex *ex = keel_container_of(qp->verbs, struct ibv_qp_ex, qp_base);

	/* Set before the first call, so that no register has to keep them across it. */
	ex->wr_id = (uintptr_t)request->work;
	ex->wr_flags = keel_dp_send_flags(request);
	ibv_wr_start(ex);
	if (request->opcode == IBV_WR_SEND)
		ibv_wr_send(ex);
	else if (request->opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(ex, request->rkey, request->remote_addr);
	else if (request->opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(ex, request->rkey, request->remote_addr);
	else
		ibv_wr_send_inv(ex, request->rkey);
	if (request->is_inline)
		ibv_wr_set_inline_data(ex, (void *)request->data, request->len);
	else
		ibv_wr_set_sge(ex, request->lkey, (uintptr_t)request->data, request->len);
	return ibv_wr_complete(ex);
}

/* `kind` is the QP's. A fast path passes a constant, and so gets only that kind's code. */
KEEL_INLINE int keel_dp_post(enum keel_dp_kind kind, struct keel_qp *qp,
			     const struct keel_dp_request *request)
{
	if (kind == KEEL_DP_DIRECT) {
		keel_mlx5_post(&qp->mlx5, request);
		return 0;
	}
	return kind == KEEL_DP_EXTENDED ? keel_dp_post_extended(qp, request)
					: keel_dp_post_by_verbs(qp, request);
}

/* For IBV_WR_BIND_MW: opens the range to remote reads, under the window's next rkey. */
static inline void keel_dp_describe_bind(struct ibv_send_wr *wr, struct ibv_mw *window,
					 struct ibv_mr *region, void *addr, size_t len)
{
	/* librxe refuses a bind if this is left over from an earlier send with invalidate. */
	wr->imm_data = 0;
	wr->bind_mw.mw = window;
	wr->bind_mw.rkey = ibv_inc_rkey(window->rkey);
	wr->bind_mw.bind_info =
		(struct ibv_mw_bind_info){ region, (uintptr_t)addr, len, IBV_ACCESS_REMOTE_READ };
}

/*
 * Adds a work request of one segment to the batch, which must not be full, and returns it for an
 * RDMA operation's remote fields. A batch is for one QP, and is flushed before another is used.
 */
static inline struct ibv_send_wr *keel_dp_add(struct keel_dp *dp, struct keel_work *work,
					      enum ibv_wr_opcode opcode, struct ibv_sge sge,
					      unsigned int send_flags)
{
	struct ibv_send_wr *wr = &dp->batch[dp->batch_len].wr;

	dp->batch[dp->batch_len].sge = sge;
	wr->wr_id = (uintptr_t)work;
	wr->next = NULL;
	wr->sg_list = &dp->batch[dp->batch_len].sge;
	wr->num_sge = sge.length > 0;
	wr->opcode = opcode;
	wr->send_flags = send_flags;
	if (dp->batch_len++)
		dp->batch[dp->batch_len - 2].wr.next = wr;
	return wr;
}

/* One that is not full has room for two work requests more. */
static inline bool keel_dp_batch_is_full(const struct keel_dp *dp)
{
	return dp->batch_len >= KEEL_POST_BATCH;
}

/* Posts the batch, with one doorbell. */
static inline int keel_dp_flush(struct keel_dp *dp, struct keel_qp *qp)
{
	if (!dp->batch_len)
		return 0;
	dp->batch_len = 0;
	return keel_dp_post_send(qp, &dp->batch[0].wr);
}

KEEL_INLINE int keel_dp_post_recv(struct keel_qp *qp, struct ibv_recv_wr *wr)
{
	if (qp->kind != KEEL_DP_DIRECT)
		return ibv_post_recv(qp->verbs, wr, &qp->poller->dp.bad_wr.recv);
	keel_mlx5_post_recv(&qp->mlx5, wr);
	return 0;
}

/* After an error, `*bad_wr` is the first work request that was not posted. */
static inline int keel_dp_post_srq_recv(struct keel_hw_srq *srq, struct ibv_recv_wr *wr,
					struct ibv_recv_wr **bad_wr)
{
	if (srq->kind == KEEL_DP_DIRECT)
		return keel_mlx5_post_srq_recv(&srq->mlx5, wr, bad_wr);
	return ibv_post_srq_recv(srq->verbs, wr, bad_wr);
}

/* For a CQ that is not direct. Returns the number of completions, or a negative error. */
KEEL_INLINE int keel_dp_poll_verbs(struct ibv_cq *cq, struct ibv_wc *wc, int count)
{
	return ibv_poll_cq(cq, count, wc);
}

/* Whether a direct CQ is empty. It makes no call. */
static inline bool keel_dp_is_empty(const struct keel_hw_cq *hw_cq)
{
	return !keel_mlx5_has_cqe(&hw_cq->mlx5);
}

/*
 * Handles a batch of a direct CQ's completions, and returns their number. It stops early if a
 * handler has brought `*room` to 0.
 */
KEEL_INLINE int keel_dp_poll_direct(struct keel_hw_cq *hw_cq, const size_t *room)
{
	int count = 0;

	while (keel_mlx5_has_cqe(&hw_cq->mlx5)) {
		keel_mlx5_handle_cqe(&hw_cq->mlx5);
		if (++count == KEEL_POLL_BATCH || !*room)
			break;
	}
	return count;
}

/* The same for any other CQ, in two steps. The first returns as keel_dp_poll_verbs(). */
static inline int keel_dp_fetch(struct keel_poller *poller, const struct keel_hw_cq *hw_cq)
{
	return keel_dp_poll_verbs(hw_cq->cq, poller->batch, KEEL_POLL_BATCH);
}

static inline void keel_dp_dispatch(struct keel_poller *poller, int fetched)
{
	for (const struct ibv_wc *wc = poller->batch; fetched > 0; wc++, fetched--) {
		struct keel_work *work = (struct keel_work *)(uintptr_t)wc->wr_id;

		work->done(work, wc);
	}
}

#endif
