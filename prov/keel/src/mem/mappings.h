/* SPDX-License-Identifier: BSD-2-Clause */
/* What /proc says of the process's mappings. It is slow to ask, and any thread may. */
#ifndef KEEL_MEM_MAPPINGS_H
#define KEEL_MEM_MAPPINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A heap gains a mapping each time that it grows past its watched part. */
#define KEEL_SPAN_PIECES 8

struct keel_range {
	uintptr_t start, end;
};

/* Pieces that follow each other, each within one mapping. Piece i is edge[i] to edge[i + 1]. */
struct keel_span {
	uintptr_t edge[KEEL_SPAN_PIECES + 1];
	size_t pieces;
};

static inline bool keel_ranges_overlap(struct keel_range a, struct keel_range b)
{
	return a.start < b.end && b.start < a.end;
}

/*
 * Gives the whole mappings that hold `range`, if all are private and anonymous. Otherwise it
 * returns false, and `uncacheable` is the offending mapping, or else the range itself.
 */
bool keel_mappings_find(struct keel_range range, struct keel_span *span,
			struct keel_range *uncacheable);

/* Calls `visit` for each private anonymous mapping. False if not all could be listed. */
bool keel_mappings_visit(void (*visit)(struct keel_range mapping, void *argument), void *argument);

/* Whether all of `range` is mapped for reading, or for writing. */
bool keel_mappings_allow(struct keel_range range, bool for_writing);

/* Whether the process has used half of vm.max_map_count. */
bool keel_mappings_are_scarce(void);

#endif
