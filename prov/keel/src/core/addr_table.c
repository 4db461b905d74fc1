/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/addr_table.h"

#include <stdlib.h>
#include <string.h>

#include "util/hash.h"

#define END_OF_CHAIN UINT32_MAX
#define FIRST_CAPACITY 64
#define MAX_CAPACITY ((size_t)1 << 31)

struct keel_addr_links {
	uint32_t chain; /* the next with the same hash */
	uint32_t insertions;
	fi_addr_t source;
};

void keel_addr_table_init(struct keel_addr_table *table, int family)
{
	*table =
		(struct keel_addr_table){ .family = family, .addr_size = keel_family_size(family) };
}

void keel_addr_table_destroy(struct keel_addr_table *table)
{
	free(table->addrs);
	free(table->links);
	free(table->buckets);
	free(table->free);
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

/* For a slot that is in use. */
static struct keel_name name_at(const struct keel_addr_table *table, size_t index)
{
	union keel_addr addr;

	memcpy(&addr, slot_at(table, index), table->addr_size);
	return keel_addr_name(&addr);
}

/* The link that leads to the name's slot, or else the one that ends its chain. */
static uint32_t *find_link(const struct keel_addr_table *table, const struct keel_name *name)
{
	uint32_t *link = bucket_of(table, name);

	for (; *link != END_OF_CHAIN; link = &table->links[*link].chain) {
		struct keel_name candidate = name_at(table, *link);

		if (!keel_name_compare(&candidate, name))
			break;
	}
	return link;
}

static void rehash(struct keel_addr_table *table, uint32_t *buckets, size_t capacity)
{
	size_t old_capacity = table->capacity;
	uint32_t *old = table->buckets;

	table->buckets = buckets;
	table->capacity = capacity;
	for (size_t i = 0; i < capacity; i++)
		buckets[i] = END_OF_CHAIN;
	for (size_t i = 0; i < old_capacity; i++) {
		for (uint32_t index = old[i], next; index != END_OF_CHAIN; index = next) {
			struct keel_name name = name_at(table, index);
			uint32_t *bucket = bucket_of(table, &name);

			next = table->links[index].chain;
			table->links[index].chain = *bucket;
			*bucket = index;
		}
	}
	free(old);
}

/* For a table with no free slot. An array that has grown before a failure stays so. */
static bool grow(struct keel_addr_table *table)
{
	size_t capacity = keel_max(2 * table->capacity, FIRST_CAPACITY);
	struct keel_addr_links *links;
	uint32_t *buckets, *heap;
	char *addrs;

	addrs = capacity <= MAX_CAPACITY ? reallocarray(table->addrs, capacity, table->addr_size)
					 : NULL;
	if (!addrs)
		return false;
	table->addrs = addrs;
	links = reallocarray(table->links, capacity, sizeof(*links));
	if (!links)
		return false;
	table->links = links;
	heap = reallocarray(table->free, capacity, sizeof(*heap));
	if (!heap)
		return false;
	table->free = heap;
	buckets = reallocarray(NULL, capacity, sizeof(*buckets));
	if (buckets)
		rehash(table, buckets, capacity);
	return buckets;
}

static void add_free(struct keel_addr_table *table, uint32_t index)
{
	size_t at = table->free_count++;

	for (; at && table->free[(at - 1) / 2] > index; at = (at - 1) / 2)
		table->free[at] = table->free[(at - 1) / 2];
	table->free[at] = index;
}

static uint32_t take_lowest_free(struct keel_addr_table *table)
{
	uint32_t *heap = table->free, lowest = heap[0], last = heap[--table->free_count];
	size_t at = 0;

	for (size_t child = 1; child < table->free_count; at = child, child = 2 * at + 1) {
		child += child + 1 < table->free_count && heap[child + 1] < heap[child];
		if (last < heap[child])
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return lowest;
}

fi_addr_t keel_addr_table_find(const struct keel_addr_table *table, const struct keel_name *name)
{
	uint32_t index = table->capacity ? *find_link(table, name) : END_OF_CHAIN;

	return index == END_OF_CHAIN ? FI_ADDR_NOTAVAIL : index;
}

fi_addr_t keel_addr_table_insert(struct keel_addr_table *table, const union keel_addr *addr)
{
	const struct keel_name name = keel_addr_name(addr);
	fi_addr_t index = keel_addr_table_find(table, &name);
	uint32_t *bucket;

	if (index != FI_ADDR_NOTAVAIL) {
		if (table->links[index].insertions == UINT32_MAX)
			return FI_ADDR_NOTAVAIL;
		table->links[index].insertions++;
		return index;
	}
	if (!table->free_count && table->used == table->capacity && !grow(table))
		return FI_ADDR_NOTAVAIL;

	index = table->free_count ? take_lowest_free(table) : table->used++;
	memcpy(slot_at(table, index), addr, table->addr_size);
	bucket = bucket_of(table, &name);
	table->links[index] = (struct keel_addr_links){ *bucket, 1, index };
	*bucket = index;
	return index;
}

bool keel_addr_table_remove(struct keel_addr_table *table, fi_addr_t index)
{
	union keel_addr addr;
	struct keel_name name;

	if (!keel_addr_table_get(table, index, &addr))
		return false;
	if (--table->links[index].insertions)
		return true;
	name = keel_addr_name(&addr);
	*find_link(table, &name) = table->links[index].chain;
	memset(slot_at(table, index), 0, table->addr_size);
	add_free(table, index);
	return true;
}

fi_addr_t *keel_addr_table_source(const struct keel_addr_table *table, fi_addr_t index)
{
	return &table->links[index].source;
}
