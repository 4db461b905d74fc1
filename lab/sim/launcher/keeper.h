/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What goes on in a world whether or not its processes make calls: late work, retries, timeouts,
 * and clearing up after the dead.
 */
#ifndef KEEL_SIM_LAUNCHER_KEEPER_H
#define KEEL_SIM_LAUNCHER_KEEPER_H

#include <sys/types.h>

/*
 * Returns the wait status of `command`, when it has ended and what it left running is killed.
 * `netlink` may be -1.
 */
int sim_keep_world(pid_t command, int netlink);

#endif
