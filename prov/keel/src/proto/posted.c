/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/posted.h"

enum {
	/* Above the usual windows of MPI programs, and few enough to index in microseconds. */
	MOST_RECENT = 128,
	ADDED_AT_ONCE = 16,
};

static struct keel_recv *recv_at(struct keel_list *node)
{
	return keel_container_of(node, struct keel_recv, node);
}

/* Receives are mostly reused in order or in reverse, so this seldom walks. */
static void insert_in_order(struct keel_list *list, struct keel_recv *recv)
{
	struct keel_list *position = list;

	if (!keel_list_empty(list) && recv->posted.order < recv_at(list->next)->posted.order)
		position = list->next;
	while (position->prev != list && recv->posted.order < recv_at(position->prev)->posted.order)
		position = position->prev;
	keel_list_append(position, &recv->node);
}

void keel_posted_index_all(struct keel_recv_queue *queue)
{
	struct keel_recv *recv, *next;
	struct keel_list posted;

	keel_posted_hash_all(queue);
	while (queue->spare) {
		recv = keel_posted_take_spare(queue);
		keel_list_remove(&recv->node);
		keel_pool_put(&queue->receives, recv);
	}
	keel_list_init(&posted);
	keel_list_for_each_safe(recv, next, &queue->recent, node) {
		recv->indexed = true;
		if (keel_recv_is_posted(recv))
			insert_in_order(&posted, recv);
	}
	keel_list_init(&queue->recent);
	queue->recent_count = 0;
	keel_list_for_each_safe(recv, next, &posted, node) {
		keel_hash_insert(&queue->by_context, &recv->by_context,
				 (uintptr_t)recv->slot.context);
		if (recv->posted.pattern.source)
			keel_list_append(&recv->posted.pattern.source->receives, &recv->node);
		else
			keel_list_init(&recv->node);
	}
}

int keel_posted_add_spares(struct keel_recv_queue *queue)
{
	struct keel_recv *recv, **end = &queue->spare;

	if (queue->recent_count >= MOST_RECENT)
		keel_posted_index_all(queue);
	for (int i = 0; i < ADDED_AT_ONCE && (recv = keel_pool_get(&queue->receives)); i++) {
		recv->indexed = false;
		recv->posted.class = NULL;
		keel_list_append(&queue->recent, &recv->node);
		queue->recent_count++;
		*end = recv;
		end = &recv->next_spare;
	}
	*end = NULL;
	return queue->spare ? 0 : -FI_ENOMEM;
}

struct keel_recv *keel_posted_find(struct keel_recv_queue *queue, const void *context)
{
	struct keel_hash_node *node;

	keel_posted_index_all(queue);
	node = keel_hash_find(&queue->by_context, (uintptr_t)context);
	return node ? keel_container_of(node, struct keel_recv, by_context) : NULL;
}
