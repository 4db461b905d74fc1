/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <stdint.h>

#include "util/pool.h"

enum {
	OBJECTS = 100000,
	SIZE = 200,
	WORDS = SIZE / sizeof(size_t)
};

static size_t *objects[OBJECTS];
static struct keel_pool pool;

static void take(size_t number)
{
	objects[number] = keel_pool_get(&pool);
	for (size_t i = 0; i < WORDS; i++)
		objects[number][i] = number;
}

static void take_all(void)
{
	keel_pool_init(&pool, SIZE);
	for (size_t i = 0; i < OBJECTS; i++)
		take(i);
}

Test(pool, trimming_frees_a_burst_in_bounded_steps_and_keeps_a_free_object)
{
	size_t blocks;

	take_all();
	blocks = pool.block_count;
	for (size_t i = 0; i < OBJECTS; i++)
		keel_pool_put(&pool, objects[i]);
	keel_pool_trim(&pool);
	cr_expect(pool.block_count < blocks && pool.block_count > blocks / 2);
	for (int i = 0; i < 10; i++)
		keel_pool_trim(&pool);
	cr_expect(!keel_pool_is_large(&pool));
	cr_expect(pool.free);
	keel_pool_destroy(&pool);
}

Test(pool, objects_in_use_survive_trimming_and_those_beside_them_are_used_again)
{
	size_t blocks, wrong = 0;

	take_all();
	blocks = pool.block_count;
	/* 7919 is prime, so this is every object, in a scattered order. */
	for (size_t i = 0; i < OBJECTS; i++) {
		if (i * 7919 % OBJECTS % 100)
			keel_pool_put(&pool, objects[i * 7919 % OBJECTS]);
	}
	for (int i = 0; i < 10; i++)
		keel_pool_trim(&pool);
	cr_expect(pool.block_count <= OBJECTS / 100);
	for (size_t i = 0; i < OBJECTS; i++) {
		if (i % 100)
			take(i);
	}
	cr_expect_eq(pool.block_count, blocks);
	for (size_t i = 0; i < OBJECTS; i++)
		wrong += objects[i][0] != i || objects[i][WORDS - 1] != i;
	cr_expect_eq(wrong, 0);
	keel_pool_destroy(&pool);
}
