/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/mappings.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* Linux 6.11's struct procmap_query, whichever headers keel is built with. */
struct query {
	uint64_t size, flags, addr;
	uint64_t start, end, rights, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define QUERY_REQUEST _IOWR('f', 17, struct query)

enum {
	QUERY_READABLE = 0x01,
	QUERY_WRITABLE = 0x02,
	QUERY_SHARED = 0x08,
	QUERY_COVERING_OR_NEXT = 0x10,
};

enum {
	/* The lines that a search may read on average, which cost less than a registration. */
	LINES_PER_SEARCH = 32,
	MOST_LINES_SAVED = 1024 * LINES_PER_SEARCH,
};

struct mapping {
	struct keel_range range;
	bool is_readable, is_writable, is_private_and_anonymous;
};

/* Goes up through the mappings: by queries, or else by the file's lines. */
struct reader {
	FILE *maps;
	bool lists, is_at_end;
	char *line;
	size_t room;
	long lines;
};

static bool open_reader(struct reader *reader)
{
	*reader = (struct reader){ .maps = fopen("/proc/self/maps", "re") };
	return reader->maps;
}

static void close_reader(struct reader *reader)
{
	free(reader->line);
	fclose(reader->maps);
}

/* As read_mapping(). If the kernel has no such query, it sets `lists`. */
static bool query_mapping(struct reader *reader, uintptr_t addr, struct mapping *mapping)
{
	struct query query = { sizeof(query), QUERY_COVERING_OR_NEXT, .addr = addr };

	if (ioctl(fileno(reader->maps), QUERY_REQUEST, &query)) {
		reader->is_at_end = errno == ENOENT;
		reader->lists = !reader->is_at_end;
		return false;
	}
	*mapping = (struct mapping){
		.range = { query.start, query.end },
		.is_readable = query.rights & QUERY_READABLE,
		.is_writable = query.rights & QUERY_WRITABLE,
		.is_private_and_anonymous = !(query.rights & QUERY_SHARED) && !query.inode &&
					    !query.major && !query.minor,
	};
	return true;
}

/* The rest of a line is: rights offset device inode name. */
static void parse_attributes(const char *text, struct mapping *mapping)
{
	char rights[5] = "", inode[3] = "", name[7] = ""; /* only the start of the last two */

	mapping->is_private_and_anonymous =
		sscanf(text, "%4s %*s %*s %2s %6s", rights, inode, name) >= 2 && rights[3] == 'p' &&
		!strcmp(inode, "0") &&
		(!*name || !strcmp(name, "[heap]") || !strcmp(name, "[stack") ||
		 !strcmp(name, "[anon:"));
	mapping->is_readable = rights[0] == 'r';
	mapping->is_writable = rights[1] == 'w';
}

static bool list_mapping(struct reader *reader, uintptr_t addr, struct mapping *mapping)
{
	while (getline(&reader->line, &reader->room, reader->maps) > 0) {
		char *rest;

		reader->lines++;
		mapping->range.start = strtoull(reader->line, &rest, 16);
		mapping->range.end = *rest ? strtoull(rest + 1, &rest, 16) : 0;
		if (mapping->range.end > addr) {
			parse_attributes(rest, mapping);
			return true;
		}
	}
	reader->is_at_end = feof(reader->maps);
	return false;
}

/* The first mapping that ends above `addr`, which has to be past the last one that it gave. */
static bool read_mapping(struct reader *reader, uintptr_t addr, struct mapping *mapping)
{
	return (!reader->lists && query_mapping(reader, addr, mapping)) ||
	       (reader->lists && list_mapping(reader, addr, mapping));
}

/* Lines that searches may yet read. It is negative while a long search is being paid for. */
static atomic_long line_budget = MOST_LINES_SAVED;

/* The amount varies, so that a buffer which is used in turn with others is not always refused. */
static bool earn_lines(void)
{
	static atomic_uint searches;
	unsigned int scattered = ++searches * 2654435761U >> 16;

	if (line_budget < MOST_LINES_SAVED)
		line_budget += scattered % (2 * LINES_PER_SEARCH + 1);
	return line_budget > 0;
}

static int find_span(struct reader *reader, struct keel_range range, struct keel_span *span,
		     struct keel_range *uncacheable)
{
	struct mapping mapping;
	bool found = query_mapping(reader, range.start, &mapping);

	if (reader->lists && !earn_lines())
		return -EAGAIN;
	if (reader->lists)
		found = list_mapping(reader, range.start, &mapping);
	for (span->pieces = 0; found; found = read_mapping(reader, range.start, &mapping)) {
		if (mapping.range.start > range.start || span->pieces == KEEL_SPAN_PIECES)
			break;
		if (!mapping.is_private_and_anonymous) {
			*uncacheable = mapping.range;
			break;
		}
		if (!span->pieces)
			span->edge[0] = mapping.range.start;
		span->edge[++span->pieces] = range.start = mapping.range.end;
		if (range.start >= range.end)
			return 0;
	}
	return -EINVAL;
}

int keel_mappings_find(struct keel_range range, struct keel_span *span,
		       struct keel_range *uncacheable)
{
	struct reader reader;
	int ret;

	*uncacheable = range;
	if (!open_reader(&reader))
		return -EINVAL;
	ret = find_span(&reader, range, span, uncacheable);
	line_budget -= reader.lines;
	close_reader(&reader);
	return ret;
}

bool keel_mappings_visit(void (*visit)(struct keel_range mapping, void *argument), void *argument)
{
	struct mapping mapping = { 0 };
	struct reader reader;

	if (!open_reader(&reader))
		return false;
	while (read_mapping(&reader, mapping.range.end, &mapping)) {
		if (mapping.is_private_and_anonymous)
			visit(mapping.range, argument);
	}
	close_reader(&reader);
	return reader.is_at_end;
}

bool keel_mappings_allow(struct keel_range range, bool for_writing)
{
	struct mapping mapping;
	struct reader reader;

	if (!open_reader(&reader))
		return false;
	while (range.start < range.end && read_mapping(&reader, range.start, &mapping) &&
	       mapping.range.start <= range.start &&
	       (for_writing ? mapping.is_writable : mapping.is_readable))
		range.start = mapping.range.end;
	close_reader(&reader);
	return range.start >= range.end;
}
