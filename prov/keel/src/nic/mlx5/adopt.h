/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking queues over from libmlx5, through mlx5dv. keel does not link with that library. */
#ifndef KEEL_NIC_MLX5_ADOPT_H
#define KEEL_NIC_MLX5_ADOPT_H

#include "nic/mlx5/rings.h"

/* Returns NULL, or why the context cannot have the direct path. */
const char *keel_mlx5_open(struct keel_mlx5_device *device, struct ibv_context *context);
void keel_mlx5_close(struct keel_mlx5_device *device);

/*
 * These take a queue that has not been used. They return 0, -FI_ENOMEM, or -FI_EOPNOTSUPP for a
 * layout that keel does not know. A QP's CQs and SRQ must be adopted too.
 */
int keel_mlx5_adopt_cq(struct keel_mlx5_cq *cq, struct keel_mlx5_device *device,
		       struct ibv_cq *verbs);
int keel_mlx5_adopt_srq(struct keel_mlx5_srq *srq, struct keel_mlx5_device *device,
			struct ibv_srq *verbs);
int keel_mlx5_adopt_qp(struct keel_mlx5_qp *qp, struct keel_mlx5_device *device,
		       struct ibv_qp *verbs, struct keel_mlx5_srq *srq);

/* libmlx5 leaves a destroyed QP's CQEs in an adopted CQ. They are handled until it is released. */
static inline void keel_mlx5_note_destroyed(struct keel_mlx5_qp *qp)
{
	qp->rq.ring = NULL;
}

/* These do nothing to a zeroed struct. */
void keel_mlx5_release_srq(struct keel_mlx5_srq *srq);
void keel_mlx5_release_qp(struct keel_mlx5_qp *qp);

#endif
