/* SPDX-License-Identifier: BSD-2-Clause */
/* Timing by the median of short batches, in which a batch that lost its CPU does not count. */
#ifndef BENCH_MEDIAN_H
#define BENCH_MEDIAN_H

#include <stdlib.h>

/* Far below a time slice of the scheduler, and far above the cost of reading the clock. */
#define BATCH_SECONDS 250e-6

static inline int compare_doubles(const void *left, const void *right)
{
	double difference = *(const double *)left - *(const double *)right;

	return difference < 0 ? -1 : difference > 0;
}

/* Sorts the values. */
static inline double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

#endif
