/* SPDX-License-Identifier: BSD-2-Clause */
#include <getopt.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "port.h"

struct options options = {
	.stack = &rdm_stack,
	.provider = "keel",
	.sizes = "1,4,16,64,256,1024,4096,16384,65536,262144,1048576,4194304",
	.seconds = 0.05,
	.crowd = 1,
};

static const struct measure {
	const char *name;
	void (*take)(void);
	bool needs_rdm;
	const char *text;
} measures[] = {
	{ "latency", measure_latency, false, "half a round trip, in microseconds" },
	{ "bandwidth", measure_bandwidth, false, "MB/s, one way" },
	{ "both-ways", measure_both_ways, false, "MB/s, the sum of both directions" },
	{ "rate", measure_rate, false, "millions of 8-byte messages a second" },
	{ "start", measure_start, true, "ms in fi_getinfo, and from there to a first message" },
	{ "local", measure_local, false, "latency, rate and bandwidth through shared memory" },
	{ "shapes", measure_shapes, false, "under callgrind: MPI's operations, 32 in flight" },
	{ "thread-safe", measure_thread_safe, false, "the first of those, with thread safety" },
	{ "idle-peers", measure_idle_peers, false, "the first two of those, with N idle peers" },
	{ "adapter", measure_adapter_work, false,
	  "on the software ConnectX: the shapes' WQEs, doorbells and CQEs" },
	{ "cost", measure_cost, false, "under callgrind: a lone message, and an empty poll" },
	{ "posted", measure_posted, false, "under callgrind: a message, with N receives posted" },
	{ "unexpected", measure_unexpected, false,
	  "under callgrind: one of N unexpected messages" },
	{ "matching", measure_matching, true, "under callgrind: beside N and 8 N that wait" },
	{ "tables", measure_tables, true, "the same, beside N and 8 N addresses or regions" },
	{ "bursts", measure_bursts, true, "the same, for N and 8 N operations at once" },
	{ "crowd", measure_crowd, true, "the same, for 16 messages beside no peers and N" },
	{ "background", measure_background, true, "the same, for all threads, while N wait" },
	{ "peers", measure_peers, true, "KiB and ns for an empty poll, with one peer and with N" },
	{ "av", measure_av, true, "ns and bytes for each address in an AV of N" },
	{ "doorbells", measure_doorbells, true, "on the simulator: doorbells and work requests" },
	{ "overtaking", measure_overtaking, false, "KiB of 64 MiB that a small message waits for" },
	{ "threads", measure_threads, false, "cache lines that several of four threads write" },
};

/* Only keel_bench_ucx has it: UCX's libraries hook the memory calls of any program that they are
 * in. */
#pragma weak ucx_stack

static const struct stack *const stacks[] = { &rdm_stack,   &contexts_stack, &msg_stack,
					      &verbs_stack, &ucx_stack,	     &bare_stack };

static void print_usage(void)
{
	puts("usage: keel_bench [OPTION]... --address ADDRESS MEASURE\n\n"
	     "  --address ADDRESS  this host's IP address on the adapter\n"
	     "  --stack NAME       libfabric's rdm (the default), contexts or msg; raw;\n"
	     "                     ucx, in keel_bench_ucx;\n"
	     "                     bare, a ring in shared memory\n"
	     "  --provider NAME    libfabric's provider (keel), or UCX's transport\n"
	     "  --sizes N,...      message sizes in bytes (powers of 4, up to 4 MiB)\n"
	     "  --seconds S        the time for each size (0.05)\n"
	     "  --crowd N          the N of the measures below (1)\n"
	     "  --wire-us N        how long a counted message may take to arrive (0)\n"
	     "  --yield            give up the CPU while waiting, as a software device needs\n"
	     "  --hmem             ask for FI_HMEM, as Open MPI 5 does; buffers stay on the host\n"
	     "  --cold-cache       empty callgrind's cache before each round of the shapes\n"
	     "  --listen HOST:PORT, --join HOST:PORT\n"
	     "                     run one of the first five measures on two hosts\n");
	for (size_t i = 0; i < COUNT_OF(measures); i++)
		printf("  %-12s%s\n", measures[i].name, measures[i].text);
}

static double parse_number(const char *text, double least)
{
	char *end;
	double number = strtod(text, &end);

	if (end == text || *end || !(number >= least && number <= 1e9))
		die("'%s' is not a number from %g to 1e9; try --help", text, least);
	return number;
}

static const struct stack *find_stack(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(stacks); i++) {
		if (stacks[i] && !strcmp(stacks[i]->name, name))
			return stacks[i];
	}
	die("this program has no stack '%s'; try --help", name);
}

static void take_option(int option)
{
	switch (option) {
	case 'a':
		options.address = optarg;
		break;
	case 's':
		options.stack = find_stack(optarg);
		break;
	case 'p':
		options.provider = optarg;
		break;
	case 'S':
		options.sizes = optarg;
		break;
	case 't':
		options.seconds = parse_number(optarg, 0);
		break;
	case 'c':
		options.crowd = (unsigned long)parse_number(optarg, 1);
		break;
	case 'w':
		options.wire_us = (unsigned long)parse_number(optarg, 0);
		break;
	case 'y':
		options.yield = true;
		break;
	case 'H':
		options.more_caps |= FI_HMEM;
		break;
	case 'C':
		options.cold_cache = true;
		break;
	case 'l':
		options.listen = optarg;
		break;
	case 'j':
		options.join = optarg;
		break;
	case 'h':
		print_usage();
		exit(0);
	default:
		die("try --help");
	}
}

static const struct measure *parse_arguments(int argc, char **argv)
{
	static const struct option known[] = {
		{ "address", required_argument, NULL, 'a' },
		{ "stack", required_argument, NULL, 's' },
		{ "provider", required_argument, NULL, 'p' },
		{ "sizes", required_argument, NULL, 'S' },
		{ "seconds", required_argument, NULL, 't' },
		{ "crowd", required_argument, NULL, 'c' },
		{ "wire-us", required_argument, NULL, 'w' },
		{ "yield", no_argument, NULL, 'y' },
		{ "hmem", no_argument, NULL, 'H' },
		{ "cold-cache", no_argument, NULL, 'C' },
		{ "listen", required_argument, NULL, 'l' },
		{ "join", required_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "", known, NULL)) != -1)
		take_option(option);
	if (optind != argc - 1 || !options.address)
		die("give --address and one measure; try --help");
	for (size_t i = 0; i < COUNT_OF(measures); i++) {
		if (!strcmp(measures[i].name, argv[optind]))
			return &measures[i];
	}
	die("there is no measure '%s'; try --help", argv[optind]);
}

int main(int argc, char **argv)
{
	const struct measure *measure = parse_arguments(argc, argv);

	if (measure->needs_rdm && options.stack != &rdm_stack)
		die("%s needs --stack rdm", measure->name);
	measure->take();
	/* Closing is not measured, and some providers cannot be unloaded while they are open. */
	_exit(0);
}
