/* SPDX-License-Identifier: BSD-2-Clause */
/* Filling in a caller's struct fi_keel_list. */
#ifndef KEEL_CORE_LISTING_H
#define KEEL_CORE_LISTING_H

#include <rdma/fi_errno.h>
#include <rdma/fi_ext_keel.h>
#include <stdbool.h>
#include <string.h>

#include "util/compiler.h"

static inline bool keel_listing_is_valid(const struct fi_keel_list *list)
{
	return list && (!list->count || (list->items && list->item_size));
}

/* The caller's struct may be of another version, and so shorter or longer. */
static inline void keel_listing_put(const struct fi_keel_list *list, size_t index, const void *item,
				    size_t size)
{
	char *slot;

	if (index >= list->count)
		return;
	slot = (char *)list->items + index * list->item_size;
	memset(slot, 0, list->item_size);
	memcpy(slot, item, keel_min(size, list->item_size));
}

static inline int keel_listing_finish(struct fi_keel_list *list, size_t count, uint64_t sequence)
{
	size_t room = list->count;

	list->count = count;
	list->sequence = sequence;
	return count > room ? -FI_ETOOSMALL : 0;
}

#endif
