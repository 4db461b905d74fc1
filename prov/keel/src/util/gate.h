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
#ifndef KEEL_UTIL_GATE_H
#define KEEL_UTIL_GATE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "util/compiler.h"

struct keel_gate {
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
void keel_gate_init(struct keel_gate *gate, bool biased);
void keel_gate_destroy(struct keel_gate *gate);

void keel_gate_borrow(struct keel_gate *gate);
void keel_gate_return(struct keel_gate *gate);

void keel_gate_lock(struct keel_gate *gate);
void keel_gate_unlock(struct keel_gate *gate);

/*
 * The first half of keel_gate_enter(), for a fast path that wants to make no call. If this gives
 * true, keel_gate_leave_biased() will do. If it gives false, keel_gate_enter() must follow; that
 * may also follow true, so a fast path that has changed nothing can hand over to a general one.
 */
static inline bool keel_gate_enter_biased(struct keel_gate *gate)
{
	atomic_store_explicit(&gate->caller_inside, 1, memory_order_relaxed);
	/* The borrower's membarrier() makes this a full barrier when it matters. */
	atomic_signal_fence(memory_order_seq_cst);
	return !atomic_load_explicit(&gate->barred, memory_order_acquire);
}

static inline void keel_gate_leave_biased(struct keel_gate *gate)
{
	atomic_store_explicit(&gate->caller_inside, 0, memory_order_release);
}

static inline void keel_gate_enter(struct keel_gate *gate)
{
	if (unlikely(!keel_gate_enter_biased(gate)))
		keel_gate_lock(gate);
}

static inline void keel_gate_leave(struct keel_gate *gate)
{
	if (unlikely(gate->caller_has_lock))
		keel_gate_unlock(gate);
	else
		keel_gate_leave_biased(gate);
}

#endif
