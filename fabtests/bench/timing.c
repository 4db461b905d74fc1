/* SPDX-License-Identifier: BSD-2-Clause */
/* Latency, bandwidth and message rate between two processes, on one host or two. */
#include <stdlib.h>
#include <string.h>

#include "partner.h"

enum {
	DATA_TAG,
	NOTE_TAG,
	MOST_SIZES = 64,
	MAX_BATCH = 64,
	MIN_BATCH = 2
};

#define BATCH_BYTES (8 * MIB)

/* One end's part at one size. Each round posts the receives of the next, so none is ever late. */
struct side {
	struct port *port;
	bool leads;
	size_t len;
	size_t outgoing, incoming; /* messages in a round */
	uint64_t sent, received;   /* the port's counts when all so far has completed */
};

struct pattern {
	void (*plan)(struct side *side);
	void (*post)(struct side *side);
	void (*run_round)(struct side *side, bool more);
};

static void post_data(struct side *side)
{
	for (size_t i = 0; i < side->incoming; i++)
		side->port->stack->post_recv(side->port, side->port->recv_buf, side->len, DATA_TAG);
}

static void send_data(struct side *side)
{
	for (size_t i = 0; i < side->outgoing; i++)
		port_send(side->port, NULL, side->port->send_buf, side->len, DATA_TAG);
	side->sent += side->outgoing;
}

static void await(struct side *side, size_t arrivals)
{
	side->received += arrivals;
	port_await(side->port, NULL, side->sent, side->received);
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
	await(side, 1);
	if (more)
		post_data(side);
	if (!side->leads)
		send_data(side);
}

static size_t batch_size(size_t len)
{
	size_t batch = BATCH_BYTES / len;

	if (batch > MAX_BATCH)
		return MAX_BATCH;
	return batch < MIN_BATCH ? MIN_BATCH : batch;
}

static void plan_one_way(struct side *side)
{
	side->outgoing = side->leads ? batch_size(side->len) : 0;
	side->incoming = side->leads ? 0 : batch_size(side->len);
}

static void plan_both_ways(struct side *side)
{
	side->outgoing = batch_size(side->len);
	side->incoming = side->outgoing;
}

static void post_batch(struct side *side)
{
	post_data(side);
	if (side->outgoing)
		side->port->stack->post_recv(side->port, side->port->note, 1, NOTE_TAG);
}

/* A batch of messages, and a note from their receiver when it is ready for the next. */
static void stream(struct side *side, bool more)
{
	send_data(side);
	await(side, side->incoming);
	if (more)
		post_batch(side);
	if (side->incoming) {
		port_send(side->port, NULL, side->port->send_buf, 1, NOTE_TAG);
		side->sent++;
	}
	await(side, side->outgoing > 0);
}

static const struct pattern round_trips = { plan_ping_pong, post_data, ping_pong };
static const struct pattern one_way = { plan_one_way, post_batch, stream };
static const struct pattern both_ways = { plan_both_ways, post_batch, stream };

static double time_rounds(struct side *side, const struct pattern *pattern, uint64_t rounds)
{
	double start, elapsed;

	pattern->post(side);
	partner_meet(side->port);
	start = seconds_now();
	for (uint64_t left = rounds; left; left--)
		pattern->run_round(side, left > 1);
	await(side, 0);
	elapsed = seconds_now() - start;
	partner_meet(side->port);
	return elapsed;
}

static char byte_at(size_t position, size_t len)
{
	return (char)(1 + (position + len) % 251);
}

/* Seconds for a round. The count grows until a run is long enough; the first only warms up. */
static double time_size(struct side *side, const struct pattern *pattern)
{
	uint64_t rounds = 1, next = 1;
	double elapsed = 0;

	pattern->plan(side);
	for (size_t i = 0; i < side->len; i++)
		side->port->send_buf[i] = byte_at(i, side->len);
	time_rounds(side, pattern, 1);
	memset(side->port->recv_buf, 0, side->len);
	while (next) {
		rounds = next;
		elapsed = time_rounds(side, pattern, rounds);
		next = partner_agree(
			elapsed >= options.seconds / 2
				? 0
				: (uint64_t)((double)rounds * options.seconds / elapsed));
	}
	if (side->incoming && memcmp(side->port->recv_buf, side->port->send_buf, side->len) != 0)
		die("a message of %zu bytes arrived wrong", side->len);
	return elapsed / (double)rounds;
}

static size_t parse_sizes(const char *text, size_t sizes[MOST_SIZES])
{
	size_t count = 0;
	char *end;

	do {
		size_t size = strtoul(text, &end, 10);

		if (!size || size > KIB * MIB || count == MOST_SIZES || (*end && *end != ','))
			die("--sizes takes up to %d numbers from 1 to 2^30, with commas",
			    MOST_SIZES);
		sizes[count++] = size;
		text = end + 1;
	} while (*end);
	return count;
}

static void sweep(const char *figure, const char *size_list, const struct pattern *pattern,
		  double (*value_of)(const struct side *side, double round_seconds))
{
	size_t sizes[MOST_SIZES], count = parse_sizes(size_list, sizes), largest = 0;
	struct side side = { .leads = partner_start() };

	for (size_t i = 0; i < count; i++)
		largest = sizes[i] > largest ? sizes[i] : largest;
	side.port = partner_open_port(largest);
	for (size_t i = 0; i < count; i++) {
		double seconds;

		side.len = sizes[i];
		seconds = time_size(&side, pattern);
		if (side.leads)
			report(figure, side.len, value_of(&side, seconds));
	}
	partner_finish(side.port);
}

static double one_way_microseconds(const struct side *side, double round_seconds)
{
	return round_seconds / 2 * 1e6;
}

static double million_messages(const struct side *side, double round_seconds)
{
	return (double)(side->outgoing + side->incoming) / round_seconds / 1e6;
}

static double megabytes(const struct side *side, double round_seconds)
{
	return million_messages(side, round_seconds) * (double)side->len;
}

void measure_latency(void)
{
	sweep("latency", options.sizes, &round_trips, one_way_microseconds);
}

void measure_bandwidth(void)
{
	sweep("bandwidth", options.sizes, &one_way, megabytes);
}

void measure_both_ways(void)
{
	sweep("both-ways", options.sizes, &both_ways, megabytes);
}

void measure_rate(void)
{
	sweep("rate", "8", &one_way, million_messages);
}
