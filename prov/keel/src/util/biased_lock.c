/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/biased_lock.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"

/* ThreadSanitizer does not model membarrier(), and would report a race at every slow lock. */
#if defined(__SANITIZE_THREAD__)
#define UNDER_THREAD_SANITIZER 1
#elif defined(__has_feature)
#define UNDER_THREAD_SANITIZER __has_feature(thread_sanitizer)
#else
#define UNDER_THREAD_SANITIZER 0
#endif

/* The fast side's unlock wakes nobody, so the slow side rechecks this often, in microseconds. */
#define RECHECK_INTERVAL 100

static bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

void keel_lock_init(struct keel_biased_lock *lock, bool biased)
{
	biased = biased && !UNDER_THREAD_SANITIZER &&
		 membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
		 membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	*lock = (struct keel_biased_lock){ .use_mutex = !biased, .biased = biased };
	pthread_mutex_init(&lock->mutex, NULL);
	pthread_mutex_init(&lock->turnstile, NULL);
}

void keel_lock_destroy(struct keel_biased_lock *lock)
{
	pthread_mutex_destroy(&lock->turnstile);
	pthread_mutex_destroy(&lock->mutex);
}

void keel_lock_mutex(struct keel_biased_lock *lock)
{
	if (lock->biased) {
		keel_unlock_biased(lock);
		syscall(SYS_futex, &lock->fast_held, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
	}
	if (atomic_load_explicit(&lock->slow_waiting, memory_order_relaxed)) {
		pthread_mutex_lock(&lock->turnstile);
		pthread_mutex_unlock(&lock->turnstile);
	}
	pthread_mutex_lock(&lock->mutex);
	lock->fast_has_mutex = true;
}

void keel_unlock_mutex(struct keel_biased_lock *lock)
{
	lock->fast_has_mutex = false;
	pthread_mutex_unlock(&lock->mutex);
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

void keel_lock_slow(struct keel_biased_lock *lock)
{
	pthread_mutex_lock(&lock->turnstile);
	atomic_store(&lock->slow_waiting, true);
	pthread_mutex_lock(&lock->mutex);
	atomic_store(&lock->slow_waiting, false);
	pthread_mutex_unlock(&lock->turnstile);
	if (lock->biased)
		revoke_bias(lock);
	lock->slow_held = true;
}

void keel_unlock_slow(struct keel_biased_lock *lock)
{
	lock->slow_held = false;
	if (lock->biased)
		atomic_store_explicit(&lock->use_mutex, false, memory_order_release);
	pthread_mutex_unlock(&lock->mutex);
}

bool keel_lock_comes_free(struct keel_biased_lock *lock)
{
	for (uint64_t waited = 0; waited < KEEL_SECOND; waited += RECHECK_INTERVAL) {
		/* Without bias `fast_held` is set by every call, and never cleared. */
		if (!(lock->biased && atomic_load(&lock->fast_held)) &&
		    !pthread_mutex_trylock(&lock->mutex))
			return !pthread_mutex_unlock(&lock->mutex);
		keel_sleep(RECHECK_INTERVAL);
	}
	return false;
}
