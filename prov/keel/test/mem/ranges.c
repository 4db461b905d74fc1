/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/ranges.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum {
	SLOTS = 100,
	STEPS = 5000,
	SPACE = 1000,
};

static struct keel_range random_range(unsigned int *seed)
{
	uintptr_t start = rand_r(seed) % SPACE;
	int longest = rand_r(seed) % 10 ? SPACE / 50 : SPACE;

	return (struct keel_range){ start, start + 1 + rand_r(seed) % longest };
}

/* An empty slot is in no index. It empties some of those that it finds. */
static void check_search(struct keel_ranges *ranges, struct keel_range *slots, unsigned int *seed)
{
	const struct keel_range wanted = random_range(seed);
	size_t cursor = SIZE_MAX;
	bool expected[SLOTS];
	struct keel_range *found;

	for (size_t i = 0; i < SLOTS; i++)
		expected[i] = keel_ranges_overlap(slots[i], wanted);
	while ((found = keel_ranges_next(ranges, wanted, &cursor))) {
		cr_assert(expected[found - slots]);
		expected[found - slots] = false;
		if (rand_r(seed) % 16 == 0) {
			keel_ranges_remove(ranges, *found, found);
			*found = (struct keel_range){ 0 };
		}
	}
	for (size_t i = 0; i < SLOTS; i++)
		cr_assert_not(expected[i]);
}

Test(ranges, a_search_gives_each_overlapping_range_once)
{
	struct keel_range slots[SLOTS] = { 0 };
	struct keel_ranges ranges = { 0 };
	unsigned int seed = 1;

	for (size_t step = 0; step < STEPS; step++) {
		struct keel_range *slot = &slots[rand_r(&seed) % SLOTS];

		if (slot->end)
			keel_ranges_remove(&ranges, *slot, slot);
		*slot = random_range(&seed);
		cr_assert(keel_ranges_add(&ranges, *slot, slot));
		check_search(&ranges, slots, &seed);
	}
	keel_ranges_destroy(&ranges);
}
