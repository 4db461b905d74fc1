/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Charging a process's locked-memory limit, as Linux does for each region and most drivers do for
 * each queue. No page is really pinned. Callers hold the lock, and get 0 or a positive errno.
 */
#ifndef KEEL_SIM_VERBS_PINNING_H
#define KEEL_SIM_VERBS_PINNING_H

#include "core/world.h"

/* The size of a QP's send queue, as libmlx5 lays it out. */
size_t sim_send_queue_bytes(const struct ibv_qp_cap *cap);
size_t sim_ring_bytes(size_t entries, size_t entry_size);

int sim_pin_region(struct sim_object *region, const void *addr, size_t len);
/* A context's first queue also pins a page of doorbell records. */
int sim_pin_queue(struct sim_object *queue, size_t bytes);

#endif
