/* SPDX-License-Identifier: BSD-2-Clause */
/* keel_bench takes one measure of one stack, and prints each figure as a line of JSON. */
#ifndef BENCH_H
#define BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define WORD sizeof(uint64_t)
#define CACHE_LINE ((size_t)64)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct options {
	const struct stack *stack;
	const char *provider; /* libfabric's, or UCX's transport */
	const char *address;  /* this host's, on the adapter */
	const char *listen, *join;
	const char *sizes;
	double seconds;	       /* for each size */
	unsigned long crowd;   /* receives, messages or peers, as the measure says */
	unsigned long wire_us; /* slept through, uncounted, while a message is on its way */
	bool yield;
	bool cold_cache; /* callgrind's simulated one, before each counted round */

	/* A measure sets these before it opens its ports. */
	bool for_mpi; /* named sources, RMA and atomics */
	bool thread_safe;
	bool local;	    /* through shared memory alone */
	uint64_t more_caps; /* libfabric's */
};

extern struct options options;

__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
/* Dies, with errno's text, unless the step succeeded. */
void require(bool succeeded, const char *step);
void *allocate(size_t size);

double seconds_now(void);
/* A field of /proc/self/status, such as "VmRSS:". */
double status_kib(const char *field);
/* One of the simulator's counts, or -1 on any other device. */
long simulator_count(const char *name);
/* The same for the software ConnectX. */
long connectx_count(const char *name);

/* `at` is the size or the number that the figure belongs to, or 0. */
void report(const char *figure, size_t at, double value);

void measure_latency(void);
void measure_bandwidth(void);
void measure_both_ways(void);
void measure_rate(void);
void measure_start(void);
void measure_local(void);
void measure_shapes(void);
void measure_thread_safe(void);
void measure_idle_peers(void);
void measure_adapter_work(void);
void measure_cost(void);
void measure_posted(void);
void measure_unexpected(void);
void measure_matching(void);
void measure_tables(void);
void measure_bursts(void);
void measure_crowd(void);
void measure_background(void);
void measure_peers(void);
void measure_av(void);
void measure_doorbells(void);
void measure_overtaking(void);
void measure_threads(void);

#endif
