/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Numbered operations of mixed sizes, many in flight at once. Each must complete exactly once at
 * each end that expects it, with its own data, and messages must match receives in the order sent.
 */
#ifndef FABTESTS_TRAFFIC_H
#define FABTESTS_TRAFFIC_H

#include "pair.h"

/* The most that are in flight in each direction. */
#define TRAFFIC_DEPTH 16

enum traffic_kind {
	TRAFFIC_SEND = 1 << 0,
	TRAFFIC_DELIVERY_COMPLETE = 1 << 1,
	TRAFFIC_WRITE = 1 << 2,
	TRAFFIC_READ = 1 << 3,
	TRAFFIC_WRITE_DATA = 1 << 4, /* not on bare MSG */
	TRAFFIC_ATOMIC = 1 << 5,     /* each must fetch the number of earlier atomics */
	TRAFFIC_FENCE = 1 << 6,	     /* a write that must complete after all before it */
	TRAFFIC_VECTOR = 1 << 7,     /* an iovec send: one rendezvous segment for each piece */
	TRAFFIC_RMA = TRAFFIC_WRITE | TRAFFIC_READ | TRAFFIC_WRITE_DATA,
	TRAFFIC_ALL = TRAFFIC_SEND | TRAFFIC_DELIVERY_COMPLETE | TRAFFIC_RMA,
	TRAFFIC_WITH_ORDERING = TRAFFIC_ALL | TRAFFIC_ATOMIC | TRAFFIC_FENCE,
	TRAFFIC_EVERYTHING = TRAFFIC_WITH_ORDERING | TRAFFIC_VECTOR,
};

struct traffic_plan {
	unsigned int kinds;
	size_t count; /* in each direction */
	bool both_ways;
	size_t len;	   /* of every operation; by default they differ */
	unsigned int seed; /* selects other kinds and lengths */
};

#define start_traffic(pair, ...) traffic_start(pair, (struct traffic_plan){ __VA_ARGS__ })
struct traffic *traffic_start(struct pair pair, struct traffic_plan plan);

/* Runs until so many operations from a to b are done. Later ones are still in flight. */
void traffic_run_until(struct traffic *traffic, size_t done);

/* Takes what has completed and posts what fits, without waiting. False when all is done. */
bool traffic_step(struct traffic *traffic);

/* The number of completed operations, in the direction that has the fewest. */
size_t traffic_done(const struct traffic *traffic);

/* Makes progress, and returns whether FI_RMA_EVENT has counted all that has been started. */
bool traffic_is_counted(struct traffic *traffic);

/* Runs to the end, and checks that nothing more arrives, and that FI_RMA_EVENT counts are exact. */
void traffic_finish(struct traffic *traffic);

#endif
