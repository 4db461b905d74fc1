/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The addresses of an AV. Indices are dense and in insertion order, and the lowest free index is
 * reused. A hash maps an address back to its index. An address may be inserted more than once.
 */
#ifndef KEEL_CORE_ADDR_TABLE_H
#define KEEL_CORE_ADDR_TABLE_H

#include <rdma/fabric.h>

#include "util/addr.h"

struct keel_addr_table {
	int family;
	size_t addr_size;
	char *addrs;	   /* packed; a free slot has no family */
	uint32_t *chain;   /* for each slot, the next with the same hash */
	uint32_t *buckets; /* as many as `capacity`, in the allocation of `chain` */
	size_t capacity;   /* a power of two */
	size_t used;	   /* slots below this have been handed out */
	size_t first_free; /* no slot below this is free */
};

void keel_addr_table_init(struct keel_addr_table *table, int family);
void keel_addr_table_destroy(struct keel_addr_table *table);

/* These two give FI_ADDR_NOTAVAIL for no memory and for no such address. */
fi_addr_t keel_addr_table_insert(struct keel_addr_table *table, const union keel_addr *addr);
fi_addr_t keel_addr_table_find(const struct keel_addr_table *table, const struct keel_name *name);

/* These two give false for an index that is not in use. */
bool keel_addr_table_get(const struct keel_addr_table *table, fi_addr_t index,
			 union keel_addr *addr);
bool keel_addr_table_remove(struct keel_addr_table *table, fi_addr_t index);

#endif
