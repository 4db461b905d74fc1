/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lock with a fast side, for frequent data-path calls, and a slow side, for the control thread
 * and for control calls from any thread.
 *
 * When the lock is biased, the application guarantees one fast caller at a time, which locks and
 * unlocks with plain stores. The slow side sets `use_mutex`, makes that visible with membarrier(),
 * and waits for the fast caller to unlock. Without bias `use_mutex` is always set, so every caller
 * takes the mutex. The lock is not recursive.
 */
#ifndef KEEL_UTIL_BIASED_LOCK_H
#define KEEL_UTIL_BIASED_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "util/compiler.h"

struct keel_biased_lock {
	atomic_uint fast_held; /* by the fast side, without the mutex; a futex word */
	atomic_bool use_mutex; /* the fast side must take `mutex` */
	bool fast_has_mutex;
	bool biased;
	bool slow_held;		  /* for the holder to see which side it is */
	atomic_bool slow_waiting; /* the slow side waits for `mutex` */
	pthread_mutex_t mutex;
	/* A poller would always win `mutex` back, so it queues here behind the slow side. */
	pthread_mutex_t turnstile;
};

/* The lock is biased only if that is asked for and the system allows it. */
void keel_lock_init(struct keel_biased_lock *lock, bool biased);
void keel_lock_destroy(struct keel_biased_lock *lock);

void keel_lock_slow(struct keel_biased_lock *lock);
void keel_unlock_slow(struct keel_biased_lock *lock);
/* Whether the lock is seen free within a second, and so is not held by the calling thread. */
bool keel_lock_comes_free(struct keel_biased_lock *lock);

void keel_lock_mutex(struct keel_biased_lock *lock);
void keel_unlock_mutex(struct keel_biased_lock *lock);

/*
 * The first half of keel_lock_fast(), for a fast path that must make no call. After true,
 * keel_unlock_biased() unlocks. After false, keel_lock_fast() must follow. That may also follow
 * true, so a fast path that has changed nothing can fall back on the general path.
 */
static inline bool keel_lock_try_biased(struct keel_biased_lock *lock)
{
	atomic_store_explicit(&lock->fast_held, 1, memory_order_relaxed);
	/* The slow side's membarrier() makes this a full barrier when it matters. */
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
