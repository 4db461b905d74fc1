/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/biased_lock.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"

/* ThreadSanitizer does not model membarrier(), and would report every borrowing. */
#if defined(__SANITIZE_THREAD__)
#define UNDER_THREAD_SANITIZER 1
#elif defined(__has_feature)
#define UNDER_THREAD_SANITIZER __has_feature(thread_sanitizer)
#else
#define UNDER_THREAD_SANITIZER 0
#endif

/* A caller that leaves does not say so, so a waiting borrower looks again this often. */
#define RECHECK_INTERVAL 100

static bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

void keel_lock_init(struct keel_biased_lock *gate, bool biased)
{
	gate->biased = biased && !UNDER_THREAD_SANITIZER &&
		       membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
		       membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	gate->caller_has_lock = false;
	atomic_init(&gate->caller_inside, 0);
	atomic_init(&gate->barred, !gate->biased);
	atomic_init(&gate->borrower_waiting, false);
	pthread_mutex_init(&gate->lock, NULL);
	pthread_mutex_init(&gate->turnstile, NULL);
}

void keel_lock_destroy(struct keel_biased_lock *gate)
{
	pthread_mutex_destroy(&gate->turnstile);
	pthread_mutex_destroy(&gate->lock);
}

void keel_lock_mutex(struct keel_biased_lock *gate)
{
	if (gate->biased) {
		keel_unlock_biased(gate);
		syscall(SYS_futex, &gate->caller_inside, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
	}
	if (atomic_load_explicit(&gate->borrower_waiting, memory_order_relaxed)) {
		pthread_mutex_lock(&gate->turnstile);
		pthread_mutex_unlock(&gate->turnstile);
	}
	pthread_mutex_lock(&gate->lock);
	gate->caller_has_lock = true;
}

void keel_unlock_mutex(struct keel_biased_lock *gate)
{
	gate->caller_has_lock = false;
	pthread_mutex_unlock(&gate->lock);
}

void keel_lock_slow(struct keel_biased_lock *gate)
{
	const struct timespec recheck = keel_timespec(RECHECK_INTERVAL);

	pthread_mutex_lock(&gate->turnstile);
	atomic_store(&gate->borrower_waiting, true);
	pthread_mutex_lock(&gate->lock);
	atomic_store(&gate->borrower_waiting, false);
	pthread_mutex_unlock(&gate->turnstile);
	if (!gate->biased)
		return;

	atomic_store(&gate->barred, true);
	/* Only a filter installed since keel_lock_init() refuses. Stores drain within the pause. */
	if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		keel_sleep(KEEL_MILLISECOND);
	while (atomic_load_explicit(&gate->caller_inside, memory_order_acquire))
		syscall(SYS_futex, &gate->caller_inside, FUTEX_WAIT_PRIVATE, 1, &recheck, NULL, 0);
}

void keel_unlock_slow(struct keel_biased_lock *gate)
{
	if (gate->biased)
		atomic_store_explicit(&gate->barred, false, memory_order_release);
	pthread_mutex_unlock(&gate->lock);
}
