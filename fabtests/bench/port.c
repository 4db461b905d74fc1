/* SPDX-License-Identifier: BSD-2-Clause */
#include "port.h"

#include <sched.h>
#include <string.h>

struct port *port_open(size_t size, struct name *name)
{
	size_t box = (size + 4 * KIB - 1) / (4 * KIB) * (4 * KIB);
	char *memory = allocate(2 * box + sizeof(uint64_t));
	struct port *port;

	memset(memory, 0, 2 * box);
	memset(name, 0, sizeof(*name));
	port = options.stack->open(memory, 2 * box + sizeof(uint64_t), name);
	*port = (struct port){ options.stack, memory, memory + box, .note = memory + 2 * box };
	return port;
}

bool port_is_ready(struct port *port)
{
	return !port->stack->is_ready || port->stack->is_ready(port);
}

void port_connect(struct port *ports[2], const struct name names[2])
{
	for (int side = 0; side < 2; side++)
		options.stack->meet(ports[side], &names[!side], side);
	while (port_is_ready(ports[0]) + port_is_ready(ports[1]) < 2)
		sched_yield();
	port_pass(ports[1], ports[0], 1);
	port_pass(ports[0], ports[1], 1);
}

void port_open_pair(struct port *ports[2], size_t size)
{
	struct name names[2];

	for (int side = 0; side < 2; side++)
		ports[side] = port_open(size, &names[side]);
	port_connect(ports, names);
}

void port_poll(struct port *port)
{
	uint64_t before = port->sent + port->received;

	port->stack->poll(port);
	if (options.yield && port->sent + port->received == before)
		sched_yield();
}

void port_send(struct port *port, struct port *also, const void *buf, size_t len, uint64_t tag)
{
	while (!port->stack->send(port, buf, len, tag)) {
		port_poll(port);
		if (also)
			port_poll(also);
	}
}

void port_await(struct port *port, struct port *also, uint64_t sent, uint64_t received)
{
	while (port->sent < sent || port->received < received) {
		port_poll(port);
		if (also)
			port_poll(also);
	}
}

void port_pass(struct port *from, struct port *to, size_t len)
{
	uint64_t sent = from->sent + 1, received = to->received + 1;

	to->stack->post_recv(to, to->recv_buf, len, 0);
	port_send(from, to, from->send_buf, len, 0);
	port_await(to, from, 0, received);
	port_await(from, to, sent, 0);
}
