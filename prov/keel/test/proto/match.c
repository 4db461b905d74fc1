/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "proto/match.h"

enum {
	STEPS = 4000,
	SEEDS = 40
};

static struct keel_source sources[3];

/* The model is two arrays in order of arrival, searched from the front. */
static struct {
	struct keel_match match;
	struct keel_posted posted[STEPS];
	struct keel_unexpected unexpected[STEPS];
	bool is_posted[STEPS], is_unexpected[STEPS];
	uint64_t random;
	bool any_mask; /* so there are more masks than classes */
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
	if (run.any_mask)
		posted->pattern.care &= ~draw(1024);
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
		cr_assert_eq(keel_match_add_unexpected(&run.match, unexpected, unexpected->tag,
						       unexpected->source),
			     0);
		run.is_unexpected[step] = true;
	}
}

static void require_awaited(int step)
{
	uint32_t named[KEEL_ARRAY_SIZE(sources)] = { 0 };
	bool any = false;

	for (int i = 0; i < step; i++) {
		if (run.is_posted[i] && run.posted[i].pattern.source)
			named[run.posted[i].pattern.source - sources]++;
		else
			any |= run.is_posted[i];
	}
	keel_match_hash_all(&run.match);
	cr_assert_eq(keel_match_awaits_any(&run.match), any, "step %d", step);
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(sources); i++)
		cr_assert_eq(sources[i].awaited, named[i], "step %d", step);
}

static void cancel_and_trim(int step)
{
	size_t target = draw(step + 1);

	if (run.is_posted[target])
		unpost(&run.posted[target]);
	keel_match_trim(&run.match);
	require_awaited(step);
}

Test(match, agrees_with_a_naive_model_under_seeded_traffic, .timeout = 60)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		uint64_t tags = 1ULL << (1 + seed % 10);

		memset(&run, 0, sizeof(run));
		run.random = seed;
		run.any_mask = seed % 3 == 2;
		for (size_t i = 0; i < KEEL_ARRAY_SIZE(sources); i++)
			keel_source_init(&sources[i], NULL);
		cr_assert_eq(keel_match_init(&run.match, true), 0);
		for (int step = 0; step < STEPS; step++) {
			/* Spells of either kind, so that both sides fill up and run empty. */
			uint64_t receives = (step / 500 + seed) % 2 ? 17 : 1, choice = draw(20);

			if (choice == 19)
				cancel_and_trim(step);
			else if (choice < receives)
				receive(step, tags);
			else
				arrive(step, tags);
		}
		keel_match_destroy(&run.match);
	}
}

Test(match, receives_with_more_masks_than_there_are_classes_are_still_hashed)
{
	size_t longest = 0;

	cr_assert_eq(keel_match_init(&run.match, true), 0);
	for (uint64_t n = 0; n < STEPS; n++) {
		run.posted[n].pattern = (struct keel_pattern){ n << 12, ~n, NULL };
		keel_match_post(&run.match, &run.posted[n]);
	}
	keel_match_hash_all(&run.match);
	cr_expect_lt(run.match.class_count, 100);
	for (uint64_t n = 0; n < STEPS; n++) {
		size_t length = 0;

		for (struct keel_list *node = run.posted[n].node.chain.next;
		     node != &run.posted[n].node.chain; node = node->next)
			length++;
		longest = keel_max(longest, length);
		cr_assert_eq(keel_match_find_posted(&run.match, n << 12 | n, sources),
			     &run.posted[n]);
	}
	cr_expect_leq(longest, 16);
	keel_match_destroy(&run.match);
}
