/* SPDX-License-Identifier: BSD-2-Clause */
#include "pattern.h"

#include <string.h>

#include "partner.h"

enum {
	DATA_TAG,
	NOTE_TAG,
	MAX_WINDOW = 64,
	MIN_WINDOW = 2
};

struct pattern {
	void (*plan)(struct side *side);
	void (*post)(struct side *side);
	void (*run_round)(struct side *side, bool more);
};

static void post_data(struct side *side)
{
	for (size_t i = 0; i < side->incoming; i++)
		side->port->stack->post_recv(side->port, side->port->recv_buf + i * side->stride,
					     side->len, DATA_TAG);
}

static void send_data(struct side *side)
{
	for (size_t i = 0; i < side->outgoing; i++) {
		char *buf = side->port->send_buf + i * side->stride;

		if (side->stride)
			memset(buf, (int)side->sent, side->len);
		port_send(side->port, NULL, buf, side->len, DATA_TAG);
	}
	side->sent += side->outgoing;
}

static void await(struct side *side, size_t arrivals)
{
	side->received += arrivals;
	port_await(side->port, NULL, side->sent, side->received);
}

/* One load brings a whole line into this CPU's cache. */
static void read_lines(const volatile char *buf, size_t len)
{
	for (size_t offset = 0; offset < len; offset += CACHE_LINE)
		(void)buf[offset];
}

static void await_data(struct side *side)
{
	if (!side->stride) {
		await(side, side->incoming);
		return;
	}
	for (size_t i = 0; i < side->incoming; i++) {
		await(side, 1);
		read_lines(side->port->recv_buf + i * side->stride, side->len);
	}
}

static void plan_ping_pong(struct side *side)
{
	side->outgoing = 1;
	side->incoming = 1;
}

static void ping_pong(struct side *side, bool more)
{
	if (side->leads)
		send_data(side);
	await_data(side);
	if (more)
		post_data(side);
	if (!side->leads)
		send_data(side);
}

static size_t window_size(size_t len)
{
	size_t window = WINDOW_BYTES / len;

	if (window > MAX_WINDOW)
		return MAX_WINDOW;
	return window < MIN_WINDOW ? MIN_WINDOW : window;
}

static void plan_one_way(struct side *side)
{
	side->outgoing = side->leads ? window_size(side->len) : 0;
	side->incoming = side->leads ? 0 : window_size(side->len);
}

static void plan_both_ways(struct side *side)
{
	side->outgoing = window_size(side->len);
	side->incoming = side->outgoing;
}

static void post_window(struct side *side)
{
	post_data(side);
	if (side->outgoing)
		side->port->stack->post_recv(side->port, side->port->note, 1, NOTE_TAG);
}

/* A window of messages, and a note from their receiver when it is ready for the next. */
static void stream(struct side *side, bool more)
{
	send_data(side);
	await_data(side);
	if (more)
		post_window(side);
	if (side->incoming) {
		port_send(side->port, NULL, side->port->send_buf, 1, NOTE_TAG);
		side->sent++;
	}
	await(side, side->outgoing > 0);
}

const struct pattern round_trips = { plan_ping_pong, post_data, ping_pong };
const struct pattern one_way = { plan_one_way, post_window, stream };
const struct pattern both_ways = { plan_both_ways, post_window, stream };

void pattern_time(const struct pattern *pattern, struct side *side, uint64_t rounds,
		  double *seconds, size_t batches)
{
	double start;

	pattern->post(side);
	partner_meet(side->port);
	start = seconds_now();
	for (size_t i = 0; i < batches; i++) {
		bool is_last = i == batches - 1;
		double end;

		for (uint64_t left = rounds; left; left--)
			pattern->run_round(side, left > 1 || !is_last);
		if (is_last)
			await(side, 0);
		end = seconds_now();
		seconds[i] = end - start;
		start = end;
	}
	side->bytes_sent += batches * rounds * side->outgoing * side->len;
	partner_meet(side->port);
}

static char byte_at(size_t position, size_t len)
{
	return (char)(1 + (position + len) % 251);
}

void pattern_check(const struct side *side)
{
	if (side->incoming && memcmp(side->port->recv_buf, side->port->send_buf, side->len) != 0)
		die("a message of %zu bytes arrived wrong", side->len);
}

void pattern_prepare(const struct pattern *pattern, struct side *side)
{
	double seconds;

	pattern->plan(side);
	for (size_t i = 0; i < side->len; i++)
		side->port->send_buf[i] = byte_at(i, side->len);
	side->stride = 0;
	pattern_time(pattern, side, 1, &seconds, 1);
	pattern_check(side);
	memset(side->port->recv_buf, 0, side->len);
	if (side->touches)
		side->stride = (side->len + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

double pattern_microseconds(const struct side *side, double round_seconds)
{
	return round_seconds / 2 * 1e6;
}

double pattern_million_messages(const struct side *side, double round_seconds)
{
	return (double)(side->outgoing + side->incoming) / round_seconds / 1e6;
}

double pattern_megabytes(const struct side *side, double round_seconds)
{
	return pattern_million_messages(side, round_seconds) * (double)side->len;
}
