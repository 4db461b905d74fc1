/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * For the measures that count one operation beside a crowd of N, and again beside one of 8 N. They
 * run only on the simulator, because keel may connect to the addresses that they make up.
 */
#ifndef BENCH_GROWTH_H
#define BENCH_GROWTH_H

#include "callgrind.h"
#include "fabric.h"

enum {
	GROWTH = 8
};

/* A receiver, and two senders in other domains. The talker's messages are the counted ones. */
struct scene {
	struct fabric_port *hub, *talker, *other;
	struct name hub_name, other_name;
	fi_addr_t talker_addr, other_addr; /* in the hub's AV */
	size_t crowd;
	const void *variant; /* the case's own */
};

struct growth_case {
	const char *figure;
	void (*gather)(struct scene *scene); /* makes the crowd */
	void (*step)(struct scene *scene, size_t number);
	const void *variant;
};

/* A new domain. */
struct host growth_open_host(void);
/* Connects the port to the hub, and returns its address there. */
fi_addr_t growth_join(struct fabric_port *hub, const struct name *hub_name,
		      struct fabric_port *port, const struct name *name);
struct scene growth_open_scene(size_t crowd, const void *variant);
/* Inserts the Nth of a series of addresses at which nothing listens. */
fi_addr_t growth_insert_stranger(struct fid_av *av, size_t number);

/* Reports the instructions of one step, in several samples. It takes fewer than 128 steps. */
void growth_count_steps(struct scene *scene, const char *figure,
			void (*step)(struct scene *scene, size_t number));
/* Does so for each case, with each of the two crowds. */
void growth_count_cases(const struct growth_case *cases, size_t count);

#endif
