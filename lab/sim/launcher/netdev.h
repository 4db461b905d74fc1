/* SPDX-License-Identifier: BSD-2-Clause */
/* Ports that follow a real interface of the launcher's network namespace. */
#ifndef KEEL_SIM_LAUNCHER_NETDEV_H
#define KEEL_SIM_LAUNCHER_NETDEV_H

#include "core/world.h"

/* Returns 0, or a negative errno. */
int sim_netdev_back(struct sim_port *port, const char *interface);

/* A descriptor that is readable when interfaces change, or -1. Then call sim_netdev_follow(). */
int sim_netdev_listen(void);
/* Brings the ports up to date. Called without the lock. */
void sim_netdev_follow(int fd);

#endif
