/* SPDX-License-Identifier: BSD-2-Clause */
/* Which raw-packet QP, if any, the flows of a port give a frame to. */
#ifndef KEEL_SIM_CORE_STEERING_H
#define KEEL_SIM_CORE_STEERING_H

#include "core/world.h"

/* The QP may be in any state. */
struct sim_qp *sim_steer(const struct sim_port *port, uint8_t *frame, size_t len);

#endif
