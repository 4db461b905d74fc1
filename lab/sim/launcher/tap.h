/* SPDX-License-Identifier: BSD-2-Clause */
/* Ports whose frames reach real kernels: one TAP device is the port's interface, one its wire. */
#ifndef KEEL_SIM_LAUNCHER_TAP_H
#define KEEL_SIM_LAUNCHER_TAP_H

#include "core/world.h"

/* Makes those of the two devices that do not exist. Returns 0, or a negative errno. */
int sim_tap_attach(struct sim_port *port, const char *interface, const char *wire);
/* Moves the frames that wait, in each direction. */
void sim_tap_carry(void);

#endif
