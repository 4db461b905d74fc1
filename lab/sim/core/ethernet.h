/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A port as a switch for frames: between its raw-packet QPs, the kernel and the wire. Only the
 * launcher can reach those two, so frames for them wait in the port's outbox.
 */
#ifndef KEEL_SIM_CORE_ETHERNET_H
#define KEEL_SIM_CORE_ETHERNET_H

#include "core/world.h"

#define SIM_MAX_FRAME 10240

enum sim_side {
	SIM_KERNEL,
	SIM_WIRE,
	SIM_SIDES,
};

struct sim_frame {
	enum sim_side side; /* to which it goes, while it is in an outbox */
	uint32_t len;
	uint8_t bytes[SIM_MAX_FRAME];
};

/* Without an outbox, a port drops what no QP takes. False if there is no memory. */
bool sim_outbox_open(struct sim_port *port);
/* The oldest frame, which stays valid while the lock is held; or NULL. */
const struct sim_frame *sim_outbox_take(struct sim_port *port);
bool sim_outbox_is_full(const struct sim_port *port);

/* These may change the frame. They return the QP whose receive has failed on it, or NULL. */
struct sim_qp *sim_frame_from_qp(struct sim_port *port, struct sim_frame *frame);
struct sim_qp *sim_frame_from_wire(struct sim_port *port, struct sim_frame *frame);
void sim_frame_from_kernel(struct sim_port *port, struct sim_frame *frame);

#endif
