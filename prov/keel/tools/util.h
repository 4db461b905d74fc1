/* SPDX-License-Identifier: BSD-2-Clause */
/* Lines on stderr, and the clock for time limits. */
#ifndef KEELCTL_UTIL_H
#define KEELCTL_UTIL_H

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "keelctl.h"

PRINTF_LIKE(1) static inline void say(const char *format, ...)
{
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fprintf(stderr, "keelctl: %s\n", line);
}

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t now_ms(void)
{
	return (int64_t)(now_ns() / 1000000);
}

#endif
