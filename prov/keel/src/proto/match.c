/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/match.h"

#include <stdlib.h>

/* Any odd number with many bits will do. It keeps two sources' keys further apart than tags are. */
#define SOURCE_FACTOR 0xd6e8feb86659fd93ULL

enum {
	/* So many stay while they are empty. */
	KEPT_CLASSES = 8,
	/*
	 * Receives with further masks share a class, which hashes the bits that all masks compare.
	 */
	MOST_CLASSES = 80,
	/* Each takes memory for every message. Further classes search the lists. */
	MOST_INDEXES = 16,
	/* Passing over so many messages costs about as much as hashing one. */
	SHORT_SEARCH = 8,
	/* Messages may be millions, so their tables save memory. */
	MESSAGES_PER_BUCKET = 2,
};

struct keel_extra_node {
	struct keel_hash_node node;
	struct keel_unexpected *message;
	struct keel_match_class *class;
	struct keel_extra_node *next; /* of the same message */
};

static struct keel_match_class *find_class(const struct keel_match *match, uint64_t care,
					   bool directed)
{
	struct keel_match_class *class = match->classes;

	while (class && !keel_match_class_is(class, care, directed))
		class = class->next;
	return class;
}

static struct keel_match_class *add_class(struct keel_match *match, uint64_t care, bool directed)
{
	struct keel_match_class *class = calloc(1, sizeof(*class));

	if (!class || keel_hash_init(&class->posted)) {
		free(class);
		return NULL;
	}
	class->care = care;
	class->source_factor = directed ? SOURCE_FACTOR : 0;
	class->next = match->classes;
	match->classes = class;
	match->class_count++;
	return class;
}

static void free_class(struct keel_match *match, struct keel_match_class **link)
{
	struct keel_match_class *class = *link;

	*link = class->next;
	match->class_count--;
	keel_hash_destroy(&class->posted);
	keel_hash_destroy(&class->unexpected);
	free(class);
}

static void free_unused_classes(struct keel_match *match)
{
	struct keel_match_class **link = &match->classes;

	while (*link && match->class_count > KEPT_CLASSES) {
		if (*link == match->latest || *link == match->last_resort ||
		    (*link)->posted.count || (*link)->unexpected.buckets)
			link = &(*link)->next;
		else
			free_class(match, link);
	}
}

static KEEL_NOINLINE struct keel_match_class *get_new_class(struct keel_match *match, uint64_t care,
							    bool directed)
{
	struct keel_match_class *class;

	free_unused_classes(match);
	if (match->class_count < MOST_CLASSES)
		return add_class(match, care, directed);
	for (class = match->classes; class; class = class->next)
		care &= class == match->last_resort ? ~0ULL : class->care;
	class = find_class(match, care, directed);
	return class ? class : add_class(match, care, directed);
}

/* A class that hashes no bit which the pattern ignores. NULL without memory. */
static struct keel_match_class *get_class(struct keel_match *match,
					  const struct keel_pattern *pattern)
{
	struct keel_match_class *class = find_class(match, pattern->care, pattern->source);

	return likely(class) ? class : get_new_class(match, pattern->care, pattern->source);
}

int keel_match_init(struct keel_match *match, bool tagged)
{
	*match = (struct keel_match){ .tagged = tagged };
	keel_list_init(&match->arrivals);
	keel_pool_init(&match->extra_nodes, sizeof(struct keel_extra_node));
	keel_list_init(&match->fifo);
	match->last_resort = add_class(match, 0, false);
	match->latest = match->last_resort;
	return match->latest ? 0 : -FI_ENOMEM;
}

void keel_match_destroy(struct keel_match *match)
{
	while (match->classes)
		free_class(match, &match->classes);
	keel_pool_destroy(&match->extra_nodes);
}

void keel_match_trim(struct keel_match *match)
{
	free_unused_classes(match);
	for (struct keel_match_class *class = match->classes; class; class = class->next) {
		keel_hash_trim(&class->posted);
		keel_hash_trim(&class->unexpected);
	}
	keel_pool_trim(&match->extra_nodes);
}

static KEEL_NOINLINE void change_class(struct keel_match *match, const struct keel_pattern *pattern)
{
	struct keel_match_class *class = get_class(match, pattern);

	if (!class)
		class = match->last_resort;
	match->is_mixed |= class != match->latest && match->latest->posted.count;
	match->latest = class;
}

