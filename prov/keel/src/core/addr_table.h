/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The addresses of an AV. Indices are dense and in insertion order, and the lowest free index is
 * reused. A hash maps an address back to its index. An address that is inserted again keeps its
 * index, until it has been removed as often.
 */
#ifndef KEEL_CORE_ADDR_TABLE_H
#define KEEL_CORE_ADDR_TABLE_H

#include <rdma/fabric.h>

#include "util/addr.h"

struct keel_addr_links;

struct keel_addr_table {
	int family;
	size_t addr_size;
	/* Each of these arrays has `capacity` elements. */
	char *addrs;		       /* packed; a free slot has no family */
	struct keel_addr_links *links; /* for each slot */
	uint32_t *buckets;
	uint32_t *free; /* the free slots below `used`, as a heap with the lowest first */
	size_t free_count;
	size_t capacity; /* a power of two */
	size_t used;	 /* slots below this have been handed out */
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

/* For an index that is in use: what completions give as the source. At first that is the index. */
fi_addr_t *keel_addr_table_source(const struct keel_addr_table *table, fi_addr_t index);

#endif
