/* SPDX-License-Identifier: BSD-2-Clause */
/* keel-sim: makes a world, and runs a command in it. `keel-sim ctl` acts on the world it is in. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "core/port.h"
#include "core/transport.h"
#include "launcher/child.h"
#include "launcher/keeper.h"
#include "launcher/machine.h"
#include "launcher/netdev.h"
#include "launcher/tap.h"

enum {
	EXIT_USAGE = 2,
	MOST_BACKED = SIM_MAX_DEVICES * SIM_MAX_PORTS
};

struct plan {
	struct sim_profile profiles[SIM_MAX_DEVICES];
	unsigned int device_count;
	struct backing {
		char *text;
		bool is_tap;
	} backed[MOST_BACKED];
	unsigned int backed_count;
};

static void print_help(void)
{
	puts("usage: keel-sim [--profile NAME [--set KEY=NUMBER]...]... [--netdev "
	     "PORT=INTERFACE]...\n"
	     "                [--tap PORT=INTERFACE,WIRE]... -- COMMAND...\n"
	     "       keel-sim --list\n"
	     "       keel-sim ctl COMMAND\n\n"
	     "Runs a command on simulated RDMA adapters: sim0, sim1 and so on, one for each "
	     "--profile.\n"
	     "A PORT is like sim0:1. docs/simulator.md has more.\n\nKeys:");
#define SIM_PRINT(property, help) printf("  %-22s%s\n", #property, help);
	SIM_PROPERTIES(SIM_PRINT)
#undef SIM_PRINT
	puts("\nCommands for ctl:\n"
	     "  carrier|admin PORT up|down    mac PORT MAC            address add|del PORT IP\n"
	     "  lid PORT N                    sm-lid PORT N           pkey add|del PORT KEY\n"
	     "  speed|slow PORT N             count bytes|listeners PORT\n"
	     "  lose-events N                 repeat-events N         path PORT PORT up|down\n"
	     "  break-qp N before|within|after [both] [requests=K] [packets=P]    break-now\n"
	     "  break-again N                 break-handshake N       hold-requests N\n"
	     "  fatal|remove|add DEVICE       cq-error DEVICE         srq-error DEVICE\n"
	     "  power-off PID                 fail-call N [ERRNO]     corrupt N BIT\n"
	     "  address move PORT IP          port-range N\n"
	     "  count NAME                    count log TEXT          log\n"
	     "  count qps-with ATTRIBUTE N    count devices-with KEY N");
}

static int control(char **words)
{
	char line[256] = "";
	long result;

	for (char **word = words; *word; word++)
		snprintf(line + strlen(line), sizeof(line) - strlen(line), "%s%s",
			 word == words ? "" : " ", *word);
	result = keel_sim_control(line);
	if (result == -ENODEV)
		errx(EXIT_FAILURE, "ctl works only in a command that keel-sim has started");
	if (result < 0)
		errx(EXIT_FAILURE, "%s: %s; see keel-sim --help", line, strerror((int)-result));
	if (!strncmp(line, "count", strlen("count")))
		printf("%ld\n", result);
	return EXIT_SUCCESS;
}

static void add_device(struct plan *plan, const char *name)
{
	if (plan->device_count == SIM_MAX_DEVICES)
		errx(EXIT_USAGE, "a world has %d devices at most", SIM_MAX_DEVICES);
	if (sim_profile_load(&plan->profiles[plan->device_count++], name))
		errx(EXIT_USAGE, "there is no profile '%s'; see keel-sim --list", name);
}

static struct sim_profile *last_device(struct plan *plan)
{
	if (!plan->device_count)
		add_device(plan, "mlx5");
	return &plan->profiles[plan->device_count - 1];
}

static void read_options(struct plan *plan, int argc, char **argv)
{
	static const struct option options[] = {
		{ "profile", required_argument, NULL, 'p' },
		{ "set", required_argument, NULL, 's' },
		{ "netdev", required_argument, NULL, 'n' },
		{ "tap", required_argument, NULL, 't' },
		{ "list", no_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "+h", options, NULL)) != -1) {
		if (option == 'p') {
			add_device(plan, optarg);
		} else if (option == 's') {
			if (sim_profile_set(last_device(plan), optarg))
				errx(EXIT_USAGE, "cannot set '%s'; see keel-sim --help", optarg);
		} else if ((option == 'n' || option == 't') && plan->backed_count < MOST_BACKED) {
			plan->backed[plan->backed_count++] =
				(struct backing){ optarg, option == 't' };
		} else if (option == 'l') {
			for (const struct sim_profile *profile = sim_profiles; *profile->name;
			     profile++)
				puts(profile->name);
			exit(EXIT_SUCCESS);
		} else if (option == 'h') {
			print_help();
			exit(EXIT_SUCCESS);
		} else {
			errx(EXIT_USAGE, "see keel-sim --help");
		}
	}
	if (optind == argc)
		errx(EXIT_USAGE, "give a command after --; see keel-sim --help");
	last_device(plan);
}

static void back_with_netdev(char *text)
{
	struct sim_port *port = sim_port_named(strsep(&text, "="));

	if (!port || !text || sim_netdev_back(port, text))
		errx(EXIT_USAGE, "--netdev needs a port and an interface that exist, as in "
				 "sim0:1=veth0");
}

static void back_with_taps(char *text)
{
	struct sim_port *port = sim_port_named(strsep(&text, "="));
	const char *interface = strsep(&text, ",");
	int ret = port && text ? sim_tap_attach(port, interface, text) : -EINVAL;

	if (ret == -EINVAL)
		errx(EXIT_USAGE,
		     "--tap needs an Ethernet port and the names of two TAP devices, as "
		     "in sim0:1=near,wire");
	if (ret)
		errx(EXIT_FAILURE,
		     "cannot attach to %s and %s: %s; it takes /dev/net/tun, and a network "
		     "namespace of your own, as from `unshare -Urn`",
		     interface, text, strerror(-ret));
}

/* Returns the descriptor on which backed ports' changes come, or -1 if there are none. */
static int populate_world(struct plan *plan)
{
	struct sim_port *port;
	int netlink;

	for (unsigned int i = 0; i < plan->device_count; i++)
		sim_device_create(&plan->profiles[i]);
	for (unsigned int i = 0; i < plan->backed_count; i++)
		(plan->backed[i].is_tap ? back_with_taps : back_with_netdev)(plan->backed[i].text);
	sim_for_each_port(port)
		sim_port_address_itself(port);
	if (!plan->backed_count)
		return -1;
	netlink = sim_netdev_listen();
	if (netlink < 0)
		err(EXIT_FAILURE, "cannot listen to netlink");
	sim_netdev_follow(netlink);
	return netlink;
}

/* Preloaded, because a run path in libfabric would win over LD_LIBRARY_PATH. */
static void prepare_environment(int world)
{
	static const char *const libraries[] = { "libibverbs.so.1", "librdmacm.so.1",
						 "libefa.so.1" };
	const char *folder = sim_own_folder();

	for (size_t i = 0; i < SIM_COUNT_OF(libraries); i++)
		sim_preload(folder, libraries[i], "sim");
	sim_extend_variable("PATH", folder, true);
	sim_export_world(world);
}

static void tick(void)
{
	sim_transport_retry();
	sim_transport_run();
	sim_tap_carry();
}

int main(int argc, char **argv)
{
	struct plan plan = { 0 };
	struct sim_duties duties = { .on_readable = sim_netdev_follow, .on_tick = tick };
	int world;

	if (argc > 1 && !strcmp(argv[1], "ctl"))
		return control(argv + 2);
	read_options(&plan, argc, argv);
	world = sim_world_create();
	if (world < 0)
		errx(EXIT_FAILURE, "cannot make the world's memory: %s", strerror(-world));
	duties.fd = populate_world(&plan);
	sim_machine_describe();
	prepare_environment(world);
	return sim_keep_world(sim_start_command(argv + optind), &duties);
}
