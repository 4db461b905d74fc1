/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/mappings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	DEFAULT_MAX_MAP_COUNT = 65530
};

static const char *next_field(const char *text)
{
	text += strcspn(text, " ");
	return text + strspn(text, " ");
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* A line is: start-end rights offset device inode name. */
static bool is_private_and_anonymous(const char *line)
{
	const char *rights = next_field(line);
	const char *inode = next_field(next_field(next_field(rights)));
	const char *name = next_field(inode);

	return strlen(rights) > 3 && rights[3] == 'p' && starts_with(inode, "0 ") &&
	       (*name == '\n' || starts_with(name, "[heap]") || starts_with(name, "[stack") ||
		starts_with(name, "[anon:"));
}

static struct keel_range range_of(const char *line)
{
	char *dash;
	uintptr_t start = strtoull(line, &dash, 16);

	return (struct keel_range){ start, *dash ? strtoull(dash + 1, NULL, 16) : 0 };
}

bool keel_mappings_find(struct keel_range range, struct keel_span *span,
			struct keel_range *uncacheable)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uintptr_t reached = range.start;
	char *line = NULL;
	size_t room = 0;

	*uncacheable = range;
	span->pieces = 0;
	if (!maps)
		return false;
	while (reached < range.end && getline(&line, &room, maps) > 0) {
		struct keel_range mapping = range_of(line);

		if (mapping.end <= reached)
			continue;
		if (mapping.start > reached || span->pieces == KEEL_SPAN_PIECES)
			break;
		if (!is_private_and_anonymous(line)) {
			*uncacheable = mapping;
			break;
		}
		if (!span->pieces)
			span->edge[0] = mapping.start;
		span->edge[++span->pieces] = reached = mapping.end;
	}
	free(line);
	fclose(maps);
	return reached >= range.end;
}

static size_t max_map_count(void)
{
	FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
	size_t count = DEFAULT_MAX_MAP_COUNT;
	char text[32];

	if (!file)
		return count;
	if (fgets(text, sizeof(text), file))
		count = strtoull(text, NULL, 10);
	fclose(file);
	return count;
}

bool keel_mappings_are_scarce(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0, room = 0;
	char *line = NULL;

	if (!maps)
		return true;
	while (getline(&line, &room, maps) > 0)
		count++;
	free(line);
	fclose(maps);
	return count > max_map_count() / 2;
}
