/* SPDX-License-Identifier: BSD-2-Clause */
/* Small aids that C11 lacks. */
#ifndef KEEL_UTIL_COMPILER_H
#define KEEL_UTIL_COMPILER_H

#include <stddef.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* For the one body behind several API calls, so that each call's constants fold. */
#define KEEL_INLINE static inline __attribute__((always_inline))
/* For the rare case of a hot function, so that the common one saves no registers for it. */
#define KEEL_NOINLINE __attribute__((noinline))
/* The same for a fast path's tail call, whose arguments must stay in their registers. */
#if __has_attribute(noipa)
#define KEEL_FALLBACK __attribute__((noipa))
#else
#define KEEL_FALLBACK KEEL_NOINLINE
#endif

#if defined(__SANITIZE_THREAD__)
#define KEEL_UNDER_TSAN 1
#elif defined(__has_feature)
#define KEEL_UNDER_TSAN __has_feature(thread_sanitizer)
#else
#define KEEL_UNDER_TSAN 0
#endif

/*
 * A compiler barrier between a fast path's checks and its work. The compiler would keep what the
 * checks have loaded, and saving registers for that costs more than loading it again.
 */
static inline void keel_forget_loads(void)
{
	__asm__ volatile("" ::: "memory");
}

/* Tells the compiler what every caller has made sure of. */
#define keel_assume(condition) ((condition) ? (void)0 : __builtin_unreachable())

#define keel_container_of(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define KEEL_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define KEEL_KIB ((size_t)1 << 10)
#define KEEL_MIB ((size_t)1 << 20)
#define KEEL_GIB ((size_t)1 << 30)
#define KEEL_CACHE_LINE 64

static inline size_t keel_min(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t keel_max(size_t a, size_t b)
{
	return a > b ? a : b;
}

static inline size_t keel_round_up(size_t value, size_t unit)
{
	return (value + unit - 1) / unit * unit;
}

static inline size_t keel_next_power_of_two(size_t value)
{
	size_t power = 1;

	while (power < value)
		power *= 2;
	return power;
}

#endif
