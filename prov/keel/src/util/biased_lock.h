/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Mutual exclusion between data-path callers, who come often, and borrowers, who come rarely: the
 * control thread, and control calls from any thread.
 *
 * A biased gate serves one caller at a time, which the application guarantees. The caller marks
 * entry and exit with plain stores. A borrower bars the gate, makes that visible with
 * membarrier(), and waits for the caller to be out. An unbiased gate is barred for good, which
 * sends every caller to a mutex. Neither kind may be entered twice by one thread.
 */
#ifndef KEEL_UTIL_BIASED_LOCK_H
#define KEEL_UTIL_BIASED_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "util/compiler.h"

struct keel_biased_lock {
	atomic_uint fast_held; /* a futex word */
	atomic_bool use_mutex;
	bool fast_has_mutex;
	bool biased;
	atomic_bool slow_waiting;
	pthread_mutex_t mutex;
	/* A polling caller would win `mutex` back for ever, so it queues here behind a borrower. */
	pthread_mutex_t turnstile;
};

/* The gate is biased only if that is asked for and the system allows it. */
void keel_lock_init(struct keel_biased_lock *lock, bool biased);
void keel_lock_destroy(struct keel_biased_lock *lock);

void keel_lock_slow(struct keel_biased_lock *lock);
void keel_unlock_slow(struct keel_biased_lock *lock);

void keel_lock_mutex(struct keel_biased_lock *lock);
void keel_unlock_mutex(struct keel_biased_lock *lock);

/*
 * The first half of keel_lock_fast(), for a fast path that wants to make no call. If this gives
 * true, keel_unlock_biased() will do. If it gives false, keel_lock_fast() must follow; that
 * may also follow true, so a fast path that has changed nothing can hand over to a general one.
 */
static inline bool keel_lock_try_biased(struct keel_biased_lock *lock)
{
	atomic_store_explicit(&lock->fast_held, 1, memory_order_relaxed);
	/* The borrower's membarrier() makes this a full barrier when it matters. */
	atomic_signal_fence(memory_order_seq_cst);
	return !atomic_load_explicit(&lock->use_mutex, memory_order_acquire);
}

static inline void keel_unlock_biased(struct keel_biased_lock *lock)
{
	atomic_store_explicit(&lock->fast_held, 0, memory_order_release);
}

static inline void keel_lock_fast(struct keel_biased_lock *lock)
{
	if (unlikely(!keel_lock_try_biased(lock)))
		keel_lock_mutex(lock);
}

static inline void keel_unlock_fast(struct keel_biased_lock *lock)
{
	if (unlikely(lock->fast_has_mutex))
		keel_unlock_mutex(lock);
	else
		keel_unlock_biased(lock);
}

#endif
