/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory for what the data path writes. One thread often allocates it for the domains of others. */
#ifndef KEEL_UTIL_LINES_H
#define KEEL_UTIL_LINES_H

#include <stdlib.h>
#include <string.h>

#include "util/compiler.h"

/* calloc() for an object that shares no cache line with another. */
static inline void *keel_calloc_lines(size_t size)
{
	size_t whole = keel_round_up(size, KEEL_CACHE_LINE);
	void *object = aligned_alloc(KEEL_CACHE_LINE, whole);

	return object ? memset(object, 0, whole) : NULL;
}

#endif
