/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/mappings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/proc.h"

/* A line is: start-end rights offset device inode name. */
static bool is_private_and_anonymous(const char *line)
{
	char rights[5] = "", inode[3] = "", name[7] = ""; /* only the start of the last two */

	return sscanf(line, "%*s %4s %*s %*s %2s %6s", rights, inode, name) >= 2 &&
	       rights[3] == 'p' && !strcmp(inode, "0") &&
	       (!*name || !strcmp(name, "[heap]") || !strcmp(name, "[stack") ||
		!strcmp(name, "[anon:"));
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

bool keel_mappings_visit(void (*visit)(struct keel_range mapping, void *argument), void *argument)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL;
	size_t room = 0;
	bool complete;

	if (!maps)
		return false;
	while (getline(&line, &room, maps) > 0) {
		if (is_private_and_anonymous(line))
			visit(range_of(line), argument);
	}
	complete = feof(maps);
	free(line);
	fclose(maps);
	return complete;
}

bool keel_mappings_allow(struct keel_range range, bool for_writing)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL, rights[5] = "";
	size_t room = 0;

	if (!maps)
		return false;
	while (range.start < range.end && getline(&line, &room, maps) > 0) {
		struct keel_range mapping = range_of(line);

		if (mapping.end <= range.start)
			continue;
		if (mapping.start > range.start || sscanf(line, "%*s %4s", rights) != 1 ||
		    rights[for_writing] == '-')
			break;
		range.start = mapping.end;
	}
	free(line);
	fclose(maps);
	return range.start >= range.end;
}

bool keel_mappings_are_scarce(void)
{
	size_t count = keel_mapping_count();

	return !count || count > keel_mapping_limit() / 2;
}
