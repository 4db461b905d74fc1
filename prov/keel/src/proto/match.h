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

struct keel_pattern {
	uint64_t tag;
	uint64_t care;	    /* the bits that must be equal */
	const void *source; /* NULL for any */
};

struct keel_posted {
	struct keel_hash_node node;
	struct keel_pattern pattern;
	uint64_t order;
	bool hashed;
};

struct keel_waiting {
	struct keel_hash_node node;
	struct keel_list arrival;
	uint64_t tag;
	const void *source;
};

struct keel_match {
	uint64_t key_mask;
	uint64_t next_order;
	/* Waiting messages, and one more for good if none can come. With 0, posting is plain. */
	size_t obstacles;
	struct keel_hash posted;
	struct keel_list wildcards;
	struct keel_hash waiting;
	struct keel_list arrivals; /* all that wait, oldest first */
};

int keel_match_init(struct keel_match *match);
void keel_match_destroy(struct keel_match *match);

void keel_match_post_wildcard(struct keel_match *match, struct keel_posted *posted);
struct keel_posted *keel_match_find_wildcard(const struct keel_match *match, uint64_t tag,
					     const void *source, struct keel_posted *best);
/* Moves every receive, by its `node.chain`, to a list of the caller's. */
void keel_match_unpost_all(struct keel_match *match, struct keel_list *unposted);
/* Calls `visit` on every receive, in no order. It may unpost the one that it is given. */
void keel_match_visit_posted(struct keel_match *match, void (*visit)(struct keel_posted *, void *),
			     void *argument);
/* The earliest receive that `test` accepts. This looks at all of them. */
struct keel_posted *keel_match_search_posted(const struct keel_match *match,
					     bool (*test)(const struct keel_posted *, const void *),
					     const void *argument);

void keel_match_add_waiting(struct keel_match *match, struct keel_waiting *waiting);
void keel_match_remove_waiting(struct keel_match *match, struct keel_waiting *waiting);
/* The oldest message that fits. */
struct keel_waiting *keel_match_find_waiting(struct keel_match *match,
					     const struct keel_pattern *pattern);

static inline bool keel_pattern_fits(const struct keel_pattern *pattern, uint64_t tag,
				     const void *source)
{
	return !((pattern->tag ^ tag) & pattern->care) &&
	       (!pattern->source || pattern->source == source);
}

/* Whether no receive is posted, and nothing stands in the way of one. */
static inline bool keel_match_is_idle(const struct keel_match *match)
{
	return !(match->posted.count | match->obstacles) && keel_list_empty(&match->wildcards);
}

/* The caller has filled in `posted->pattern`. */
static inline void keel_match_post(struct keel_match *match, struct keel_posted *posted)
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

/* The earliest receive that a message fits, leaving the wildcards out. */
static inline struct keel_posted *keel_match_find_hashed(const struct keel_match *match,
							 uint64_t tag, const void *source)
{
	struct keel_list *chain = keel_hash_chain(&match->posted, tag & match->key_mask);
	struct keel_posted *posted;

	keel_list_for_each(posted, chain, node.chain) {
		if (likely(keel_pattern_fits(&posted->pattern, tag, source)))
			return posted;
	}
	return NULL;
}

/* The earliest receive that a message fits. It stays posted. */
static inline struct keel_posted *keel_match_find_posted(const struct keel_match *match,
							 uint64_t tag, const void *source)
{
	struct keel_posted *best = keel_match_find_hashed(match, tag, source);

	if (unlikely(!keel_list_empty(&match->wildcards)))
		return keel_match_find_wildcard(match, tag, source, best);
	return best;
}

#endif
