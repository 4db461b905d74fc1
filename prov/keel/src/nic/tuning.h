/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings that shape a connection's packets: retries, traffic class and service level. */
#ifndef KEEL_NIC_TUNING_H
#define KEEL_NIC_TUNING_H

#include "nic/nic.h"

uint8_t keel_tuning_retry_count(const struct keel_nic *nic);
/* Microseconds for which a packet is repeated before its path counts as dead. */
uint64_t keel_tuning_retry_time(const struct keel_nic *nic);

/* For an id whose route is not yet resolved, or that is about to listen. */
void keel_tuning_apply_to_id(const struct keel_settings *settings, struct rdma_cm_id *id);
/* These override what rdma_cm has filled in, so that the accepting side's settings count too. */
void keel_tuning_apply_to_qp(const struct keel_nic *nic, struct ibv_qp_attr *attr);
void keel_tuning_apply_to_path(const struct keel_nic *nic, struct ibv_ah_attr *path);

#endif
