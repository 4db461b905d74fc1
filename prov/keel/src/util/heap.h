/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An intrusive pairing heap, least key first. Equal keys keep the order of their insertion. It
 * allocates nothing, and a node is removed without its heap. Zeroed structs are ready for use.
 */
#ifndef KEEL_UTIL_HEAP_H
#define KEEL_UTIL_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct keel_heap_node {
	struct keel_heap_node *child, *next;
	struct keel_heap_node **link; /* what points to it; NULL while it is in no heap */
	uint64_t key, serial;
};

struct keel_heap {
	struct keel_heap_node *first;
	uint64_t insertions;
};

void keel_heap_insert(struct keel_heap *heap, struct keel_heap_node *node, uint64_t key);
/* Does nothing if the node is in no heap. */
void keel_heap_remove(struct keel_heap_node *node);

static inline bool keel_heap_holds(const struct keel_heap_node *node)
{
	return node->link;
}

#endif
