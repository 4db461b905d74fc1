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

bool keel_ranges_append(struct keel_ranges *ranges, struct keel_range range, void *owner)
{
	if (ranges->count == ranges->room) {
		size_t room = keel_max(2 * ranges->room, FIRST_ROOM);
		struct keel_ranges_item *items = reallocarray(ranges->items, room, sizeof(*items));

		if (!items)
			return false;
		ranges->items = items;
		ranges->room = room;
	}
	ranges->items[ranges->count++] = (struct keel_ranges_item){ range, .owner = owner };
	return true;
}

static int compare_starts(const void *first, const void *second)
{
	const struct keel_ranges_item *a = first, *b = second;

	return (a->range.start > b->range.start) - (a->range.start < b->range.start);
}

void keel_ranges_sort(struct keel_ranges *ranges)
{
	if (ranges->count)
		qsort(ranges->items, ranges->count, sizeof(*ranges->items), compare_starts);
	update_highest_ends(ranges, 0);
}

bool keel_ranges_add(struct keel_ranges *ranges, struct keel_range range, void *owner)
{
	size_t i = count_starting_below(ranges, range.start);
	struct keel_ranges_item *items;

	if (!keel_ranges_append(ranges, range, owner))
		return false;
	items = ranges->items;
	memmove(&items[i + 1], &items[i], (ranges->count - 1 - i) * sizeof(*items));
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
	*ranges = (struct keel_ranges){ 0 };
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
