/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/heap.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum {
	NODES = 300,
	STEPS = 50000,
	KEYS = 40,
};

/* By key, and among equal keys by the step at which it was inserted. */
static const struct keel_heap_node *find_least(const struct keel_heap_node *nodes,
					       const size_t *inserted_at)
{
	const struct keel_heap_node *least = NULL;

	for (size_t i = 0; i < NODES; i++) {
		if (inserted_at[i] &&
		    (!least || nodes[i].key < least->key ||
		     (nodes[i].key == least->key && inserted_at[i] < inserted_at[least - nodes])))
			least = &nodes[i];
	}
	return least;
}

Test(heap, the_first_is_always_the_least_and_oldest)
{
	struct keel_heap_node nodes[NODES] = { 0 };
	size_t inserted_at[NODES] = { 0 };
	struct keel_heap heap = { 0 };
	unsigned int seed = 1;

	for (size_t step = 1; step <= STEPS; step++) {
		size_t i = heap.first && step % 4 == 0 ? (size_t)(heap.first - nodes)
						       : (size_t)rand_r(&seed) % NODES;

		if (keel_heap_holds(&nodes[i]) != (inserted_at[i] != 0))
			cr_assert_fail("step %zu: the node's state is wrong", step);
		if (inserted_at[i])
			keel_heap_remove(&nodes[i]);
		else
			keel_heap_insert(&heap, &nodes[i], rand_r(&seed) % KEYS);
		inserted_at[i] = inserted_at[i] ? 0 : step;
		if (heap.first != find_least(nodes, inserted_at))
			cr_assert_fail("step %zu: another node is first", step);
	}
}
