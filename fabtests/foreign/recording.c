/* SPDX-License-Identifier: BSD-2-Clause */
#include "recording.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct field {
	char name[24];
	bool known;
	uint8_t bytes[16];
} fields[32];

static struct field *field_named(const char *name, size_t len)
{
	struct field *field = fields;

	require(len < sizeof(field->name));
	while (*field->name && (strncmp(field->name, name, len) != 0 || field->name[len]))
		require(++field < fields + ARRAY_SIZE(fields));
	memcpy(field->name, name, len);
	return field;
}

static void set(struct field *field, const void *bytes, size_t len)
{
	memset(field->bytes, 0, sizeof(field->bytes));
	memcpy(field->bytes, bytes, len);
	field->known = true;
}

void let(const char *name, uint64_t number)
{
	set(field_named(name, strlen(name)), &(uint64_t){ htole64(number) }, sizeof(number));
}

uint64_t value_of(const char *name)
{
	const struct field *field = field_named(name, strlen(name));
	uint64_t number;

	require(field->known);
	memcpy(&number, field->bytes, sizeof(number));
	return le64toh(number);
}

void let_name(const char *name, struct name address)
{
	const struct wire_name wire = wire_name_of(address);
	char full[sizeof(fields->name)];

	snprintf(full, sizeof(full), "%s_host", name);
	set(field_named(full, strlen(full)), wire.host, sizeof(wire.host));
	snprintf(full, sizeof(full), "%s_port", name);
	let(full, wire.port);
}

/* Reads one field, or one byte into `literal`, and moves past it. */
static struct field *next_piece(const char **text, struct field *literal, size_t *len)
{
	const char *start = *text, *colon = strchr(start, ':');
	char *end;

	if (*start != '{') {
		const char digits[] = { start[0], start[1], '\0' };

		set(literal, &(uint8_t){ strtoul(digits, &end, 16) }, 1);
		require(end == digits + 2);
		*text += 2;
		*len = 1;
		return literal;
	}
	require(colon);
	*len = strtoul(colon + 1, &end, 10);
	require(*end == '}' && *len <= sizeof(literal->bytes));
	*text = end + 1;
	return field_named(start + 1, colon - start - 1);
}

/* Fields that have no value yet take theirs from `seen`, if there is one. */
static size_t expand(const char *text, uint8_t *bytes, size_t room, const uint8_t *seen)
{
	size_t at = 0, len;

	while (*(text += strspn(text, " "))) {
		struct field literal, *field = next_piece(&text, &literal, &len);

		if (at + len > room)
			fail("the recording is longer than %zu bytes", room);
		if (!field->known && !seen)
			fail("%s has no value", field->name);
		if (!field->known)
			set(field, seen + at, len);
		memcpy(bytes + at, field->bytes, len);
		at += len;
	}
	return at;
}

size_t play(const char *recording, uint8_t *bytes, size_t room)
{
	return expand(recording, bytes, room, NULL);
}

struct private_data play_private_data(const char *recording)
{
	struct private_data data = { 0 };

	data.len = play(recording, data.bytes, sizeof(data.bytes));
	return data;
}

/* Returns the recording's length. */
static size_t require_beginning(const char *recording, const uint8_t *seen, size_t len)
{
	uint8_t wanted[MOCK_BUFFER];

	in_case("%s", recording);
	require(len <= sizeof(wanted));
	len = expand(recording, wanted, len, seen);
	for (size_t i = 0; i < len; i++) {
		if (seen[i] != wanted[i])
			fail("byte %zu is %02x, and was recorded as %02x", i, seen[i], wanted[i]);
	}
	return len;
}

void require_recorded(const char *recording, const void *bytes, size_t len)
{
	require_eq(len, require_beginning(recording, bytes, len));
}

void require_peer_data(const struct mock *mock, const char *recording)
{
	require_beginning(recording, mock->peer_data.bytes, mock->peer_data.len);
}

void require_packet(struct mock *mock, uint32_t index, const char *recording)
{
	const void *packet;

	in_case("waiting for %s", recording);
	packet = mock_packet(mock, index);
	require_recorded(recording, packet, mock->lengths[index % MOCK_RECEIVES]);
}

void require_setup(struct mock *mock, uint32_t eager_size, uint32_t ack)
{
	let("eager_size", eager_size);
	let("setup_ack", ack);
	let("ldbl_size", sizeof(long double));
	let("ldbl_digits", LDBL_MANT_DIG);
	/* Each domain has its own. */
	field_named("scratch", strlen("scratch"))->known = false;
	field_named("scratch_rkey", strlen("scratch_rkey"))->known = false;
	require_packet(mock, 0,
		       "0c 00 0000 {setup_ack:4}" ZERO
		       "{eager_size:4} 00 {ldbl_size:1} {ldbl_digits:1} 00 "
		       "{scratch:8} {scratch_rkey:4} 00000000");
}
