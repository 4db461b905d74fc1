/* SPDX-License-Identifier: BSD-2-Clause */
/* What /proc says of the process's mappings. Before Linux 6.11 it is slow. Any thread may ask. */
#ifndef KEEL_MEM_MAPPINGS_H
#define KEEL_MEM_MAPPINGS_H

#include "mem/ranges.h"

/* A heap gains a mapping each time that it grows past its watched part. */
#define KEEL_SPAN_PIECES 8

/* Pieces that follow each other, each within one mapping. Piece i is edge[i] to edge[i + 1]. */
struct keel_span {
	uintptr_t edge[KEEL_SPAN_PIECES + 1];
	size_t pieces;
};

/*
 * Gives the whole mappings that hold `range`, if all are private and anonymous. Otherwise it
 * returns -EINVAL, and `uncacheable` is the offending mapping, or else the range itself. Where it
 * has to list the mappings it keeps the average cost of a call low, by returning -EAGAIN from some.
 */
int keel_mappings_find(struct keel_range range, struct keel_span *span,
		       struct keel_range *uncacheable);

/* Calls `visit` for each private anonymous mapping. False if not all could be listed. */
bool keel_mappings_visit(void (*visit)(struct keel_range mapping, void *argument), void *argument);

/* Whether all of `range` is mapped for reading, or for writing. */
bool keel_mappings_allow(struct keel_range range, bool for_writing);

#endif
