/* SPDX-License-Identifier: BSD-2-Clause */
/* Monotonic time, in microseconds. Not for the data path. */
#ifndef KEEL_UTIL_CLOCK_H
#define KEEL_UTIL_CLOCK_H

#include <stdint.h>
#include <time.h>

#define KEEL_MILLISECOND ((uint64_t)1000)
#define KEEL_SECOND ((uint64_t)1000000)

static inline uint64_t keel_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * KEEL_SECOND + (uint64_t)now.tv_nsec / 1000;
}

/* For people: nanoseconds since 1970. */
static inline uint64_t keel_wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * KEEL_SECOND * 1000 + (uint64_t)now.tv_nsec;
}

static inline struct timespec keel_timespec(uint64_t time)
{
	return (struct timespec){ (time_t)(time / KEEL_SECOND), (long)(time % KEEL_SECOND * 1000) };
}

static inline void keel_sleep(uint64_t duration)
{
	struct timespec span = keel_timespec(duration);

	nanosleep(&span, NULL);
}

/* The deadline of a libfabric timeout, which is in milliseconds, and negative for none. */
static inline uint64_t keel_deadline(int timeout)
{
	return timeout < 0 ? UINT64_MAX : keel_now() + (uint64_t)timeout * KEEL_MILLISECOND;
}

/* What is left until a keel_deadline(), as poll() takes it. */
static inline int keel_timeout_until(uint64_t deadline)
{
	uint64_t now = keel_now();

	if (deadline == UINT64_MAX)
		return -1;
	return now >= deadline ? 0 : (int)((deadline - now - 1) / KEEL_MILLISECOND + 1);
}

#endif
