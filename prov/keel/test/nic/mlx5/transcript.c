/* SPDX-License-Identifier: BSD-2-Clause */
#include "transcript.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct entry {
	const char *what;
	size_t len;
};

static struct {
	char *bytes;
	size_t len, room, compared;
	bool comparing;
	unsigned int seed;
	size_t request;
} transcript;

static void append(const void *bytes, size_t len)
{
	if (transcript.len + len > transcript.room) {
		transcript.room = 2 * (transcript.len + len);
		transcript.bytes = reallocarray(transcript.bytes, transcript.room, 1);
		require(transcript.bytes);
	}
	memcpy(transcript.bytes + transcript.len, bytes, len);
	transcript.len += len;
}

static void dump(const char *who, struct entry entry, const uint8_t *bytes)
{
	fprintf(stderr, "%s, %s:", who, entry.what);
	for (size_t i = 0; i < entry.len; i++)
		fprintf(stderr, "%s%02x", i % 32 ? (i % 4 ? "" : " ") : "\n\t", bytes[i]);
	fputc('\n', stderr);
}

static void compare(struct entry got, const void *bytes)
{
	const char *next = transcript.bytes + transcript.compared;
	struct entry wanted;

	require(transcript.compared < transcript.len);
	memcpy(&wanted, next, sizeof(wanted));
	next += sizeof(wanted);
	transcript.compared += sizeof(wanted) + wanted.len;
	if (!strcmp(got.what, wanted.what) && got.len == wanted.len &&
	    !memcmp(bytes, next, got.len))
		return;
	dump("libmlx5", wanted, (const uint8_t *)next);
	dump("the direct path", got, bytes);
	cr_assert_fail("the paths differ in %s, after request %zu with FABTESTS_SEED=%u", got.what,
		       transcript.request, transcript.seed);
}

void transcribe(const char *what, const void *bytes, size_t len)
{
	const struct entry entry = { what, len };

	if (transcript.comparing) {
		compare(entry, bytes);
		return;
	}
	append(&entry, sizeof(entry));
	append(bytes, len);
}

void transcribe_number(const char *what, uint64_t number)
{
	number = htobe64(number);
	transcribe(what, &number, sizeof(number));
}

void transcribe_hash(const char *what, const void *bytes, size_t len)
{
	uint64_t hash = 0, word;

	for (size_t at = 0; at < len; at += sizeof(word)) {
		memcpy(&word, (const char *)bytes + at, sizeof(word));
		hash = (hash ^ word) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	transcribe_number(what, hash);
}

void transcript_set_place(unsigned int seed, size_t request)
{
	transcript.seed = seed;
	transcript.request = request;
}

void transcript_start_comparing(void)
{
	transcript.comparing = true;
}

void transcript_end(void)
{
	cr_assert_eq(transcript.compared, transcript.len, "the direct path did less than libmlx5");
	free(transcript.bytes);
}
