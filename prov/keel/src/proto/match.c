/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/match.h"

#include <rdma/fi_errno.h>

/* With more bits left out of the key, too many tags would share a chain. */
enum {
	MOST_IGNORED_BITS = 8
};

int keel_match_init(struct keel_match *match)
{
	*match = (struct keel_match){ .key_mask = ~0ULL };
	keel_list_init(&match->wildcards);
	keel_list_init(&match->arrivals);
	if (keel_hash_init(&match->posted) || keel_hash_init(&match->unexpected))
		return -FI_ENOMEM;
	return 0;
}

void keel_match_destroy(struct keel_match *match)
{
	keel_hash_destroy(&match->posted);
	keel_hash_destroy(&match->unexpected);
}

/* Whether the pattern can use the tables, if need be once they have a narrower key. */
static bool adapt_key(struct keel_match *match, const struct keel_pattern *pattern)
{
	uint64_t mask = match->key_mask & pattern->care;
	struct keel_unexpected *message;

	if (mask == match->key_mask)
		return true;
	/* Posted receives could not be rehashed in order. Messages can, by `arrivals`. */
	if (match->posted.count || __builtin_popcountll(~mask) > MOST_IGNORED_BITS)
		return false;
	match->key_mask = mask;
	keel_list_for_each(message, &match->arrivals, arrival) {
		keel_hash_remove(&match->unexpected, &message->node);
		keel_hash_insert(&match->unexpected, &message->node, message->tag & mask);
	}
	return true;
}

void keel_match_post_wildcard(struct keel_match *match, struct keel_posted *posted)
{
	posted->hashed = adapt_key(match, &posted->pattern);
	if (posted->hashed)
		keel_hash_insert(&match->posted, &posted->node,
				 posted->pattern.tag & match->key_mask);
	else
		keel_list_append(&match->wildcards, &posted->node.chain);
}

struct keel_posted *keel_match_search_posted(const struct keel_match *match,
					     bool (*test)(const struct keel_posted *, const void *),
					     const void *argument)
{
	struct keel_posted *posted, *best = NULL;

	for (size_t i = 0; i <= match->posted.bucket_count; i++) {
		const struct keel_list *chain = i < match->posted.bucket_count
							? &match->posted.buckets[i]
							: &match->wildcards;

		keel_list_for_each(posted, chain, node.chain) {
			if ((!best || posted->order < best->order) && test(posted, argument))
				best = posted;
		}
	}
	return best;
}

void keel_match_visit_posted(struct keel_match *match, void (*visit)(struct keel_posted *, void *),
			     void *argument)
{
	struct keel_posted *posted, *next;

	for (size_t i = 0; match->posted.count && i < match->posted.bucket_count; i++) {
		keel_list_for_each_safe(posted, next, &match->posted.buckets[i], node.chain)
			visit(posted, argument);
	}
	keel_list_for_each_safe(posted, next, &match->wildcards, node.chain)
		visit(posted, argument);
}

void keel_match_add_unexpected(struct keel_match *match, struct keel_unexpected *message)
{
	keel_list_append(&match->arrivals, &message->arrival);
	keel_hash_insert(&match->unexpected, &message->node, message->tag & match->key_mask);
}

void keel_match_remove_unexpected(struct keel_match *match, struct keel_unexpected *message)
{
	keel_list_remove(&message->arrival);
	keel_hash_remove(&match->unexpected, &message->node);
}

struct keel_unexpected *keel_match_find_unexpected(struct keel_match *match,
						   const struct keel_pattern *pattern)
{
	struct keel_unexpected *message;

	if (adapt_key(match, pattern)) {
		struct keel_list *chain =
			keel_hash_chain(&match->unexpected, pattern->tag & match->key_mask);

		keel_list_for_each(message, chain, node.chain) {
			if (keel_pattern_fits(pattern, message->tag, message->source))
				return message;
		}
		return NULL;
	}
	keel_list_for_each(message, &match->arrivals, arrival) {
		if (keel_pattern_fits(pattern, message->tag, message->source))
			return message;
	}
	return NULL;
}
