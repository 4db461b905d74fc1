/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <unistd.h>

#include "util/biased_lock.h"

enum {
	SLOW_LOCKS = 2000
};

struct contest {
	struct keel_biased_lock lock;
	atomic_bool over;
	volatile unsigned long shared; /* each side adds to it in two steps */
	atomic_ulong entries;
};

static void add_slowly(struct contest *contest)
{
	unsigned long seen = contest->shared;

	for (volatile int i = 0; i < 50; i++)
		;
	contest->shared = seen + 1;
}

static void *call_again_and_again(void *argument)
{
	struct contest *contest = argument;
	unsigned long entries = 0;

	while (!atomic_load(&contest->over)) {
		keel_lock_fast(&contest->lock);
		add_slowly(contest);
		keel_unlock_fast(&contest->lock);
		entries++;
	}
	atomic_fetch_add(&contest->entries, entries);
	return NULL;
}

static void hold_contest(bool is_serialised, int callers)
{
	struct contest contest = { 0 };
	pthread_t threads[3];

	keel_lock_init(&contest.lock, is_serialised);
	for (int i = 0; i < callers; i++)
		cr_assert_eq(pthread_create(&threads[i], NULL, call_again_and_again, &contest), 0);
	for (int i = 0; i < SLOW_LOCKS; i++) {
		keel_lock_slow(&contest.lock);
		add_slowly(&contest);
		keel_unlock_slow(&contest.lock);
		usleep(20);
	}
	atomic_store(&contest.over, true);
	for (int i = 0; i < callers; i++)
		pthread_join(threads[i], NULL);
	cr_expect_gt(atomic_load(&contest.entries), 0);
	cr_expect_eq(contest.shared, atomic_load(&contest.entries) + SLOW_LOCKS);
	keel_lock_destroy(&contest.lock);
}

Test(biased_lock, the_slow_side_excludes_a_fast_side_that_takes_no_mutex, .timeout = 60)
{
	hold_contest(true, 1);
}

Test(biased_lock, the_slow_side_excludes_the_one_thread_that_has_taken_the_bias, .timeout = 60)
{
	hold_contest(false, 1);
}

static void *lock_once(void *argument)
{
	keel_lock_fast(argument);
	keel_unlock_fast(argument);
	return NULL;
}

static bool takes_mutex(struct keel_biased_lock *lock)
{
	bool has_mutex;

	keel_lock_fast(lock);
	has_mutex = lock->fast_has_mutex;
	keel_unlock_fast(lock);
	return has_mutex;
}

Test(biased_lock, the_first_thread_needs_no_mutex_until_a_second_has_called)
{
	struct keel_biased_lock lock;
	pthread_t second;

	keel_lock_init(&lock, false);
	if (!lock.awaits_owner)
		cr_skip_test("membarrier is refused");
	cr_expect(takes_mutex(&lock));
	cr_expect_not(takes_mutex(&lock));
	keel_lock_slow(&lock);
	keel_unlock_slow(&lock);
	cr_expect_not(takes_mutex(&lock));
	cr_assert_eq(pthread_create(&second, NULL, lock_once, &lock), 0);
	pthread_join(second, NULL);
	keel_lock_slow(&lock);
	keel_unlock_slow(&lock);
	cr_expect(takes_mutex(&lock));
	cr_expect(takes_mutex(&lock));
	keel_lock_destroy(&lock);
}

Test(biased_lock, overlapping_fast_callers_exclude_each_other_and_let_the_slow_side_in,
     .timeout = 60)
{
	hold_contest(false, 3);
}
