/* SPDX-License-Identifier: BSD-2-Clause */
/* Intrusive, circular, doubly linked lists. A head and a node have the same type. */
#ifndef KEEL_UTIL_LIST_H
#define KEEL_UTIL_LIST_H

#include <stdbool.h>

#include "util/compiler.h"

struct keel_list {
	struct keel_list *next;
	struct keel_list *prev;
};

#define keel_list_for_each(item, head, member)                                      \
	for ((item) = keel_container_of((head)->next, __typeof__(*(item)), member); \
	     &(item)->member != (head);                                             \
	     (item) = keel_container_of((item)->member.next, __typeof__(*(item)), member))

/* The body may remove `item`, and no other node. */
#define keel_list_for_each_safe(item, following, head, member)                                   \
	for ((item) = keel_container_of((head)->next, __typeof__(*(item)), member);              \
	     &(item)->member != (head) &&                                                        \
	     ((following) = keel_container_of((item)->member.next, __typeof__(*(item)), member), \
	     1);                                                                                 \
	     (item) = (following))

static inline void keel_list_init(struct keel_list *head)
{
	head->next = head;
	head->prev = head;
}

/* Also true of a node that was initialised or detached, and is on no list. */
static inline bool keel_list_empty(const struct keel_list *head)
{
	return head->next == head;
}

/* Inserts `node` before `position`: at the tail, if that is the head. */
static inline void keel_list_append(struct keel_list *position, struct keel_list *node)
{
	struct keel_list *prev = position->prev;

	node->next = position;
	node->prev = prev;
	prev->next = node;
	position->prev = node;
}

static inline void keel_list_remove(struct keel_list *node)
{
	struct keel_list *next = node->next, *prev = node->prev;

	prev->next = next;
	next->prev = prev;
}

/* Takes the node off its list, and inserts it before `position`. */
static inline void keel_list_move(struct keel_list *position, struct keel_list *node)
{
	keel_list_remove(node);
	keel_list_append(position, node);
}

/* Removes the node in a way that may be repeated, and that keel_list_empty() can see. */
static inline void keel_list_detach(struct keel_list *node)
{
	keel_list_remove(node);
	keel_list_init(node);
}

/* Detaches and returns the first node of a list that is not empty. */
static inline struct keel_list *keel_list_pop(struct keel_list *head)
{
	struct keel_list *node = head->next;

	head->next = node->next;
	node->next->prev = head;
	keel_list_init(node);
	return node;
}

/* Removes every node up to and including `last`. Among themselves they stay linked. */
static inline void keel_list_remove_through(struct keel_list *head, struct keel_list *last)
{
	head->next = last->next;
	last->next->prev = head;
}

/* Moves all of `from` to before `position`. */
static inline void keel_list_splice(struct keel_list *position, struct keel_list *from)
{
	if (keel_list_empty(from))
		return;
	from->next->prev = position->prev;
	position->prev->next = from->next;
	from->prev->next = position;
	position->prev = from->prev;
	keel_list_init(from);
}

#endif
