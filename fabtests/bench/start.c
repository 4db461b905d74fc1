/* SPDX-License-Identifier: BSD-2-Clause */
/* How long a new process takes to find its provider, and from there to its first message. */
#include "fabric.h"
#include "partner.h"

/* libfabric loads all its providers at the first call, whichever one is wanted. */
static void load_library(void)
{
	struct fi_param *params;
	int count;

	FABRIC(fi_getparams(&params, &count));
	fi_freeparams(params);
}

void measure_start(void)
{
	bool leads = partner_start();
	double start, found, answered;
	struct fi_info *info;
	struct port *port;
	struct host host;
	struct name name = { 0 };
	uint64_t note = 0;

	load_library();
	partner_meet(NULL);
	start = seconds_now();
	info = fabric_getinfo(FI_EP_RDM);
	found = seconds_now();

	host = fabric_open_host(info);
	port = &fabric_open_rdm(&host, &name)->port;
	port->stack->post_recv(port, &note, sizeof(note), 0);
	partner_swap(&name, sizeof(name));
	port->stack->meet(port, &name, leads);
	if (!leads) {
		port_send(port, NULL, &start, sizeof(note), 0);
		port_await(port, NULL, 1, 0);
	} else {
		port_await(port, NULL, 0, 1);
		answered = seconds_now();
		report("getinfo", 0, (found - start) * 1e3);
		report("first-message", 0, (answered - found) * 1e3);
	}
	partner_finish(port);
}
