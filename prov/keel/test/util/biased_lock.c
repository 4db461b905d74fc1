/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <unistd.h>

#include "util/biased_lock.h"

enum {
	BORROWINGS = 2000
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

static void hold_contest(bool biased, int callers)
{
	struct contest contest = { 0 };
	pthread_t threads[3];

	keel_lock_init(&contest.lock, biased);
	for (int i = 0; i < callers; i++)
		cr_assert_eq(pthread_create(&threads[i], NULL, call_again_and_again, &contest), 0);
	for (int i = 0; i < BORROWINGS; i++) {
		keel_lock_slow(&contest.lock);
		add_slowly(&contest);
		keel_unlock_slow(&contest.lock);
		usleep(20);
	}
	atomic_store(&contest.over, true);
	for (int i = 0; i < callers; i++)
		pthread_join(threads[i], NULL);
	cr_expect_gt(atomic_load(&contest.entries), 0);
	cr_expect_eq(contest.shared, atomic_load(&contest.entries) + BORROWINGS);
	keel_lock_destroy(&contest.lock);
}

Test(gate, a_borrower_excludes_a_caller_that_takes_no_lock, .timeout = 60)
{
	hold_contest(true, 1);
}

Test(gate, an_unbiased_gate_excludes_callers_from_each_other_and_lets_a_borrower_in, .timeout = 60)
{
	hold_contest(false, 3);
}
