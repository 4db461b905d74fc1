/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What goes on in a world whether or not its processes make calls: late work, retries, timeouts,
 * and clearing up after the dead.
 */
#ifndef KEEL_SIM_LAUNCHER_KEEPER_H
#define KEEL_SIM_LAUNCHER_KEEPER_H

#include <sys/types.h>

/* What a launcher adds to that. */
struct sim_duties {
	int fd;			     /* or -1 */
	void (*on_readable)(int fd); /* without the world's lock */
	void (*on_tick)(void);	     /* with it, every millisecond */
};

/* Returns the status of `command` as a shell would, once what it left running is killed. */
int sim_keep_world(pid_t command, const struct sim_duties *duties);

#endif
