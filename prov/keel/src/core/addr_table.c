/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/addr_table.h"

#include <stdlib.h>
#include <string.h>

#include "util/hash.h"

#define END_OF_CHAIN UINT32_MAX
#define FIRST_CAPACITY 64
#define MAX_CAPACITY ((size_t)1 << 31)

void keel_addr_table_init(struct keel_addr_table *table, int family)
{
	*table =
		(struct keel_addr_table){ .family = family, .addr_size = keel_family_size(family) };
}

void keel_addr_table_destroy(struct keel_addr_table *table)
{
	free(table->addrs);
	free(table->chain);
}

static char *slot_at(const struct keel_addr_table *table, size_t index)
{
	return table->addrs + index * table->addr_size;
}

bool keel_addr_table_get(const struct keel_addr_table *table, fi_addr_t index,
			 union keel_addr *addr)
{
	return index < table->used &&
	       keel_addr_import(addr, slot_at(table, index), table->addr_size);
}

static uint32_t *bucket_of(const struct keel_addr_table *table, const struct keel_name *name)
{
	return &table->buckets[(keel_hash_mix(keel_name_hash(name)) >> 32) & (table->capacity - 1)];
}

static void link_slot(struct keel_addr_table *table, size_t index, const union keel_addr *addr)
{
	struct keel_name name = keel_addr_name(addr);
	uint32_t *bucket = bucket_of(table, &name);

	table->chain[index] = *bucket;
	*bucket = index;
}

static bool grow(struct keel_addr_table *table)
{
	size_t capacity = keel_max(2 * table->capacity, FIRST_CAPACITY);
	uint32_t *chain = reallocarray(NULL, capacity, 2 * sizeof(*chain));
	union keel_addr addr;
	char *addrs = NULL;

	if (chain && capacity <= MAX_CAPACITY)
		addrs = reallocarray(table->addrs, capacity, table->addr_size);
	if (!addrs) {
		free(chain);
		return false;
	}
	free(table->chain);
	table->addrs = addrs;
	table->chain = chain;
	table->buckets = chain + capacity;
	table->capacity = capacity;
	for (size_t i = 0; i < capacity; i++)
		table->buckets[i] = END_OF_CHAIN;
	for (size_t i = 0; i < table->used; i++) {
		if (keel_addr_table_get(table, i, &addr))
			link_slot(table, i, &addr);
	}
	return true;
}

fi_addr_t keel_addr_table_insert(struct keel_addr_table *table, const union keel_addr *addr)
{
	size_t index = table->first_free;
	union keel_addr taken;

	while (keel_addr_table_get(table, index, &taken))
		index++;
	if (index == table->capacity && !grow(table))
		return FI_ADDR_NOTAVAIL;
	memcpy(slot_at(table, index), addr, table->addr_size);
	link_slot(table, index, addr);
	table->first_free = index + 1;
	table->used = keel_max(table->used, index + 1);
	return index;
}

fi_addr_t keel_addr_table_find(const struct keel_addr_table *table, const struct keel_name *name)
{
	fi_addr_t lowest = FI_ADDR_NOTAVAIL;
	union keel_addr addr;

	if (!table->capacity)
		return lowest;
	for (uint32_t i = *bucket_of(table, name); keel_addr_table_get(table, i, &addr);
	     i = table->chain[i]) {
		struct keel_name candidate = keel_addr_name(&addr);

		if (i < lowest && !keel_name_compare(&candidate, name))
			lowest = i;
	}
	return lowest;
}

bool keel_addr_table_remove(struct keel_addr_table *table, fi_addr_t index)
{
	union keel_addr addr;
	struct keel_name name;
	uint32_t *link;

	if (!keel_addr_table_get(table, index, &addr))
		return false;
	name = keel_addr_name(&addr);
	for (link = bucket_of(table, &name); *link != index;)
		link = &table->chain[*link];
	*link = table->chain[index];
	memset(slot_at(table, index), 0, table->addr_size);
	table->first_free = keel_min(table->first_free, index);
	return true;
}
