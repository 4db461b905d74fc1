/* SPDX-License-Identifier: BSD-2-Clause */
/* Marks what callgrind is to count. Without callgrind these do nothing. */
#ifndef BENCH_CALLGRIND_H
#define BENCH_CALLGRIND_H

#include <stdio.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include "port.h"

enum {
	COUNTED_TIMES = 1024,
	EMPTY_POLL_SAMPLES = 9,
};

static inline void require_callgrind(bool needs_tags)
{
	if (!RUNNING_ON_VALGRIND)
		die("this measure counts instructions, so it needs callgrind; ./dev bench runs it");
	if (needs_tags && !options.stack->mpi)
		die("this measure needs a stack with tags");
}

/* Called while counting. The wait itself is left out. */
static inline void wait_for_wire(void)
{
	CALLGRIND_TOGGLE_COLLECT;
	if (options.wire_us)
		usleep(options.wire_us);
	CALLGRIND_TOGGLE_COLLECT;
}

static inline void begin_count(void)
{
	CALLGRIND_START_INSTRUMENTATION;
	CALLGRIND_ZERO_STATS;
}

/* Writes a profile, named so that instructions.awk can make a figure of it. */
static inline void dump_count(const char *figure, size_t at, int times)
{
	char name[64];

	snprintf(name, sizeof(name), "%s %zu %d", figure, at, times);
	CALLGRIND_DUMP_STATS_AT(name);
}

/* In several samples, because keel reads the clock more often after its caller has been delayed. */
static inline void count_empty_polls(struct port *port, const char *figure, size_t at)
{
	for (int sample = 0; sample < EMPTY_POLL_SAMPLES; sample++) {
		begin_count();
		CALLGRIND_TOGGLE_COLLECT;
		for (int i = 0; i < COUNTED_TIMES; i++)
			port->stack->poll(port);
		CALLGRIND_TOGGLE_COLLECT;
		dump_count(figure, at, COUNTED_TIMES);
	}
}

#endif
