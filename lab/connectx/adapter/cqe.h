/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the simulator's completions into mlx5 CQEs in their owners' rings, and raises events. */
#ifndef KEEL_CONNECTX_ADAPTER_CQE_H
#define KEEL_CONNECTX_ADAPTER_CQE_H

#include "adapter/state.h"

/* Writes out all that the simulator holds for a CQ, if that exists. */
void cx_cq_publish(sim_ref ref);

/* `arming` is the second word of the CQ's record. */
void cx_cq_arm(struct sim_cq *cq, uint32_t arming);

#endif
