/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Matching of receives and messages, in MPI order. It holds the caller's nodes.
 *
 * Receives that compare the same bits, and that all name a source or all do not, form a class. An
 * MPI library has four or five. Each class hashes its receives by what it compares, so a message
 * costs one lookup in each class that has any.
 *
 * Messages mostly come in the order of their receives. So the newest receives wait in a FIFO, and
 * are hashed only when a message does not fit the first of them.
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
	uint64_t order;			/* once it is hashed */
	struct keel_match_class *class; /* NULL unless it is hashed */
};

struct keel_extra_node;

struct keel_unexpected {
	struct keel_list arrival;
	struct keel_list by_source;
	struct keel_hash_node node;	     /* in the table of `first_index` */
	struct keel_extra_node *extra_nodes; /* in those of other classes; set along with `node` */
	uint64_t tag;
	struct keel_source *source;
};

struct keel_match {
	struct keel_list fifo; /* of receives that are newer than all the hashed ones */
	size_t hashed_count;
	uint64_t next_order;		 /* receives are numbered as they are hashed */
	struct keel_match_class *latest; /* that has hashed a receive; never NULL */
	/* It hashes nothing, and takes the receives whose own class cannot be made. */
	struct keel_match_class *last_resort;
	bool is_mixed;		   /* other classes than `latest` may have receives */
	bool tagged;		   /* picks each source's list of messages */
	struct keel_list arrivals; /* the unexpected messages, oldest first */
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

/*
 * Empties the FIFO. Only hashed receives have an `order`, count in their source's `awaited`, and
 * are seen by the two functions after the next.
 */
void keel_match_hash_all(struct keel_match *match);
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

/* The caller has filled in `posted->pattern`, and its `class` is NULL. */
KEEL_INLINE void keel_match_post(struct keel_match *match, struct keel_posted *posted)
{
	keel_list_append(&match->fifo, &posted->node.chain);
}

KEEL_INLINE void keel_match_unpost(struct keel_match *match, struct keel_posted *posted)
{
	keel_list_remove(&posted->node.chain);
	if (!posted->class)
		return;
	match->hashed_count--;
	posted->class->posted.count--;
	posted->class = NULL;
	if (posted->pattern.source)
		posted->pattern.source->awaited--;
}

/* The earliest of the class's receives that a message fits, or NULL. */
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

/* The FIFO's first receive, if the message fits it. A hashed receive that fits comes before it. */
KEEL_INLINE struct keel_posted *keel_match_try_fifo(const struct keel_match *match, uint64_t tag,
						    const struct keel_source *source)
{
	struct keel_posted *first =
		keel_container_of(match->fifo.next, struct keel_posted, node.chain);

	return likely(!keel_list_empty(&match->fifo) &&
		      keel_pattern_fits(&first->pattern, tag, source))
		       ? first
		       : NULL;
}

/* For a match that hashes no messages. */
static inline void keel_match_list_unexpected(struct keel_match *match,
					      struct keel_unexpected *message, uint64_t tag,
					      struct keel_source *source)
{
	message->tag = tag;
	message->source = source;
	match->unexpected_count++;
	keel_list_append(&match->arrivals, &message->arrival);
	keel_list_append(match->tagged ? &source->unexpected[1] : &source->unexpected[0],
			 &message->by_source);
}

static inline void keel_match_unlist_unexpected(struct keel_match *match,
						struct keel_unexpected *message)
{
	match->unexpected_count--;
	keel_list_remove(&message->arrival);
	keel_list_remove(&message->by_source);
}

/* For any match. Returns 0, or -FI_ENOMEM with nothing done. */
static inline int keel_match_add_unexpected(struct keel_match *match,
					    struct keel_unexpected *message, uint64_t tag,
					    struct keel_source *source)
{
	keel_match_list_unexpected(match, message, tag, source);
	if (likely(!match->first_index) || !keel_match_index(match, message))
		return 0;
	keel_match_unlist_unexpected(match, message);
	return -FI_ENOMEM;
}

/* The oldest message of the source, or of all for NULL; or NULL. `tagged` is the match's. */
static inline struct keel_unexpected *keel_match_oldest(const struct keel_match *match, bool tagged,
							const struct keel_source *source)
{
	const struct keel_list *list = source ? &source->unexpected[tagged] : &match->arrivals;

	if (keel_list_empty(list))
		return NULL;
	return source ? keel_container_of(list->next, struct keel_unexpected, by_source)
		      : keel_container_of(list->next, struct keel_unexpected, arrival);
}

/* The caller may then use `node` and `by_source`. */
static inline void keel_match_remove_unexpected(struct keel_match *match,
						struct keel_unexpected *message)
{
	keel_match_unlist_unexpected(match, message);
	if (unlikely(match->first_index))
		keel_match_unindex(match, message);
}

#endif