void keel_match_hash_all(struct keel_match *match)
{
	struct keel_posted *posted, *next;

	keel_list_for_each_safe(posted, next, &match->fifo, node.chain) {
		const struct keel_pattern *pattern = &posted->pattern;

		if (unlikely(!keel_match_class_is(match->latest, pattern->care, pattern->source)))
			change_class(match, pattern);
		posted->order = match->next_order++;
		posted->class = match->latest;
		if (pattern->source)
			pattern->source->awaited++;
		keel_hash_insert(&posted->class->posted, &posted->node,
				 keel_match_key(posted->class, pattern->tag, pattern->source));
		match->hashed_count++;
	}
	keel_list_init(&match->fifo);
}

static KEEL_NOINLINE struct keel_posted *find_in_all_classes(struct keel_match *match, uint64_t tag,
							     const struct keel_source *source)
{
	struct keel_posted *posted, *best = NULL;
	bool is_mixed = false;

	for (const struct keel_match_class *class = match->classes; class; class = class->next) {
		if (!class->posted.count)
			continue;
		is_mixed |= class != match->latest;
		posted = keel_match_find_in_class(class, tag, source);
		if (posted && (!best || posted->order < best->order))
			best = posted;
	}
	match->is_mixed = is_mixed;
	return best;
}

KEEL_INLINE struct keel_posted *find_hashed(struct keel_match *match, uint64_t tag,
					    const struct keel_source *source)
{
	return match->is_mixed ? find_in_all_classes(match, tag, source)
			       : keel_match_find_in_class(match->latest, tag, source);
}

static KEEL_NOINLINE struct keel_posted *find_in_fifo(struct keel_match *match, uint64_t tag,
						      const struct keel_source *source)
{
	struct keel_posted *first = keel_match_try_fifo(match, tag, source);

	if (first)
		return first;
	keel_match_hash_all(match);
	return find_hashed(match, tag, source);
}

struct keel_posted *keel_match_find_posted(struct keel_match *match, uint64_t tag,
					   const struct keel_source *source)
{
	struct keel_posted *posted = match->hashed_count ? find_hashed(match, tag, source) : NULL;

	return posted || keel_list_empty(&match->fifo) ? posted : find_in_fifo(match, tag, source);
}

void keel_match_visit_posted(struct keel_match *match, void (*visit)(struct keel_posted *, void *),
			     void *argument)
{
	struct keel_posted *posted, *next;

	for (struct keel_match_class *class = match->classes; class; class = class->next) {
		for (size_t i = 0; class->posted.count && i < class->posted.bucket_count; i++) {
			keel_list_for_each_safe(posted, next, &class->posted.buckets[i], node.chain)
				visit(posted, argument);
		}
	}
}

bool keel_match_awaits_any(const struct keel_match *match)
{
	for (const struct keel_match_class *class = match->classes; class; class = class->next) {
		if (!class->source_factor && class->posted.count)
			return true;
	}
	return false;
}

/* False without memory. */
KEEL_INLINE bool add_node(struct keel_match *match, struct keel_match_class *class,
			  struct keel_unexpected *message)
{
	struct keel_hash_node *node = &message->node;

	if (class == match->first_index) {
		message->extra_nodes = NULL;
	} else {
		struct keel_extra_node *extra = keel_pool_get(&match->extra_nodes);

		if (!extra)
			return false;
		extra->message = message;
		extra->class = class;
		extra->next = message->extra_nodes;
		message->extra_nodes = extra;
		node = &extra->node;
	}
	keel_hash_add(&class->unexpected, node,
		      keel_match_key(class, message->tag, message->source));
	if (unlikely(class->unexpected.count >=
		     MESSAGES_PER_BUCKET * class->unexpected.bucket_count))
		keel_hash_resize(&class->unexpected, class->unexpected.bucket_count);
	return true;
}

static void remove_extra_node(struct keel_match *match, struct keel_unexpected *message)
{
	struct keel_extra_node *extra = message->extra_nodes;

	message->extra_nodes = extra->next;
	keel_hash_remove(&extra->class->unexpected, &extra->node);
	keel_pool_put(&match->extra_nodes, extra);
}

static void remove_nodes(struct keel_match *match, struct keel_unexpected *message)
{
	keel_hash_remove(&match->first_index->unexpected, &message->node);
	while (message->extra_nodes)
		remove_extra_node(match, message);
}

