/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The instructions of one 8-byte message: posting its receive, sending it, and reading the
 * receive's completion. Two ports of one process take turns. No waiting is counted.
 */
#include <string.h>

#include "callgrind.h"

enum {
	WARM_UP = 256,
	LEN = sizeof(uint64_t)
};

/* The crowd's tags have this bit, so that no counted message has to do with them. */
#define CROWD_TAG (1ULL << 30)

static inline void send_and_wait(struct port *from, struct port *to, uint64_t tag)
{
	while (!from->stack->send(from, from->send_buf, LEN, tag)) {
		from->stack->poll(from);
		to->stack->poll(to);
	}
	wait_for_wire();
}

static inline void poll_for(struct port *from, struct port *to, uint64_t received)
{
	for (to->stack->poll(to); to->received < received; to->stack->poll(to)) {
		from->stack->poll(from);
		wait_for_wire();
	}
}

static void pass_expected(struct port *from, struct port *to, uint64_t tag)
{
	uint64_t received = to->received + 1;

	to->stack->post_recv(to, to->recv_buf, LEN, tag);
	send_and_wait(from, to, tag);
	poll_for(from, to, received);
}

static void pass_unexpected(struct port *from, struct port *to, uint64_t tag)
{
	uint64_t received = to->received + 1;

	send_and_wait(from, to, tag);
	to->stack->poll(to);
	to->stack->post_recv(to, to->recv_buf, LEN, tag);
	poll_for(from, to, received);
}

static void count_messages(struct port *ports[2], const char *figure, size_t at,
			   void (*pass)(struct port *from, struct port *to, uint64_t tag))
{
	for (uint64_t serial = 1; serial <= WARM_UP + COUNTED_TIMES; serial++) {
		struct port *from = ports[serial % 2], *to = ports[!(serial % 2)];

		if (serial == WARM_UP + 1)
			begin_count();
		memcpy(from->send_buf, &serial, LEN);
		CALLGRIND_TOGGLE_COLLECT;
		pass(from, to, serial);
		CALLGRIND_TOGGLE_COLLECT;
		if (memcmp(to->recv_buf, &serial, LEN) != 0)
			die("a message arrived wrong");
	}
	dump_count(figure, at, COUNTED_TIMES);
}

void measure_cost(void)
{
	struct port *ports[2];

	require_callgrind(false);
	port_open_pair(ports, LEN);
	count_messages(ports, "message", 0, pass_expected);
	count_empty_polls(ports[0], "empty-poll", 0);
}

/* The crowd comes first, which is the worst case for a list. */
void measure_posted(void)
{
	struct port *ports[2];

	require_callgrind(true);
	port_open_pair(ports, LEN);
	count_messages(ports, "posted", 1, pass_expected);
	for (int side = 0; side < 2; side++) {
		for (uint64_t i = 1; i < options.crowd; i++)
			options.stack->post_recv(ports[side], ports[side]->note, LEN,
						 CROWD_TAG | i);
	}
	count_messages(ports, "posted", options.crowd, pass_expected);
}

void measure_unexpected(void)
{
	struct port *ports[2];

	require_callgrind(true);
	port_open_pair(ports, LEN);
	count_messages(ports, "unexpected", 1, pass_unexpected);
	CALLGRIND_STOP_INSTRUMENTATION;
	for (int side = 0; side < 2; side++) {
		struct port *from = ports[side], *to = ports[!side];
		uint64_t sent = from->sent + options.crowd - 1;

		for (uint64_t i = 1; i < options.crowd; i++) {
			port_send(from, to, from->note, LEN, CROWD_TAG | i);
			port_poll(to);
		}
		port_await(from, to, sent, 0);
		port_pass(from, to, LEN);
	}
	count_messages(ports, "unexpected", options.crowd, pass_unexpected);
}
