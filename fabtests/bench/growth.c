/* SPDX-License-Identifier: BSD-2-Clause */
#include "growth.h"

#include <netinet/in.h>

enum {
	WARM_UP_STEPS = 60,
	STEPS_IN_SAMPLE = 12,
	/* Their median leaves out one in which a sweep made work for this thread. */
	SAMPLES = 5,
	/*
	 * Urgent work leaves a domain on a 2 ms timer until polls stop, and at callgrind's pace
	 * most polls would set that timer. A pause before each sample ends that.
	 */
	PAUSE_US = 10000,
	/* Below the ports that an endpoint is given. */
	STRANGERS_PORTS = 1000
};

/* The simulator's ports have the first address of each network in 127.42.0.0/16. */
#define FIRST_STRANGERS_HOST 0x7f2b0001U

struct host growth_open_host(void)
{
	require_callgrind(true);
	if (simulator_count("qps") < 0)
		die("this measure needs the simulator");
	options.for_mpi = true;
	options.more_caps = FI_MSG | FI_FENCE;
	return fabric_open_host(fabric_getinfo(FI_EP_RDM));
}

fi_addr_t growth_join(struct fabric_port *hub, const struct name *hub_name,
		      struct fabric_port *port, const struct name *name)
{
	static uint64_t word;

	options.stack->meet(&hub->port, name, false);
	options.stack->meet(&port->port, hub_name, true);
	hub->port.recv_buf = (char *)&word;
	port->port.send_buf = (char *)&word;
	port_pass(&port->port, &hub->port, WORD);
	return hub->peer;
}

struct scene growth_open_scene(size_t crowd, const void *variant)
{
	struct scene scene = { .crowd = crowd, .variant = variant };
	struct host hosts[] = { growth_open_host(), growth_open_host(), growth_open_host() };
	struct name name = { 0 };

	scene.hub = fabric_open_rdm(&hosts[0], &scene.hub_name);
	scene.other = fabric_open_rdm(&hosts[1], &scene.other_name);
	scene.other_addr = growth_join(scene.hub, &scene.hub_name, scene.other, &scene.other_name);
	scene.talker = fabric_open_rdm(&hosts[2], &name);
	scene.talker_addr = growth_join(scene.hub, &scene.hub_name, scene.talker, &name);
	return scene;
}

fi_addr_t growth_insert_stranger(struct fid_av *av, size_t number)
{
	const struct sockaddr_in addr = {
		.sin_family = AF_INET,
		.sin_port = htons(1 + number % STRANGERS_PORTS),
		.sin_addr.s_addr = htonl(FIRST_STRANGERS_HOST + number / STRANGERS_PORTS),
	};
	fi_addr_t handle;

	FABRIC(fi_av_insert(av, &addr, 1, &handle, 0, NULL) - 1);
	return handle;
}

void growth_count_steps(struct scene *scene, const char *figure,
			void (*step)(struct scene *scene, size_t number))
{
	for (size_t number = 0; number < WARM_UP_STEPS + SAMPLES * STEPS_IN_SAMPLE; number++) {
		if (number >= WARM_UP_STEPS && number % STEPS_IN_SAMPLE == 0)
			usleep(PAUSE_US);
		if (number % STEPS_IN_SAMPLE == 0)
			begin_count();
		CALLGRIND_TOGGLE_COLLECT;
		step(scene, number);
		CALLGRIND_TOGGLE_COLLECT;
		if (number >= WARM_UP_STEPS && (number + 1) % STEPS_IN_SAMPLE == 0)
			dump_count(figure, scene->crowd, STEPS_IN_SAMPLE);
	}
}

void growth_count_cases(const struct growth_case *cases, size_t count)
{
	struct scene *scenes = allocate(2 * count * sizeof(*scenes));

	/* First, because connecting is slow once callgrind counts. */
	for (size_t i = 0; i < 2 * count; i++)
		scenes[i] = growth_open_scene(options.crowd * (i % 2 ? GROWTH : 1),
					      cases[i / 2].variant);
	for (size_t i = 0; i < 2 * count; i++) {
		cases[i / 2].gather(&scenes[i]);
		growth_count_steps(&scenes[i], cases[i / 2].figure, cases[i / 2].step);
	}
}
