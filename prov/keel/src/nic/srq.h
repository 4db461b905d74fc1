/* SPDX-License-Identifier: BSD-2-Clause */
/* A shared receive queue of the adapter's, for RC or UD QPs. Callers hold the worker's lock. */
#ifndef KEEL_NIC_SRQ_H
#define KEEL_NIC_SRQ_H

#include "nic/nic.h"

struct keel_hw_srq {
	enum keel_dp_kind kind;
	struct keel_mlx5_srq mlx5;
	struct ibv_srq *verbs;
};

/* It evicts cached registrations if need be. After a failure, which it logs, NULL with `errno`. */
struct keel_hw_srq *keel_hw_srq_create(struct keel_nic *nic, struct ibv_srq_init_attr *attr);
/* The same for UD QPs, whose work always goes through verbs. */
struct keel_hw_srq *keel_hw_srq_create_for_datagrams(struct keel_nic *nic,
						     struct ibv_srq_init_attr *attr);
/* Its QPs must be gone. Takes NULL. */
void keel_hw_srq_destroy(struct keel_hw_srq *srq);

#endif
