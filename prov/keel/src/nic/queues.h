/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory of hardware queues, which most drivers pin, and creating CQs within it.
 * Sizes are estimates, from libmlx5's layout, which is among the largest.
 */
#ifndef KEEL_NIC_QUEUES_H
#define KEEL_NIC_QUEUES_H

#include "nic/nic.h"

size_t keel_qp_bytes(const struct ibv_qp_cap *cap);
size_t keel_srq_bytes(const struct ibv_srq_attr *attr);

/*
 * It evicts cached registrations if need be. After a failure, which it logs, NULL with `errno`.
 * A CQ with a `channel` interrupts on a vector that is chosen by `cpu`.
 */
struct ibv_cq *keel_hw_cq_create(struct keel_nic *nic, size_t entries,
				 struct ibv_comp_channel *channel, unsigned int cpu);

#endif
