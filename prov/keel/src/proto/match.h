/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Matching of receives and messages, in MPI order. It holds the caller's nodes and allocates none.
 *
 * Both sides are hashed by tag. MPI libraries ignore a few protocol bits in every receive, so the
 * key leaves out the bits that receives have been seen to ignore, up to a limit. A receive that
 * ignores more goes on a list.
 */
#ifndef KEEL_PROTO_MATCH_H
#define KEEL_PROTO_MATCH_H

#include "util/hash.h"

struct keel_source;

struct keel_pattern {
	uint64_t tag;
	uint64_t care;		    /* the bits that must be equal */
	struct keel_source *source; /* NULL for any */
};

struct keel_posted {
	struct keel_hash_node node;
	struct keel_pattern pattern;
	uint64_t order;
	bool hashed;
};

struct keel_unexpected {
	struct keel_hash_node node;
	struct keel_list arrival;
	uint64_t tag;
	struct keel_source *source;
};

struct keel_match {
	uint64_t key_mask;   /* the bits of a tag that are hashed */
	uint64_t next_order; /* receives are numbered as they are posted */
	struct keel_hash posted;
	struct keel_list wildcards;
	struct keel_hash unexpected;
	struct keel_list arrivals; /* the unexpected messages, oldest first */
};

/* After a failure too, keel_match_destroy() is due. */
int keel_match_init(struct keel_match *match);
void keel_match_destroy(struct keel_match *match);

void keel_match_post_wildcard(struct keel_match *match, struct keel_posted *posted);
/* Calls `visit` on every receive, in no order. It may unpost the one that it is given. */
void keel_match_visit_posted(struct keel_match *match, void (*visit)(struct keel_posted *, void *),
			     void *argument);
/* The earliest receive that `test` accepts. This looks at all of them. */
struct keel_posted *keel_match_search_posted(const struct keel_match *match,
					     bool (*test)(const struct keel_posted *, const void *),
					     const void *argument);

void keel_match_add_unexpected(struct keel_match *match, struct keel_unexpected *message);
void keel_match_remove_unexpected(struct keel_match *match, struct keel_unexpected *message);
/* The oldest message that fits. */
struct keel_unexpected *keel_match_find_unexpected(struct keel_match *match,
						   const struct keel_pattern *pattern);

static inline bool keel_pattern_fits(const struct keel_pattern *pattern, uint64_t tag,
				     const struct keel_source *source)
{
	return !((pattern->tag ^ tag) & pattern->care) &&
	       (!pattern->source || pattern->source == source);
}

/* Whether keel_match_post() would make no call for a receive that compares these bits. */
static inline bool keel_match_is_plain(const struct keel_match *match, uint64_t care)
{
	return !(match->key_mask & ~care) && !keel_hash_is_full(&match->posted);
}

/* The caller has filled in `posted->pattern`. */
KEEL_INLINE void keel_match_post(struct keel_match *match, struct keel_posted *posted)
{
	posted->order = match->next_order++;
	if (unlikely(match->key_mask & ~posted->pattern.care)) {
		keel_match_post_wildcard(match, posted);
		return;
	}
	posted->hashed = true;
	keel_hash_insert(&match->posted, &posted->node, posted->pattern.tag & match->key_mask);
}

static inline void keel_match_unpost(struct keel_match *match, struct keel_posted *posted)
{
	keel_list_remove(&posted->node.chain);
	match->posted.count -= posted->hashed;
}

/* The earliest receive that a message fits. It stays posted. */
KEEL_INLINE struct keel_posted *keel_match_find_posted(const struct keel_match *match, uint64_t tag,
						       const struct keel_source *source)
{
	struct keel_list *chain = keel_hash_chain(&match->posted, tag & match->key_mask);
	struct keel_posted *posted, *best = NULL;

	keel_list_for_each(posted, chain, node.chain) {
		if (likely(keel_pattern_fits(&posted->pattern, tag, source))) {
			best = posted;
			break;
		}
	}
	keel_list_for_each(posted, &match->wildcards, node.chain) {
		if (best && best->order < posted->order)
			break;
		if (keel_pattern_fits(&posted->pattern, tag, source))
			return posted;
	}
	return best;
}

#endif
