/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Matching of receives and messages, in MPI order. It holds the caller's nodes.
 *
 * Receives that compare the same bits, and that all name a source or all do not, form a class. An
 * MPI library has four or five. Each class hashes its receives by what it compares, so a message
 * costs one lookup in each class that has any.
 *
 * Unexpected messages wait in lists, in order of arrival. When a receive has to search far in them,
 * its class hashes them too, and goes on doing so until no message is left.
 */
#ifndef KEEL_PROTO_MATCH_H
#define KEEL_PROTO_MATCH_H

#include "proto/source.h"
#include "util/hash.h"
#include "util/pool.h"

struct keel_pattern {
	uint64_t tag;
	uint64_t care;		    /* the bits that must be equal */
	struct keel_source *source; /* NULL for any */
};

struct keel_match_class {
	uint64_t care;		     /* the bits of a tag that are hashed */
	uint64_t source_factor;	     /* by which a source enters the key; 0 for any source */
	struct keel_hash posted;     /* keel_match_prepare() grows it */
	struct keel_hash unexpected; /* has no buckets, unless it has all the messages */
	struct keel_match_class *next;
};

struct keel_posted {
	struct keel_hash_node node;
	struct keel_pattern pattern;
	uint64_t order;
	struct keel_match_class *class; /* NULL once it is unposted */
};

struct keel_extra_node;

struct keel_unexpected {
	struct keel_list arrival;
	struct keel_list by_source;
	struct keel_hash_node node;	     /* in the table of `first_index` */
	struct keel_extra_node *extra_nodes; /* in those of other classes */
	uint64_t tag;
	struct keel_source *source;
};

struct keel_match {
	struct keel_match_class *latest; /* that was prepared for a receive; never NULL */
	uint64_t next_order;		 /* receives are numbered as they are posted */
	bool is_mixed;			 /* other classes than `latest` may have receives */
	bool tagged;			 /* picks each source's list of messages */
	struct keel_list arrivals;	 /* the unexpected messages, oldest first */
	size_t unexpected_count;
	/* Of the classes that hash the messages, the one that began first; or NULL. */
	struct keel_match_class *first_index;
	struct keel_match_class *classes;
	unsigned int class_count, index_count;
	struct keel_pool extra_nodes;
};

/* After a failure too, keel_match_destroy() is due. */
int keel_match_init(struct keel_match *match, bool tagged);
void keel_match_destroy(struct keel_match *match);
/* Frees memory that a burst has left unused. */
void keel_match_trim(struct keel_match *match);

/* Lets receives like this one be posted, until it is called for another. Or -FI_ENOMEM. */
int keel_match_prepare(struct keel_match *match, const struct keel_pattern *pattern);
/* The earliest receive that a message fits. It stays posted. */
struct keel_posted *keel_match_find_posted(struct keel_match *match, uint64_t tag,
					   const struct keel_source *source);
/* Calls `visit` on every receive. It may unpost the one that it is given. */
void keel_match_visit_posted(struct keel_match *match, void (*visit)(struct keel_posted *, void *),
			     void *argument);
/* Whether a receive for any source is posted. */
bool keel_match_awaits_any(const struct keel_match *match);

/* The oldest message that fits. */
struct keel_unexpected *keel_match_find_unexpected(struct keel_match *match,
						   const struct keel_pattern *pattern);
/* For the two inline functions at the end. */
int keel_match_index(struct keel_match *match, struct keel_unexpected *message);
void keel_match_unindex(struct keel_match *match, struct keel_unexpected *message);

static inline bool keel_pattern_fits(const struct keel_pattern *pattern, uint64_t tag,
				     const struct keel_source *source)
{
	return !((pattern->tag ^ tag) & pattern->care) &&
	       (!pattern->source || pattern->source == source);
}

static inline uint64_t keel_match_key(const struct keel_match_class *class, uint64_t tag,
				      const struct keel_source *source)
{
	return (tag & class->care) + (uintptr_t)source * class->source_factor;
}

static inline bool keel_match_class_is(const struct keel_match_class *class, uint64_t care,
				       bool directed)
{
	return class->care == care && (directed ? class->source_factor : !class->source_factor);
}

/*
 * Whether such a receive needs neither keel_match_find_unexpected() nor keel_match_prepare(). The
 * caller lets only a hundred or so more be posted in that way, because their table does not grow.
 */
static inline bool keel_match_can_post_at_once(const struct keel_match *match, uint64_t care,
					       bool directed)
{
	return !match->unexpected_count && keel_match_class_is(match->latest, care, directed);
}

/* The caller has filled in `posted->pattern`, and the match is prepared for it. */
KEEL_INLINE void keel_match_post(struct keel_match *match, struct keel_posted *posted)
{
	struct keel_source *source = posted->pattern.source;
	struct keel_match_class *class = match->latest;
	uint64_t key = keel_match_key(class, posted->pattern.tag, source);

	posted->order = match->next_order++;
	posted->class = class;
	if (source)
		source->awaited++;
	keel_hash_add(&class->posted, &posted->node, key);
}

KEEL_INLINE void keel_match_unpost(struct keel_posted *posted)
{
	keel_hash_remove(&posted->class->posted, &posted->node);
	posted->class = NULL;
	if (posted->pattern.source)
		posted->pattern.source->awaited--;
}

/* As keel_match_find_posted(), in one class. Unless the match `is_mixed`, `latest` will do. */
KEEL_INLINE struct keel_posted *keel_match_find_in_class(const struct keel_match_class *class,
							 uint64_t tag,
							 const struct keel_source *source)
{
	struct keel_list *chain =
		keel_hash_chain(&class->posted, keel_match_key(class, tag, source));
	struct keel_posted *posted;

	keel_list_for_each(posted, chain, node.chain) {
		if (likely(keel_pattern_fits(&posted->pattern, tag, source)))
			return posted;
	}
	return NULL;
}

/* Returns 0, or -FI_ENOMEM with nothing done. */
static inline int keel_match_add_unexpected(struct keel_match *match,
					    struct keel_unexpected *message, uint64_t tag,
					    struct keel_source *source)
{
	message->tag = tag;
	message->source = source;
	message->extra_nodes = NULL;
	if (unlikely(match->first_index) && keel_match_index(match, message))
		return -FI_ENOMEM;
	match->unexpected_count++;
	keel_list_append(&match->arrivals, &message->arrival);
	keel_list_append(&source->unexpected[match->tagged], &message->by_source);
	return 0;
}

/* The caller may then use `node` and `by_source`. */
static inline void keel_match_remove_unexpected(struct keel_match *match,
						struct keel_unexpected *message)
{
	match->unexpected_count--;
	keel_list_remove(&message->arrival);
	keel_list_remove(&message->by_source);
	if (unlikely(match->first_index))
		keel_match_unindex(match, message);
}

#endif
