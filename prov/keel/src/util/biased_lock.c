/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/biased_lock.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"

/* The fast side's unlock wakes nobody, so the slow side rechecks this often, in microseconds. */
#define RECHECK_INTERVAL 100
#define NOBODY 1

static bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

void keel_lock_init(struct keel_biased_lock *lock, bool is_serialised)
{
	/*
	 * ThreadSanitizer does not model membarrier(), and would report a race at every slow lock.
	 */
	bool can_bias = !KEEL_UNDER_TSAN && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
			membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	bool is_for_all = can_bias && is_serialised;

	*lock = (struct keel_biased_lock){ .owner_mask = is_for_all ? 0 : UINTPTR_MAX,
					   .owner = is_for_all ? 0 : NOBODY,
					   .use_mutex = !is_for_all,
					   .biased = is_for_all,
					   .awaits_owner = can_bias && !is_serialised };
	pthread_mutex_init(&lock->mutex, NULL);
	pthread_mutex_init(&lock->turnstile, NULL);
}

void keel_lock_destroy(struct keel_biased_lock *lock)
{
	pthread_mutex_destroy(&lock->turnstile);
	pthread_mutex_destroy(&lock->mutex);
}

static void revoke_bias(struct keel_biased_lock *lock)
{
	const struct timespec recheck = keel_timespec(RECHECK_INTERVAL);

	atomic_store(&lock->use_mutex, true);
	/* Only a seccomp filter added since init can refuse. Stores drain during the sleep. */
	if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		keel_sleep(KEEL_MILLISECOND);
	while (atomic_load_explicit(&lock->fast_held, memory_order_acquire))
		syscall(SYS_futex, &lock->fast_held, FUTEX_WAIT_PRIVATE, 1, &recheck, NULL, 0);
}

/* Under the mutex, for a fast caller that the bias is not for. */
static KEEL_NOINLINE void move_bias(struct keel_biased_lock *lock)
{
	if (lock->biased) {
		revoke_bias(lock);
		lock->biased = false;
	} else if (lock->awaits_owner) {
		lock->awaits_owner = false;
		lock->biased = true;
		atomic_store(&lock->owner, keel_thread_id());
		atomic_store(&lock->use_mutex, false);
	}
}

void keel_lock_mutex(struct keel_biased_lock *lock)
{
	bool is_owner = keel_lock_is_for_caller(lock);

	if (is_owner) {
		keel_unlock_biased(lock);
		if (lock->biased)
			syscall(SYS_futex, &lock->fast_held, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
	}
	if (atomic_load_explicit(&lock->slow_waiting, memory_order_relaxed)) {
		pthread_mutex_lock(&lock->turnstile);
		pthread_mutex_unlock(&lock->turnstile);
	}
	pthread_mutex_lock(&lock->mutex);
	if (unlikely(lock->biased || lock->awaits_owner) && !is_owner)
		move_bias(lock);
	lock->fast_has_mutex = true;
}

void keel_unlock_mutex(struct keel_biased_lock *lock)
{
	lock->fast_has_mutex = false;
	pthread_mutex_unlock(&lock->mutex);
}

void keel_lock_slow(struct keel_biased_lock *lock)
{
	pthread_mutex_lock(&lock->turnstile);
	atomic_store(&lock->slow_waiting, true);
	pthread_mutex_lock(&lock->mutex);
	atomic_store(&lock->slow_waiting, false);
	pthread_mutex_unlock(&lock->turnstile);
	/* The only thread that has the bias is not in a fast call while it makes this one. */
	lock->bias_on_hold = lock->biased && !(lock->owner_mask && keel_lock_is_for_caller(lock));
	if (lock->bias_on_hold)
		revoke_bias(lock);
	lock->slow_held = true;
}

void keel_unlock_slow(struct keel_biased_lock *lock)
{
	lock->slow_held = false;
	if (lock->bias_on_hold)
		atomic_store_explicit(&lock->use_mutex, false, memory_order_release);
	pthread_mutex_unlock(&lock->mutex);
}

bool keel_lock_comes_free(struct keel_biased_lock *lock)
{
	for (uint64_t waited = 0; waited < KEEL_SECOND; waited += RECHECK_INTERVAL) {
		if (!atomic_load(&lock->fast_held) && !pthread_mutex_trylock(&lock->mutex))
			return !pthread_mutex_unlock(&lock->mutex);
		keel_sleep(RECHECK_INTERVAL);
	}
	return false;
}
