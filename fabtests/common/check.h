/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks and bounded waits. A failed one aborts its process, from any thread. */
#ifndef FABTESTS_CHECK_H
#define FABTESTS_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* How long any one thing may take. Generous, because an emulated guest is slow and erratic. */
#define PATIENCE_MS 20000

#define fail(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define require(condition) ((condition) ? (void)0 : fail("%s is false", #condition))
#define require_eq(got, want) \
	require_eq_at(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(want))
#define require_flags(flags, want)                                                              \
	require_eq_at(__FILE__, __LINE__, #flags " & (" #want ")", (int64_t)((flags) & (want)), \
		      (int64_t)(want))
#define must(call) require_eq_at(__FILE__, __LINE__, #call, (int64_t)(call), 0)

#define retry_until(condition, text)                                    \
	for (int64_t deadline_ = now_ms() + PATIENCE_MS; !(condition);) \
	yield_before(deadline_, __FILE__, __LINE__, text)

/* Spins until the condition holds, and touches no libfabric object meanwhile. */
#define spin_until(condition) retry_until(condition, #condition)

/* For a test that outlasts timeouts: each wait may take so much longer, and sleeps as it waits. */
void allow_long_waits(int extra_ms);

/* Names the case that a test is at. A later failure quotes it. */
void in_case(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The number in a variable such as FABTESTS_SEED, if that is set. */
unsigned int number_from(const char *variable, unsigned int usual);

int64_t now_ms(void);
void sleep_ms(int ms);

_Noreturn void fail_at(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void require_eq_at(const char *file, int line, const char *what, int64_t got, int64_t want);
void yield_before(int64_t deadline, const char *file, int line, const char *what);

#endif
