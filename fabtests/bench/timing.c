/* SPDX-License-Identifier: BSD-2-Clause */
/* Latency, bandwidth and message rate between two processes, on one host or two. */
#include <stdlib.h>

#include "partner.h"
#include "pattern.h"

enum {
	MOST_SIZES = 64
};

/* Seconds for a round. The count grows until a run is long enough. */
static double time_size(struct side *side, const struct pattern *pattern)
{
	uint64_t rounds = 1, next = 1;
	double elapsed = 0;

	pattern_prepare(pattern, side);
	while (next) {
		rounds = next;
		pattern_time(pattern, side, rounds, &elapsed, 1);
		next = partner_agree(
			elapsed >= options.seconds / 2
				? 0
				: (uint64_t)((double)rounds * options.seconds / elapsed));
	}
	pattern_check(side);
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

void measure_latency(void)
{
	sweep("latency", options.sizes, &round_trips, pattern_microseconds);
}

void measure_bandwidth(void)
{
	sweep("bandwidth", options.sizes, &one_way, pattern_megabytes);
}

void measure_both_ways(void)
{
	sweep("both-ways", options.sizes, &both_ways, pattern_megabytes);
}

void measure_rate(void)
{
	sweep("rate", "8", &one_way, pattern_million_messages);
}
