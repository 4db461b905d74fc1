/* SPDX-License-Identifier: BSD-2-Clause */
/* What messages ask of the device, as the simulator counts it, on both ends together. */
#include "fabric.h"

enum {
	RUN = 32,
	MESSAGES = 256
};

static const size_t sizes[] = { 8, 4 * KIB, 16 * KIB, 64 * KIB, MIB };

static void send_in_run(struct fabric_port *port, bool more)
{
	const struct iovec iov = { port->port.send_buf, sizeof(uint64_t) };
	const struct fi_msg_tagged message = { .msg_iov = &iov,
					       .iov_count = 1,
					       .context = fabric_context(port) };

	FABRIC(fi_tsendmsg(port->ep, &message, FI_COMPLETION | (more ? FI_MORE : 0)));
}

static long count_run(struct port *from, struct port *to)
{
	uint64_t sent = from->sent + RUN, received = to->received + RUN;
	long doorbells;

	for (int i = 0; i < RUN; i++)
		to->stack->post_recv(to, to->recv_buf, sizeof(uint64_t), 0);
	doorbells = -simulator_count("doorbells");
	for (int i = 1; i <= RUN; i++)
		send_in_run(fabric_port_of(from), i < RUN);
	doorbells += simulator_count("doorbells");
	port_await(to, from, 0, received);
	port_await(from, to, sent, 0);
	return doorbells;
}

/* The worst of a row of runs, each after a few injects, so that the queue is in every state. */
static void count_runs(struct port *from, struct port *to)
{
	long most = 0;

	for (int injects = 0; injects < 2 * RUN; injects++) {
		long doorbells;

		for (int i = 0; i < injects; i++)
			port_pass(from, to, sizeof(uint64_t));
		doorbells = count_run(from, to);
		most = doorbells > most ? doorbells : most;
	}
	report("more-doorbells", 0, (double)most);
}

static void count_size(struct port *ports[2], size_t len)
{
	long posts = simulator_count("posts");

	for (int i = 0; i < MESSAGES; i++)
		port_pass(ports[i % 2], ports[!(i % 2)], len);
	report("work-requests", len, (double)(simulator_count("posts") - posts) / MESSAGES);
}

void measure_doorbells(void)
{
	struct port *ports[2];

	if (simulator_count("doorbells") < 0)
		die("only the simulator counts doorbells");
	port_open_pair(ports, MIB);
	count_runs(ports[0], ports[1]);
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		count_size(ports, sizes[i]);
}
