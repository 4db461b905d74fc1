/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The direct path: keel writes the WQEs of RC QPs and reads their CQEs itself. For the same
 * requests it writes the bytes that libmlx5 would. Outside mlx5/, only nic/ calls it, and only
 * through this header.
 */
#ifndef KEEL_NIC_MLX5_MLX5_H
#define KEEL_NIC_MLX5_MLX5_H

#include "config.h"

#if KEEL_HAS_DIRECT_PATH
#include "nic/mlx5/adopt.h"
#include "nic/mlx5/poll.h"
#include "nic/mlx5/post.h"
#else
#include "nic/mlx5/absent.h"
#endif

#endif
