/* SPDX-License-Identifier: BSD-2-Clause */
/* Marks what callgrind is to count. Without callgrind these do nothing. */
#ifndef BENCH_CALLGRIND_H
#define BENCH_CALLGRIND_H

#include <stdio.h>
#include <valgrind/callgrind.h>

#include "port.h"

enum {
	COUNTED_TIMES = 1024
};

static inline void begin_count(void)
{
	CALLGRIND_START_INSTRUMENTATION;
	CALLGRIND_ZERO_STATS;
}

/* Writes a profile, named so that instructions.awk can make a figure of it. */
static inline void dump_count(const char *figure, size_t at)
{
	char name[64];

	snprintf(name, sizeof(name), "%s %zu %d", figure, at, COUNTED_TIMES);
	CALLGRIND_DUMP_STATS_AT(name);
}

static inline void count_empty_polls(struct port *port, const char *figure, size_t at)
{
	begin_count();
	CALLGRIND_TOGGLE_COLLECT;
	for (int i = 0; i < COUNTED_TIMES; i++)
		port->stack->poll(port);
	CALLGRIND_TOGGLE_COLLECT;
	dump_count(figure, at);
}

#endif
