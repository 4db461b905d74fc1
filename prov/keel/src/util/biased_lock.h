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
	atomic_uint caller_inside; /* a futex word */
	atomic_bool barred;
	bool caller_has_lock;
	bool biased;
	atomic_bool borrower_waiting;
	pthread_mutex_t lock;
	/* A polling caller would win `lock` back for ever, so it queues here behind a borrower. */
	pthread_mutex_t turnstile;
};

/* The gate is biased only if that is asked for and the system allows it. */
void keel_lock_init(struct keel_biased_lock *gate, bool biased);
void keel_lock_destroy(struct keel_biased_lock *gate);

void keel_lock_slow(struct keel_biased_lock *gate);
void keel_unlock_slow(struct keel_biased_lock *gate);

void keel_lock_mutex(struct keel_biased_lock *gate);
void keel_unlock_mutex(struct keel_biased_lock *gate);

/*
 * The first half of keel_lock_fast(), for a fast path that wants to make no call. If this gives
 * true, keel_unlock_biased() will do. If it gives false, keel_lock_fast() must follow; that
 * may also follow true, so a fast path that has changed nothing can hand over to a general one.
 */
static inline bool keel_lock_try_biased(struct keel_biased_lock *gate)
{
	atomic_store_explicit(&gate->caller_inside, 1, memory_order_relaxed);
	/* The borrower's membarrier() makes this a full barrier when it matters. */
	atomic_signal_fence(memory_order_seq_cst);
	return !atomic_load_explicit(&gate->barred, memory_order_acquire);
}

static inline void keel_unlock_biased(struct keel_biased_lock *gate)
{
	atomic_store_explicit(&gate->caller_inside, 0, memory_order_release);
}

static inline void keel_lock_fast(struct keel_biased_lock *gate)
{
	if (unlikely(!keel_lock_try_biased(gate)))
		keel_lock_mutex(gate);
}

static inline void keel_unlock_fast(struct keel_biased_lock *gate)
{
	if (unlikely(gate->caller_has_lock))
		keel_unlock_mutex(gate);
	else
		keel_unlock_biased(gate);
}

#endif
