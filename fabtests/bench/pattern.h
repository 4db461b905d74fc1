/* SPDX-License-Identifier: BSD-2-Clause */
/* The traffic that the timings send between two processes, in rounds. Both make the same calls. */
#ifndef BENCH_PATTERN_H
#define BENCH_PATTERN_H

#include "port.h"

/* A stream has at most this much in flight, unless that is fewer than two messages. */
#define WINDOW_BYTES (8 * MIB)

/* One end's part at one size. Each round posts the receives of the next, so none is ever late. */
struct side {
	struct port *port;
	bool leads;
	/*
	 * The sender writes each message, and the receiver reads it. Each message of a round then
	 * has its own part of the port's buffers, since a buffer in flight may not be written.
	 */
	bool touches;
	size_t len;

	size_t stride;		   /* between those parts; 0 while nothing is touched */
	size_t outgoing, incoming; /* messages in a round */
	uint64_t sent, received;   /* the port's counts when all so far has completed */
	uint64_t bytes_sent;	   /* of data, since the port was opened */
};

extern const struct pattern round_trips, one_way, both_ways;

/* For a new `len` or `touches`: plans the rounds, and dies unless one of them arrives intact. */
void pattern_prepare(const struct pattern *pattern, struct side *side);
/* Runs batches of rounds with no pause between them, and gives the seconds that each took. */
void pattern_time(const struct pattern *pattern, struct side *side, uint64_t rounds,
		  double *seconds, size_t batches);
/* Dies unless the receive buffer holds what was sent. For buffers that are not touched. */
void pattern_check(const struct side *side);

/* The figures, from the time of one round. */
double pattern_microseconds(const struct side *side, double round_seconds);
double pattern_million_messages(const struct side *side, double round_seconds);
double pattern_megabytes(const struct side *side, double round_seconds);

#endif
