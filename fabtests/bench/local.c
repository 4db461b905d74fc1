/* SPDX-License-Identifier: BSD-2-Clause */
/* Timings through shared memory, between two processes that have a CPU each. */
#include <sched.h>
#include <stdio.h>

#include "median.h"
#include "partner.h"
#include "pattern.h"

enum {
	BATCHES_IN_RUN = 16,
	MOST_BATCHES = 1024 * BATCHES_IN_RUN,
	WARM_UP_RUNS = 3,
};

static const struct figure {
	const char *name;
	const struct pattern *pattern;
	size_t len;
	double (*value_of)(const struct side *side, double round_seconds);
} figures[] = {
	{ "latency", &round_trips, 8, pattern_microseconds },
	{ "rate", &one_way, 8, pattern_million_messages },
	{ "latency", &round_trips, 4 * KIB, pattern_microseconds },
	{ "bandwidth", &one_way, MIB, pattern_megabytes },
};

/* Warms up, and finds how many rounds make a batch. */
static uint64_t size_batch(const struct pattern *pattern, struct side *side)
{
	double seconds[BATCHES_IN_RUN];
	uint64_t rounds = 1;

	for (int run = 0; run < WARM_UP_RUNS; run++) {
		pattern_time(pattern, side, rounds, seconds, BATCHES_IN_RUN);
		rounds = partner_agree(1 + (uint64_t)((double)rounds * BATCH_SECONDS /
						      median(seconds, BATCHES_IN_RUN)));
	}
	return rounds;
}

/* Seconds for a round, in the median batch. */
static double time_batches(const struct pattern *pattern, struct side *side)
{
	static double seconds[MOST_BATCHES];
	uint64_t rounds = size_batch(pattern, side);
	double deadline = seconds_now() + options.seconds;
	size_t count = 0;

	do {
		pattern_time(pattern, side, rounds, seconds + count, BATCHES_IN_RUN);
		count += BATCHES_IN_RUN;
	} while (partner_agree(count < MOST_BATCHES && seconds_now() < deadline));
	return median(seconds, count) / (double)rounds;
}

static void take_figure(const struct figure *figure, struct side *side)
{
	struct port *port = side->port;
	double seconds;
	char name[64];

	side->len = figure->len;
	pattern_prepare(figure->pattern, side);
	seconds = time_batches(figure->pattern, side);
	if (!side->touches)
		pattern_check(side);
	if (port->stack->require_shm)
		port->stack->require_shm(port, side->bytes_sent);
	snprintf(name, sizeof(name), "local-%s%s", figure->name, side->touches ? "-touched" : "");
	if (side->leads)
		report(name, side->len, figure->value_of(side, seconds));
}

void measure_local(void)
{
	struct side side = { 0 };
	cpu_set_t allowed;

	require(!sched_getaffinity(0, sizeof(allowed), &allowed), "sched_getaffinity");
	if (CPU_COUNT(&allowed) < 2 || options.listen || options.join || options.yield)
		die("local needs two CPUs, and takes none of --listen, --join and --yield");
	options.local = true;
	side.leads = partner_start();
	side.port = partner_open_port(WINDOW_BYTES);
	for (size_t i = 0; i < 2 * COUNT_OF(figures); i++) {
		side.touches = i >= COUNT_OF(figures);
		take_figure(&figures[i % COUNT_OF(figures)], &side);
	}
	partner_finish(side.port);
	if (side.port->stack->close)
		side.port->stack->close(side.port);
	/* The leader's exit kills the other process, which has to close first. */
	partner_meet(NULL);
}
