/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What all threads do for an endpoint that has N receives and N messages waiting: in the time of a
 * sweep, and when one of its other peers restarts. callgrind has to collect from the start.
 */
#include <stdlib.h>
#include <string.h>

#include "growth.h"

enum {
	SWEEP_US = 1200000,
	POLL_US = 20000,
	LARGE_LEN = 132 * KIB,
	LATE_TAG = 1
};

static uint64_t word;

static void gather_waiting(const struct scene *scene)
{
	struct port *hub = &scene->hub->port;

	for (size_t i = 0; i < scene->crowd; i++) {
		FABRIC(fi_trecv(scene->hub->ep, &word, WORD, NULL, scene->talker_addr, LATE_TAG + i,
				0, NULL));
		port_send(&scene->talker->port, hub, &word, WORD, 0);
		port_poll(hub);
	}
}

/* It leaves an envelope at the hub, and a receive that names it. */
static void close_other(const struct scene *scene)
{
	port_send(&scene->other->port, NULL, allocate(LARGE_LEN), LARGE_LEN, 0);
	port_poll(&scene->hub->port);
	FABRIC(fi_trecv(scene->hub->ep, &word, WORD, NULL, scene->other_addr, LATE_TAG, 0, NULL));
	/* It reports that message as lost. */
	fi_close(&scene->other->ep->fid);
}

static void restart_other(struct scene *scene)
{
	struct host *host = &scene->other->host;
	struct fi_cq_err_entry error = { 0 };
	struct fabric_port *port;

	memcpy(host->info->src_addr, &scene->other_name, host->info->src_addrlen);
	port = fabric_open_rdm(host, &scene->other_name);
	options.stack->meet(&port->port, &scene->hub_name, true);
	port_send(&port->port, NULL, &word, WORD, 0);
	/* Seldom, so that the time which connecting takes adds little. */
	while (fi_cq_readerr(scene->hub->cq, &error, 0) != 1) {
		usleep(POLL_US);
		fi_cq_read(scene->hub->cq, NULL, 0);
	}
}

void measure_background(void)
{
	struct scene scene;

	require(!setenv("FI_KEEL_CLOSE_TIMEOUT", "100ms", 1), "setenv");
	scene = growth_open_scene(options.crowd, NULL);
	gather_waiting(&scene);
	begin_count();
	usleep(SWEEP_US);
	dump_count("sweep", scene.crowd, 1);
	close_other(&scene);
	begin_count();
	restart_other(&scene);
	dump_count("restart", scene.crowd, 1);
}
