/* SPDX-License-Identifier: BSD-2-Clause */
/* Faults and counts, for tests. docs/simulator.md lists the commands. */
#ifndef KEEL_SIM_CONTROL_H
#define KEEL_SIM_CONTROL_H

/*
 * Returns a count, 0 for any other command, or a negative errno. The simulator's libibverbs
 * exports it, so dlsym(RTLD_DEFAULT, ...) also tells a program whether it runs on the simulator.
 */
long keel_sim_control(const char *command);

/* The same on the software ConnectX, which is not to be taken for the simulator. */
long keel_connectx_control(const char *command);

#endif
