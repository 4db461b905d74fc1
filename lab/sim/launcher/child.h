/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts a launcher's command, and prepares its environment. On a failure these exit. */
#ifndef KEEL_SIM_LAUNCHER_CHILD_H
#define KEEL_SIM_LAUNCHER_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

/* Adds to a list in the environment, at its front or at its end. */
void sim_extend_variable(const char *variable, const char *value, bool in_front);
/* Where the launcher is. */
const char *sim_own_folder(void);
/* Adds a library that libtool has built in that folder to LD_PRELOAD. */
void sim_preload(const char *folder, const char *library, const char *make_target);
/* Lets the command find the world that this descriptor holds. */
void sim_export_world(int world);

/* From then on, signals that would end the launcher go to the command. */
pid_t sim_start_command(char **argv);

#endif
