/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors and QP attributes, between the simulator's form and the kernel's. */
#ifndef KEEL_CONNECTX_KERNEL_ABI_H
#define KEEL_CONNECTX_KERNEL_ABI_H

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

struct ibv_ah_attr cx_path_from_abi(const struct ib_uverbs_ah_attr *abi);
struct ib_uverbs_ah_attr cx_path_to_abi(const struct ibv_ah_attr *path);

/* The QP commands have a layout of their own. */
struct ibv_ah_attr cx_path_from_dest(const struct ib_uverbs_qp_dest *dest);
struct ib_uverbs_qp_dest cx_path_to_dest(const struct ibv_ah_attr *path);

/* The attributes that have the same name in the simulator and in the kernel's commands. */
#define CX_COPY_QP_ATTRIBUTES(to, from)                                \
	do {                                                           \
		(to)->qp_state = (from)->qp_state;                     \
		(to)->cur_qp_state = (from)->cur_qp_state;             \
		(to)->path_mtu = (from)->path_mtu;                     \
		(to)->qkey = (from)->qkey;                             \
		(to)->rq_psn = (from)->rq_psn;                         \
		(to)->sq_psn = (from)->sq_psn;                         \
		(to)->dest_qp_num = (from)->dest_qp_num;               \
		(to)->qp_access_flags = (from)->qp_access_flags;       \
		(to)->pkey_index = (from)->pkey_index;                 \
		(to)->max_rd_atomic = (from)->max_rd_atomic;           \
		(to)->max_dest_rd_atomic = (from)->max_dest_rd_atomic; \
		(to)->min_rnr_timer = (from)->min_rnr_timer;           \
		(to)->port_num = (from)->port_num;                     \
		(to)->timeout = (from)->timeout;                       \
		(to)->retry_cnt = (from)->retry_cnt;                   \
		(to)->rnr_retry = (from)->rnr_retry;                   \
	} while (0)

#endif
