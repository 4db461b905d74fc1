/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/heap.h"

static void attach(struct keel_heap_node **link, struct keel_heap_node *node)
{
	*link = node;
	if (node)
		node->link = link;
}

/* Joins two trees. The caller sets the result's `next` and `link`. */
static struct keel_heap_node *meld(struct keel_heap_node *a, struct keel_heap_node *b)
{
	struct keel_heap_node *parent, *child;

	if (!a || !b)
		return a ? a : b;
	parent = (a->key != b->key ? a->key < b->key : a->serial < b->serial) ? a : b;
	child = parent == a ? b : a;
	attach(&child->next, parent->child);
	attach(&parent->child, child);
	return parent;
}

/* In pairs, and then from the last pair back. That order gives the logarithmic bound. */
static struct keel_heap_node *meld_siblings(struct keel_heap_node *sibling)
{
	struct keel_heap_node *pairs = NULL, *tree = NULL;

	while (sibling) {
		struct keel_heap_node *rest = sibling->next ? sibling->next->next : NULL;
		struct keel_heap_node *pair = meld(sibling, sibling->next);

		pair->next = pairs;
		pairs = pair;
		sibling = rest;
	}
	while (pairs) {
		struct keel_heap_node *rest = pairs->next;

		tree = meld(pairs, tree);
		pairs = rest;
	}
	return tree;
}

void keel_heap_insert(struct keel_heap *heap, struct keel_heap_node *node, uint64_t key)
{
	*node = (struct keel_heap_node){ .key = key, .serial = heap->insertions++ };
	attach(&heap->first, meld(heap->first, node));
	heap->first->next = NULL;
}

void keel_heap_remove(struct keel_heap_node *node)
{
	struct keel_heap_node *tree;

	if (!node->link)
		return;
	tree = meld_siblings(node->child);
	if (tree)
		attach(&tree->next, node->next);
	attach(node->link, tree ? tree : node->next);
	node->link = NULL;
}
