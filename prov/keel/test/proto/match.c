/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "proto/match.h"

enum {
	STEPS = 4000,
	SEEDS = 40
};

/* The matcher only compares the addresses of sources. */
struct keel_source {
	char unused;
};

static struct keel_source sources[3];

/* The model is two arrays in order of arrival, searched from the front. */
static struct {
	struct keel_match match;
	struct keel_posted posted[STEPS];
	struct keel_unexpected unexpected[STEPS];
	bool is_posted[STEPS], is_unexpected[STEPS];
	uint64_t random;
} run;

static uint64_t draw(uint64_t bound)
{
	run.random = run.random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (run.random >> 33) % bound;
}

static uint64_t draw_tag(uint64_t tags)
{
	return draw(tags) | draw(2) << 60;
}

static bool model_fits(const struct keel_pattern *pattern, uint64_t tag,
		       const struct keel_source *source)
{
	return (pattern->tag & pattern->care) == (tag & pattern->care) &&
	       (pattern->source == NULL || pattern->source == source);
}

static void receive(int step, uint64_t tags)
{
	/* Exact; an MPI library's protocol bit; a few low bits; a wide field; anything. */
	static const uint64_t ignored[] = { 0, 0, 0, 1ULL << 60, 1ULL << 60, 3, 0xffffffff, ~0ULL };
	struct keel_posted *posted = &run.posted[step];
	struct keel_unexpected *expected = NULL, *found;

	posted->pattern.tag = draw_tag(tags);
	posted->pattern.care = ~ignored[draw(step < STEPS / 8 ? 3 : KEEL_ARRAY_SIZE(ignored))];
	posted->pattern.source = draw(2) ? &sources[draw(3)] : NULL;
	for (int i = 0; i < step && !expected; i++) {
		if (run.is_unexpected[i] &&
		    model_fits(&posted->pattern, run.unexpected[i].tag, run.unexpected[i].source))
			expected = &run.unexpected[i];
	}
	found = keel_match_find_unexpected(&run.match, &posted->pattern);
	cr_assert_eq(found, expected, "step %d", step);
	if (found) {
		keel_match_remove_unexpected(&run.match, found);
		run.is_unexpected[found - run.unexpected] = false;
	} else {
		keel_match_post(&run.match, posted);
		run.is_posted[step] = true;
	}
}

static void unpost(struct keel_posted *posted)
{
	keel_match_unpost(&run.match, posted);
	run.is_posted[posted - run.posted] = false;
}

static void arrive(int step, uint64_t tags)
{
	struct keel_unexpected *unexpected = &run.unexpected[step];
	struct keel_posted *expected = NULL, *found;

	unexpected->tag = draw_tag(tags);
	unexpected->source = &sources[draw(3)];
	for (int i = 0; i < step && !expected; i++) {
		if (run.is_posted[i] &&
		    model_fits(&run.posted[i].pattern, unexpected->tag, unexpected->source))
			expected = &run.posted[i];
	}
	found = keel_match_find_posted(&run.match, unexpected->tag, unexpected->source);
	cr_assert_eq(found, expected, "step %d", step);
	if (found) {
		unpost(found);
	} else {
		keel_match_add_unexpected(&run.match, unexpected);
		run.is_unexpected[step] = true;
	}
}

static bool is_that_one(const struct keel_posted *posted, const void *wanted)
{
	return posted == wanted;
}

static void cancel(int step)
{
	struct keel_posted *target = &run.posted[draw(step + 1)];
	struct keel_posted *found = keel_match_search_posted(&run.match, is_that_one, target);

	cr_assert_eq(found, run.is_posted[target - run.posted] ? target : NULL, "step %d", step);
	if (found)
		unpost(found);
}

Test(match, agrees_with_a_naive_model_under_seeded_traffic, .timeout = 60)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		uint64_t tags = 1ULL << (1 + seed % 10);

		memset(&run, 0, sizeof(run));
		run.random = seed;
		cr_assert_eq(keel_match_init(&run.match), 0);
		for (int step = 0; step < STEPS; step++) {
			/* Spells of either kind, so that both sides fill up and run empty. */
			uint64_t receives = (step / 500 + seed) % 2 ? 17 : 1, choice = draw(20);

			if (choice == 19)
				cancel(step);
			else if (choice < receives)
				receive(step, tags);
			else
				arrive(step, tags);
		}
		keel_match_destroy(&run.match);
	}
}

Test(match, receives_that_ignore_a_protocol_bit_are_still_hashed)
{
	cr_assert_eq(keel_match_init(&run.match), 0);
	for (uint64_t tag = 0; tag < STEPS; tag++) {
		run.posted[tag].pattern = (struct keel_pattern){ tag, ~(1ULL << 60), NULL };
		keel_match_post(&run.match, &run.posted[tag]);
	}
	cr_expect(keel_list_empty(&run.match.wildcards));
	cr_expect_eq(keel_match_find_posted(&run.match, 3000 | 1ULL << 60, sources),
		     &run.posted[3000]);
	keel_match_destroy(&run.match);
}
