/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "core/addr_table.h"

static union keel_addr nth_addr(uint32_t n)
{
	return (union keel_addr){ .in = { .sin_family = AF_INET,
					  .sin_port = htons(1 + n % 64),
					  .sin_addr.s_addr = htonl(0xc6120000 + n / 64) } };
}

static fi_addr_t insert(struct keel_addr_table *table, uint32_t n)
{
	union keel_addr addr = nth_addr(n);

	return keel_addr_table_insert(table, &addr);
}

static fi_addr_t find(const struct keel_addr_table *table, uint32_t n)
{
	union keel_addr addr = nth_addr(n);
	struct keel_name name = keel_addr_name(&addr);

	return keel_addr_table_find(table, &name);
}

Test(addr_table, a_million_addresses_get_dense_indices_and_are_found_again, .timeout = 30)
{
	struct keel_addr_table table;
	uint32_t wrong = 0;

	keel_addr_table_init(&table, AF_INET);
	for (uint32_t n = 0; n < 1000000; n++)
		wrong += insert(&table, n) != n;
	for (uint32_t n = 0; n < 1000000; n++)
		wrong += find(&table, n) != n;
	cr_expect_eq(wrong, 0);
	cr_expect_eq(find(&table, 1000000), FI_ADDR_NOTAVAIL);
	keel_addr_table_destroy(&table);
}

Test(addr_table, the_lowest_free_index_is_used_again)
{
	struct keel_addr_table table;

	keel_addr_table_init(&table, AF_INET);
	for (uint32_t n = 0; n < 5; n++)
		insert(&table, n);
	cr_expect(keel_addr_table_remove(&table, 3));
	cr_expect(keel_addr_table_remove(&table, 1));
	cr_expect(!keel_addr_table_remove(&table, 1));
	cr_expect_eq(find(&table, 3), FI_ADDR_NOTAVAIL);
	cr_expect_eq(insert(&table, 10), 1);
	cr_expect_eq(insert(&table, 11), 3);
	cr_expect_eq(insert(&table, 12), 5);
	keel_addr_table_destroy(&table);
}

Test(addr_table, an_address_that_is_inserted_twice_keeps_its_index_until_it_is_removed_twice)
{
	struct keel_addr_table table;

	keel_addr_table_init(&table, AF_INET);
	cr_expect_eq(insert(&table, 7), 0);
	cr_expect_eq(insert(&table, 7), 0);
	cr_expect_eq(find(&table, 7), 0);
	keel_addr_table_remove(&table, 0);
	cr_expect_eq(find(&table, 7), 0);
	keel_addr_table_remove(&table, 0);
	cr_expect_eq(find(&table, 7), FI_ADDR_NOTAVAIL);
	keel_addr_table_destroy(&table);
}

Test(addr_table, agrees_with_a_naive_model_as_duplicates_come_and_go)
{
	enum {
		SLOTS = 150
	};
	uint32_t names[SLOTS] = { 0 }, insertions[SLOTS] = { 0 };
	struct keel_addr_table table;
	unsigned int seed = 1;

	keel_addr_table_init(&table, AF_INET);
	for (uint32_t step = 1; step <= 20000; step++) {
		uint32_t name = rand_r(&seed) % SLOTS, slot = rand_r(&seed) % SLOTS, at = 0,
			 lowest = 0;
		/* Spells of either kind, so that many slots are free at times. */
		bool inserts = rand_r(&seed) % 8 < (step / 2000 % 2 ? 1 : 5);

		if (!inserts) {
			cr_assert_eq(keel_addr_table_remove(&table, slot), insertions[slot] != 0);
			insertions[slot] -= insertions[slot] != 0;
			name = names[slot];
		}
		while (at < SLOTS && !(insertions[at] && names[at] == name))
			at++;
		while (at == SLOTS && inserts && insertions[lowest])
			lowest++;
		if (inserts) {
			at = at == SLOTS ? lowest : at;
			cr_assert_eq(insert(&table, name), at);
			names[at] = name;
			insertions[at]++;
		}
		cr_assert_eq(find(&table, name), at == SLOTS ? FI_ADDR_NOTAVAIL : at, "step %u",
			     step);
	}
	keel_addr_table_destroy(&table);
}
