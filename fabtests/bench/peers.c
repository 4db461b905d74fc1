/* SPDX-License-Identifier: BSD-2-Clause */
/* What peers cost one FI_EP_RDM endpoint, in memory and in each poll. A partner holds them. */
#include <sys/resource.h>

#include "callgrind.h"
#include "fabric.h"
#include "partner.h"

enum {
	POLLS_IN_BATCH = 1000,
	BATCHES = 200
};

/* Each new peer sends the hub one message, and stays. */
static void be_peers(void)
{
	struct host host = fabric_open_host(fabric_getinfo(FI_EP_RDM));
	struct name hub = { 0 }, own;

	partner_swap(&hub, sizeof(hub));
	for (unsigned long i = 0; i < options.crowd; i++) {
		struct port *peer = &fabric_open_rdm(&host, &own)->port;

		peer->stack->meet(peer, &hub, true);
		port_send(peer, NULL, &i, sizeof(i), 0);
		partner_meet(peer);
		partner_meet(NULL);
	}
	partner_finish(NULL);
}

static void greet_peer(struct port *hub)
{
	uint64_t received = hub->received + 1;
	unsigned long number;

	hub->stack->post_recv(hub, &number, sizeof(number), 0);
	port_await(hub, NULL, 0, received);
	partner_meet(hub);
}

static double time_batch(struct port *hub, double least)
{
	double start = seconds_now(), elapsed;

	for (int i = 0; i < POLLS_IN_BATCH; i++)
		hub->stack->poll(hub);
	elapsed = seconds_now() - start;
	return least && least < elapsed ? least : elapsed;
}

/* In turns, and the quickest batch of each: whatever else the machine does can only add to it. */
static void compare_polls(struct port *hub)
{
	double with_one = 0, with_all = 0;
	struct port *pair[2];

	port_open_pair(pair, 1);
	if (RUNNING_ON_VALGRIND) {
		count_empty_polls(pair[0], "idle-poll", 1);
		count_empty_polls(hub, "idle-poll", options.crowd);
		return;
	}
	for (int batch = 0; batch < BATCHES; batch++) {
		with_one = time_batch(pair[0], with_one);
		with_all = time_batch(hub, with_all);
	}
	report("idle-poll-time", 1, with_one / POLLS_IN_BATCH * 1e9);
	report("idle-poll-time", options.crowd, with_all / POLLS_IN_BATCH * 1e9);
}

/* Every one of the partner's endpoints has descriptors of its own. */
static void allow_all_descriptors(void)
{
	struct rlimit limit;

	require(!getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void be_hub(void)
{
	double before = status_kib("VmRSS:"), further = (double)options.crowd - 1, resident, pinned;
	struct host host = fabric_open_host(fabric_getinfo(FI_EP_RDM));
	struct name name = { 0 };
	struct port *hub = &fabric_open_rdm(&host, &name)->port;

	partner_swap(&name, sizeof(name));
	greet_peer(hub);
	resident = status_kib("VmRSS:");
	pinned = status_kib("VmPin:");
	for (unsigned long i = 1; i < options.crowd; i++) {
		partner_meet(hub);
		greet_peer(hub);
	}
	if (!RUNNING_ON_VALGRIND) {
		report("first-peer", 0, resident - before);
		report("further-peer", 0, (status_kib("VmRSS:") - resident) / further);
	}
	/* The simulator pins nothing. */
	if (!RUNNING_ON_VALGRIND && simulator_count("qps") < 0) {
		report("first-peer-pinned", 0, pinned);
		report("further-peer-pinned", 0, (status_kib("VmPin:") - pinned) / further);
	}
	compare_polls(hub);
	partner_meet(NULL);
	partner_finish(NULL);
}

void measure_peers(void)
{
	if (options.crowd < 2)
		die("peers needs a --crowd of 2 or more");
	allow_all_descriptors();
	if (partner_start())
		be_hub();
	else
		be_peers();
}