static KEEL_NOINLINE int add_extra_nodes(struct keel_match *match, struct keel_unexpected *message)
{
	for (struct keel_match_class *class = match->classes; class; class = class->next) {
		if (class->unexpected.buckets && class != match->first_index &&
		    !add_node(match, class, message)) {
			remove_nodes(match, message);
			return -FI_ENOMEM;
		}
	}
	return 0;
}

int keel_match_index(struct keel_match *match, struct keel_unexpected *message)
{
	add_node(match, match->first_index, message);
	return match->index_count > 1 ? add_extra_nodes(match, message) : 0;
}

static KEEL_NOINLINE void end_indexes(struct keel_match *match)
{
	for (struct keel_match_class *class = match->classes; class; class = class->next)
		keel_hash_destroy(&class->unexpected);
	match->first_index = NULL;
	match->index_count = 0;
}

void keel_match_unindex(struct keel_match *match, struct keel_unexpected *message)
{
	remove_nodes(match, message);
	if (!match->unexpected_count)
		end_indexes(match);
}

/* For a class that has hashed only the oldest messages. Its node is the newest of each. */
static void abandon_index(struct keel_match *match, struct keel_match_class *class)
{
	struct keel_unexpected *message;

	keel_list_for_each(message, &match->arrivals, arrival) {
		if (class->unexpected.count)
			remove_extra_node(match, message);
	}
	keel_hash_destroy(&class->unexpected);
}

/* Has the class hash the messages. False if it cannot. */
static bool start_index(struct keel_match *match, struct keel_match_class *class)
{
	struct keel_unexpected *message;

	if (match->index_count == MOST_INDEXES ||
	    keel_hash_init_for(&class->unexpected, match->unexpected_count / MESSAGES_PER_BUCKET))
		return false;
	if (!match->first_index)
		match->first_index = class;
	keel_list_for_each(message, &match->arrivals, arrival) {
		if (!add_node(match, class, message)) {
			abandon_index(match, class);
			return false;
		}
	}
	match->index_count++;
	return true;
}

KEEL_INLINE struct keel_unexpected *look_up(const struct keel_match *match,
					    const struct keel_match_class *class,
					    const struct keel_pattern *pattern)
{
	uint64_t key = keel_match_key(class, pattern->tag, pattern->source);
	struct keel_list *chain = keel_hash_chain(&class->unexpected, key);
	struct keel_hash_node *node;

	keel_list_for_each(node, chain, chain) {
		struct keel_unexpected *message =
			class == match->first_index
				? keel_container_of(node, struct keel_unexpected, node)
				: keel_container_of(node, struct keel_extra_node, node)->message;

		if (keel_pattern_fits(pattern, message->tag, message->source))
			return message;
	}
	return NULL;
}

/* Looks at `most` messages of the pattern's source, or of all. False if that leaves it open. */
KEEL_INLINE bool search_list(const struct keel_match *match, const struct keel_pattern *pattern,
			     size_t most, struct keel_unexpected **found)
{
	const struct keel_list *list =
		pattern->source ? &pattern->source->unexpected[match->tagged] : &match->arrivals;

	for (struct keel_list *node = list->next; node != list; node = node->next) {
		if (!most--)
			return false;
		*found = pattern->source
				 ? keel_container_of(node, struct keel_unexpected, by_source)
				 : keel_container_of(node, struct keel_unexpected, arrival);
		if (!(((*found)->tag ^ pattern->tag) & pattern->care))
			return true;
	}
	*found = NULL;
	return true;
}

static KEEL_NOINLINE struct keel_unexpected *search_far(struct keel_match *match,
							const struct keel_pattern *pattern)
{
	struct keel_match_class *class = get_class(match, pattern);
	struct keel_unexpected *message = NULL;

	if (class && (class->unexpected.buckets || start_index(match, class)))
		return look_up(match, class, pattern);
	search_list(match, pattern, SIZE_MAX, &message);
	return message;
}

struct keel_unexpected *keel_match_find_unexpected(struct keel_match *match,
						   const struct keel_pattern *pattern)
{
	const struct keel_match_class *class = match->first_index;
	struct keel_unexpected *message;

	if (class && keel_match_class_is(class, pattern->care, pattern->source))
		return look_up(match, class, pattern);
	return search_list(match, pattern, SHORT_SEARCH, &message) ? message
								   : search_far(match, pattern);
}
