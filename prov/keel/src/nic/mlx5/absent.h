/* SPDX-License-Identifier: BSD-2-Clause */
/* For a build with no direct path. No device opens, so none of the rest is called. */
#ifndef KEEL_NIC_MLX5_ABSENT_H
#define KEEL_NIC_MLX5_ABSENT_H

#include <errno.h>

#include "nic/mlx5/rings.h"

/* It takes a call's arguments, so that none of them is an unused variable. */
static inline int keel_mlx5_absent(const void *object, ...)
{
	return -ENOSYS;
}

#define keel_mlx5_open(device, context) ((void)(device), "this build has none")
#define keel_mlx5_close(device) ((void)(device))
#define keel_mlx5_adopt_cq(cq, device, verbs) keel_mlx5_absent(cq, device, verbs)
#define keel_mlx5_adopt_srq(srq, device, verbs) keel_mlx5_absent(srq, device, verbs)
#define keel_mlx5_adopt_qp(qp, device, verbs, srq) keel_mlx5_absent(qp, device, verbs, srq)
#define keel_mlx5_release_srq(srq) ((void)(srq))
#define keel_mlx5_release_qp(qp) ((void)(qp))
#define keel_mlx5_note_destroyed(qp) ((void)(qp))
#define keel_mlx5_post(qp, request) ((void)keel_mlx5_absent(qp, request))
#define keel_mlx5_post_send(qp, wr) keel_mlx5_absent(qp, wr)
#define keel_mlx5_post_recv(qp, wr) ((void)keel_mlx5_absent(qp, wr))
#define keel_mlx5_post_srq_recv(srq, wr, bad_wr) keel_mlx5_absent(srq, wr, bad_wr)
#define keel_mlx5_has_cqe(cq) ((void)(cq), false)
#define keel_mlx5_handle_cqe(cq) ((void)(cq))
#define keel_mlx5_arm(cq, solicited_only) ((void)keel_mlx5_absent(cq, solicited_only))

#endif
