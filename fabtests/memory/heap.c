/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers from malloc, whichever allocator is loaded, and from a thread's stack. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include "transfer.h"

#define BLOCK_LEN (256 * KIB)

/* jemalloc has no need of this when its decay times are 0. */
static void trim_heap(void)
{
	void (*collect)(bool force) = (void (*)(bool))dlsym(RTLD_DEFAULT, "mi_collect");

	if (collect)
		collect(true);
	malloc_trim(0);
}

static void require_freed_blocks_are_not_reused(size_t block_len)
{
	struct rig rig = open_cached_rig(AREA_LEN);

	for (int round = 0; round < 4; round++) {
		struct buffer block = { .data = malloc(block_len), .len = block_len };
		struct buffer buf = slice(block, block_len / 2, AREA_LEN);

		require(block.data);
		transfer_in_each_role(&rig, buf);
		spin_until(cost_of(&rig, SENT, buf) == 0);
		free(block.data);
		trim_heap();
	}
	/* The sanitizers' allocators hold on to freed blocks. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
	require(domain_totals(rig.a).cache_invalidations > 0);
#endif
}

TEST(heap, new_pages_are_used_after_the_heap_is_trimmed)
{
	mallopt(M_MMAP_THRESHOLD, 16 * BLOCK_LEN);
	require_freed_blocks_are_not_reused(4 * BLOCK_LEN);
}

TEST(heap, new_pages_are_used_after_a_huge_block_is_freed)
{
	require_freed_blocks_are_not_reused(64 * MIB);
}

TEST(heap, a_buffer_across_two_mappings_is_cached)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer area = map_area(NULL, 2 * AREA_LEN, 0);
	struct buffer buf = slice(area, AREA_LEN / 2, AREA_LEN);

	must(madvise(area.data, AREA_LEN, MADV_DONTDUMP));
	transfer(&rig, SENT, buf);
	require_eq(cost_of(&rig, SENT, buf), 0);
	map_area(area.data + AREA_LEN, AREA_LEN, MAP_FIXED);
	require_eq(cost_of(&rig, SENT, buf), 1);
}

static void *send_from_stack(void *rig)
{
	uint8_t data[AREA_LEN];

	spin_until(cost_of(rig, SENT, (struct buffer){ .data = data, .len = sizeof(data) }) == 0);
	return NULL;
}

/* The C library discards the stack of a thread that ends, and gives it to the next. */
TEST(heap, new_pages_are_used_on_a_stack_that_another_thread_had)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	pthread_t thread;

	for (int round = 0; round < 3; round++) {
		must(pthread_create(&thread, NULL, send_from_stack, &rig));
		must(pthread_join(thread, NULL));
	}
	send_from_stack(&rig);
}
