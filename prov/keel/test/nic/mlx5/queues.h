/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queues on the software ConnectX that either libmlx5 or the direct path drives. Each call
 * transcribes what it has written to rings, doorbell records and the doorbell page. The adapter
 * has done a post's work when the call returns, so a run repeats exactly.
 */
#ifndef KEEL_TEST_NIC_MLX5_QUEUES_H
#define KEEL_TEST_NIC_MLX5_QUEUES_H

#include "nic/mlx5/mlx5.h"

enum {
	SEND_DEPTH = 16,
	RECV_DEPTH = 31,
	MAX_SEND_SGES = 6,
	MAX_RECV_SGES = 3,
	MAX_INLINE = 256,
	MAX_LIST = 6,
};

/* Both runs have the same context and region, and so the same keys and addresses. */
struct adapter {
	struct ibv_context *context;
	struct ibv_pd *pd, *parent;
	struct ibv_td *td;
	struct ibv_mr *mr;
	uint16_t lid;
	bool is_direct;
	struct keel_mlx5_device direct;
};

struct cq {
	struct ibv_comp_channel *channel;
	struct ibv_cq *verbs;
	struct mlx5dv_cq dv;
	struct keel_mlx5_cq direct;
};

struct srq {
	struct ibv_srq *verbs;
	struct mlx5dv_srq dv; /* `head` is kept up to date */
	struct keel_mlx5_srq direct;
};

struct qp {
	struct ibv_qp *verbs;
	struct mlx5dv_qp dv;
	struct keel_mlx5_qp direct;
};

extern struct adapter adapter;

void adapter_open(void *memory, size_t len);
void adapter_take_direct_path(void);
void adapter_close(void);

void cq_open(struct cq *cq);
void cq_close(struct cq *cq);
/* Hands one completion to its keel_work. False if there is none. */
bool cq_poll(struct cq *cq);
void cq_arm(struct cq *cq, bool solicited_only);
/* Returns their number. */
size_t cq_take_events(struct cq *cq);

void srq_open(struct srq *srq);
void srq_close(struct srq *srq);
void srq_post(struct srq *srq, struct ibv_recv_wr *wr);
/* Call this after the first receive has completed, before the next post. */
void srq_learn_order(const struct srq *srq);

/* `srq` may be NULL. */
void qp_open(struct qp *qp, struct cq *cq, struct srq *srq);
void qp_connect(struct qp *qp, const struct qp *peer);
void qp_fail(struct qp *qp);
void qp_close(struct qp *qp);
void qp_post_recv(struct qp *qp, struct ibv_recv_wr *wr);
/* With `lone`, the direct path is given the one request as a keel_dp_request. */
void qp_post_send(struct qp *qp, struct ibv_send_wr *wr, bool lone);

#endif
