/* SPDX-License-Identifier: BSD-2-Clause */
/* Ranges of addresses, and a sorted index of ranges that may overlap. Callers serialise. */
#ifndef KEEL_MEM_RANGES_H
#define KEEL_MEM_RANGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct keel_range {
	uintptr_t start, end;
};

struct keel_ranges_item;

/* A zeroed struct is empty. */
struct keel_ranges {
	struct keel_ranges_item *items; /* by their starts */
	size_t count, room;
};

static inline bool keel_ranges_overlap(struct keel_range a, struct keel_range b)
{
	return a.start < b.end && b.start < a.end;
}

static inline bool keel_range_holds(struct keel_range outer, struct keel_range inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

/* False without memory. */
bool keel_ranges_add(struct keel_ranges *ranges, struct keel_range range, void *owner);
/* The arguments are those that it was added with. */
void keel_ranges_remove(struct keel_ranges *ranges, struct keel_range range, const void *owner);
/* To add many at once: nothing else is called between these and keel_ranges_sort(). */
bool keel_ranges_append(struct keel_ranges *ranges, struct keel_range range, void *owner);
void keel_ranges_sort(struct keel_ranges *ranges);
/* Leaves it empty. */
void keel_ranges_destroy(struct keel_ranges *ranges);

/*
 * The owner of the next range that overlaps `range`, or NULL. `*cursor` starts as SIZE_MAX. Between
 * calls, only the range that was last found may be removed.
 */
void *keel_ranges_next(const struct keel_ranges *ranges, struct keel_range range, size_t *cursor);

#endif
