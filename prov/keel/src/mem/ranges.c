/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/ranges.h"

#include <stdlib.h>
#include <string.h>

#include "util/compiler.h"

enum {
	FIRST_ROOM = 16
};

struct keel_ranges_item {
	struct keel_range range;
	uintptr_t highest_end; /* of this item and all before it, which ends a search */
	void *owner;
};

static size_t count_starting_below(const struct keel_ranges *ranges, uintptr_t addr)
{
	size_t low = 0, high = ranges->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (ranges->items[middle].range.start < addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void update_highest_ends(struct keel_ranges *ranges, size_t first)
{
	uintptr_t highest = first ? ranges->items[first - 1].highest_end : 0;

	for (size_t i = first; i < ranges->count; i++) {
		highest = keel_max(highest, ranges->items[i].range.end);
		ranges->items[i].highest_end = highest;
	}
}

bool keel_ranges_add(struct keel_ranges *ranges, struct keel_range range, void *owner)
{
	size_t i = count_starting_below(ranges, range.start);
	struct keel_ranges_item *items = ranges->items;

	if (ranges->count == ranges->room) {
		size_t room = keel_max(2 * ranges->room, FIRST_ROOM);

		items = reallocarray(items, room, sizeof(*items));
		if (!items)
			return false;
		ranges->items = items;
		ranges->room = room;
	}
	memmove(&items[i + 1], &items[i], (ranges->count++ - i) * sizeof(*items));
	items[i] = (struct keel_ranges_item){ range, .owner = owner };
	update_highest_ends(ranges, i);
	return true;
}

void keel_ranges_remove(struct keel_ranges *ranges, struct keel_range range, const void *owner)
{
	size_t i = count_starting_below(ranges, range.start);
	struct keel_ranges_item *items = ranges->items;

	while (items[i].owner != owner)
		i++;
	memmove(&items[i], &items[i + 1], (--ranges->count - i) * sizeof(*items));
	update_highest_ends(ranges, i);
}

void keel_ranges_destroy(struct keel_ranges *ranges)
{
	free(ranges->items);
}

void *keel_ranges_next(const struct keel_ranges *ranges, struct keel_range range, size_t *cursor)
{
	if (*cursor == SIZE_MAX)
		*cursor = count_starting_below(ranges, range.end);
	while (*cursor && ranges->items[*cursor - 1].highest_end > range.start) {
		const struct keel_ranges_item *item = &ranges->items[--*cursor];

		if (item->range.end > range.start)
			return item->owner;
	}
	return NULL;
}
