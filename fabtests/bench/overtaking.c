/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A small message's wait behind a large one, measured in bytes so that it holds at any speed:
 * how much of the large one lands between the small one's send and its completion.
 */
#include <string.h>

#include "port.h"

#define LARGE (64 * MIB)
#define PAGE (4 * KIB)

enum {
	LARGE_TAG,
	SMALL_TAG
};

/* The bytes land in order, so a search finds where they end. */
static size_t landed(const volatile char *recv_buf)
{
	size_t low = 0, high = LARGE / PAGE;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (recv_buf[middle * PAGE + PAGE - 1])
			low = middle + 1;
		else
			high = middle;
	}
	return low * PAGE;
}

/* The small message carries a mark, since its completion cannot be told from the large one's. */
static size_t wait_of_small(struct port *from, struct port *to, const char *large_recv_buf)
{
	size_t before;

	*to->note = 0;
	to->stack->post_recv(to, to->note, 1, SMALL_TAG);
	before = landed(large_recv_buf);
	port_send(from, to, from->send_buf, 1, SMALL_TAG);
	port_poll(from);
	for (port_poll(to); !*(volatile char *)to->note; port_poll(to))
		port_poll(from);
	return landed(large_recv_buf) - before;
}

/* Small messages follow one another for as long as the large one lasts. Returns the worst wait. */
static size_t race(struct port *sender, struct port *receiver, bool backwards)
{
	uint64_t sent = sender->sent + 1, received = receiver->received + 1;
	size_t worst = 0;

	memset(receiver->recv_buf, 0, LARGE);
	receiver->stack->post_recv(receiver, receiver->recv_buf, LARGE, LARGE_TAG);
	port_send(sender, receiver, sender->send_buf, LARGE, LARGE_TAG);
	do {
		size_t wait = backwards ? wait_of_small(receiver, sender, receiver->recv_buf)
					: wait_of_small(sender, receiver, receiver->recv_buf);

		worst = wait > worst ? wait : worst;
		sent += !backwards;
		received += !backwards;
	} while (landed(receiver->recv_buf) < LARGE);
	port_await(receiver, sender, 0, received);
	port_await(sender, receiver, sent, 0);
	return worst;
}

void measure_overtaking(void)
{
	struct port *ports[2];

	port_open_pair(ports, LARGE);
	for (int side = 0; side < 2; side++)
		memset(ports[side]->send_buf, 1, LARGE);
	report("wait-behind", 0, (double)race(ports[0], ports[1], false) / KIB);
	report("wait-against", 0, (double)race(ports[0], ports[1], true) / KIB);
}
