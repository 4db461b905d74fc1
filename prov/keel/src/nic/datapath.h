/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The only calls that post work requests and poll for completions, for every endpoint type.
 * Callers hold the domain's lock. A post returns 0 or the driver's error, which
 * keel_qp_explain_refusal() turns into a cause.
 */
#ifndef KEEL_NIC_DATAPATH_H
#define KEEL_NIC_DATAPATH_H

#include "nic/qp.h"

static inline void keel_dp_init(struct keel_dp *dp)
{
	dp->inline_wr = (struct ibv_send_wr){ .sg_list = &dp->inline_sge,
					      .num_sge = 1,
					      .opcode = IBV_WR_SEND };
}

/* Posts a list of send work requests, with one doorbell. */
KEEL_INLINE int keel_dp_post_send(struct keel_dp *dp, struct keel_qp *qp, struct ibv_send_wr *wr)
{
	return ibv_post_send(qp->verbs, wr, &dp->bad_wr.send);
}

/* The same. After an error, `*bad_wr` is the first work request that was not posted. */
static inline int keel_dp_post_send_list(struct ibv_qp *qp, struct ibv_send_wr *wr,
					 struct ibv_send_wr **bad_wr)
{
	*bad_wr = wr; /* in case the driver names none */
	return ibv_post_send(qp, wr, bad_wr);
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

/* Describes the next keel_dp_post_inline(), which reads the buffer. */
KEEL_INLINE void keel_dp_prepare_inline(struct keel_dp *dp, struct keel_work *work, const void *buf,
					uint32_t len, unsigned int send_flags)
{
	dp->inline_wr.wr_id = (uintptr_t)work;
	dp->inline_wr.send_flags = IBV_SEND_INLINE | send_flags;
	dp->inline_sge.addr = (uintptr_t)buf;
	dp->inline_sge.length = len;
}

KEEL_INLINE int keel_dp_post_inline(struct keel_dp *dp, struct keel_qp *qp)
{
	return keel_dp_post_send(dp, qp, &dp->inline_wr);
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
	return keel_dp_post_send(dp, qp, &dp->batch[0].wr);
}

KEEL_INLINE int keel_dp_post_recv(struct keel_dp *dp, struct keel_qp *qp, struct ibv_recv_wr *wr)
{
	return ibv_post_recv(qp->verbs, wr, &dp->bad_wr.recv);
}

/* After an error, `*bad_wr` is the first work request that was not posted. */
static inline int keel_dp_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
					struct ibv_recv_wr **bad_wr)
{
	return ibv_post_srq_recv(srq, wr, bad_wr);
}

/* Returns the number of completions, or a negative error. */
KEEL_INLINE int keel_dp_poll(struct ibv_cq *cq, struct ibv_wc *wc, int count)
{
	return ibv_poll_cq(cq, count, wc);
}

/* The first step of a poll, for a caller that has nothing to prepare if no completion has come. */
static inline int keel_poller_fetch(struct keel_poller *poller)
{
	return keel_dp_poll(poller->first.cq, poller->batch, KEEL_POLL_BATCH);
}

#endif
