/* SPDX-License-Identifier: BSD-2-Clause */
/* keel-connectx: makes a world with one ConnectX, and runs a command with its kernel preloaded. */
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "adapter/doorbell.h"
#include "adapter/engine.h"
#include "adapter/sampling.h"
#include "core/address.h"
#include "core/port.h"
#include "launcher/child.h"
#include "launcher/keeper.h"
#include "trap/pages.h"

enum {
	EXIT_USAGE = 2
};

static const char help[] =
	"usage: keel-connectx [OPTION]... -- COMMAND...\n\n"
	"Runs a command on a software ConnectX-5, mlx5_0 at 127.43.0.1, under the real libmlx5.\n\n"
	"  --roce      make the port Ethernet, not InfiniBand\n"
	"  --no-trap   do not trap or check stores to doorbell pages, as for a debugger\n\n"
	"docs/connectx.md has more.";

static enum sim_link read_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "roce", no_argument, NULL, 'r' },
		{ "no-trap", no_argument, NULL, 'n' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	enum sim_link link = SIM_INFINIBAND;

	for (int option; (option = getopt_long(argc, argv, "+h", options, NULL)) != -1;) {
		if (option == 'r') {
			link = SIM_ROCE;
		} else if (option == 'n') {
			setenv(CX_NO_TRAP_VARIABLE, "1", 1);
		} else if (option == 'h') {
			puts(help);
			exit(EXIT_SUCCESS);
		} else {
			errx(EXIT_USAGE, "see keel-connectx --help");
		}
	}
	if (optind == argc)
		errx(EXIT_USAGE, "give a command after --; see keel-connectx --help");
	return link;
}

static void add_device(enum sim_link link)
{
	static const char *const addresses[] = { "127.43.0.1", "fd43::1" };
	struct sim_profile profile;
	struct sim_port *port;
	union ibv_gid address;

	sim_profile_load(&profile, "mlx5");
	profile.link = link;
	profile.max_sge = SIM_MAX_SGE;
	profile.raw_packets = 0;
	profile.csum = SIM_CSUM_NONE;
	sim_device_create(&profile);
	port = sim_port_get(0, 1);
	snprintf(port->interface, sizeof(port->interface), "cx0");
	for (size_t i = 0; i < SIM_COUNT_OF(addresses); i++) {
		sim_address_parse(&address, addresses[i]);
		sim_port_add_address(port, &address);
	}
}

static void prepare_environment(int world)
{
	const char *folder = sim_own_folder();
	char path[PATH_MAX + 32];

	sim_preload(folder, "libconnectx.so", "connectx");
	snprintf(path, sizeof(path), "%s/sysfs", folder);
	if (access(path, R_OK))
		err(EXIT_FAILURE, "%s (run `make connectx`)", path);
	setenv("SYSFS_PATH", path, 1);
	sim_export_world(world);
}

static void tick(void)
{
	struct cx_pacing *pacing = &cx_state()->pacing;

	cx_sample_pages(sim_now() < pacing->held_until ? pacing->held : 0);
	cx_doorbell_release_waiting();
	cx_engine_run_all();
	pacing->ticks++;
}

int main(int argc, char **argv)
{
	enum sim_link link = read_options(argc, argv);
	int world = sim_world_create();
	struct sim_block state;

	if (world < 0)
		errx(EXIT_FAILURE, "cannot make the adapter's memory: %s", strerror(-world));
	sim_block_allocate(&state, sizeof(struct cx_state));
	add_device(link);
	prepare_environment(world);
	return sim_keep_world(sim_start_command(argv + optind),
			      &(struct sim_duties){ -1, NULL, tick });
}
