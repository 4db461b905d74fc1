/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lock with a fast side, for frequent data-path calls, and a slow side, for the control thread
 * and for control calls from any thread.
 *
 * While the lock is biased, there is one fast caller at a time, which locks and unlocks with plain
 * stores. The slow side sets `use_mutex`, makes that visible with membarrier(), and waits for the
 * fast caller to unlock. If the application does not serialise its calls, the bias is for the first
 * thread to make one, and a call by any other ends it for good. The lock is not recursive.
 */
#ifndef KEEL_UTIL_BIASED_LOCK_H
#define KEEL_UTIL_BIASED_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/compiler.h"

struct keel_biased_lock {
	/* The bias is for threads whose id has these bits. The mask has all bits, or none. */
	uintptr_t owner_mask;
	_Atomic uintptr_t owner;
	atomic_uint fast_held; /* by the fast side, without the mutex; a futex word */
	atomic_bool use_mutex; /* the fast side must take `mutex` */
	bool fast_has_mutex;
	atomic_bool biased;
	bool awaits_owner;	  /* the next fast caller gets the bias */
	bool bias_on_hold;	  /* by the slow side */
	bool slow_held;		  /* for the holder to see which side it is */
	atomic_bool slow_waiting; /* the slow side waits for `mutex` */
	pthread_mutex_t mutex;
	/* A poller would always win `mutex` back, so it queues here behind the slow side. */
	pthread_mutex_t turnstile;
};

/* `is_serialised`: fast callers never overlap. There is a bias only if the system allows it. */
void keel_lock_init(struct keel_biased_lock *lock, bool is_serialised);
void keel_lock_destroy(struct keel_biased_lock *lock);

void keel_lock_slow(struct keel_biased_lock *lock);
void keel_unlock_slow(struct keel_biased_lock *lock);
/* Whether the lock is seen free within a second, and so is not held by the calling thread. */
bool keel_lock_comes_free(struct keel_biased_lock *lock);

void keel_lock_mutex(struct keel_biased_lock *lock);
void keel_unlock_mutex(struct keel_biased_lock *lock);

/* Never 0 or 1. pthread_self() is a call, which would cost a fast path its registers. */
static inline uintptr_t keel_thread_id(void)
{
#ifdef __x86_64__
	uintptr_t id;

	__asm__("mov %%fs:0, %0" : "=r"(id));
	return id;
#else
	return (uintptr_t)pthread_self();
#endif
}

static inline bool keel_lock_is_for_caller(const struct keel_biased_lock *lock)
{
	return (keel_thread_id() & lock->owner_mask) ==
	       atomic_load_explicit(&lock->owner, memory_order_relaxed);
}

/*
 * The first half of keel_lock_fast(), for a fast path that must make no call. After true,
 * keel_unlock_biased() unlocks. After false, keel_lock_fast() must follow. That may also follow
 * true, so a fast path that has changed nothing can fall back on the general path.
 */
static inline bool keel_lock_try_biased(struct keel_biased_lock *lock)
{
	if (unlikely(!keel_lock_is_for_caller(lock)))
		return false;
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
