/* SPDX-License-Identifier: BSD-2-Clause */
#include "check.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Where long waits are allowed, a wait sleeps briefly between its turns, and longer after this. */
#define BRISK_MS 10

static _Thread_local char current_case[160];
static int extra_patience_ms;

void in_case(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(current_case, sizeof(current_case), format, args);
	va_end(args);
}

void fail_at(const char *file, int line, const char *format, ...)
{
	char reason[512];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	fprintf(stderr, "%s:%d: %s%s%s\n", file, line, reason, current_case[0] ? "; case: " : "",
		current_case);
	abort();
}

void require_eq_at(const char *file, int line, const char *what, int64_t got, int64_t want)
{
	if (got == want)
		return;
	if (got < 0 && got > -FI_ERRNO_MAX)
		fail_at(file, line, "%s is %" PRId64 " (%s), not %" PRId64, what, got,
			fi_strerror((int)-got), want);
	fail_at(file, line, "%s is %" PRId64 " (%#" PRIx64 "), not %" PRId64 " (%#" PRIx64 ")",
		what, got, (uint64_t)got, want, (uint64_t)want);
}

unsigned int number_from(const char *variable, unsigned int usual)
{
	const char *text = getenv(variable);

	return text ? strtoul(text, NULL, 0) : usual;
}

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int ms)
{
	struct timespec left = { .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L };

	while (nanosleep(&left, &left))
		;
}

void allow_long_waits(int extra_ms)
{
	extra_patience_ms = extra_ms;
}

/* Soft-RoCE moves packets on the same CPUs, so a loop that never yields starves it. */
void yield_before(int64_t deadline, const char *file, int line, const char *what)
{
	int64_t now = now_ms();

	if (now > deadline + extra_patience_ms)
		fail_at(file, line, "gave up waiting for %s", what);
	if (extra_patience_ms)
		usleep(now < deadline - PATIENCE_MS + BRISK_MS ? 20 : 1000);
	else
		sched_yield();
}
