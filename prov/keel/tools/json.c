/* SPDX-License-Identifier: BSD-2-Clause */
#include "json.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The length of the UTF-8 character that starts here, or 0 if none does. */
static int character_length(const unsigned char *text)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	uint32_t code;
	int length;

	if (*text < 0x80)
		return 1;
	if (*text < 0xc0 || *text >= 0xf8)
		return 0;
	length = 2 + (*text >= 0xe0) + (*text >= 0xf0);
	code = *text & (0x7f >> length);
	for (int i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

static void quote(const char *text)
{
	const unsigned char *at = (const unsigned char *)text;

	putchar('"');
	while (*at) {
		int length = character_length(at);

		if (!length)
			fputs("\\ufffd", stdout);
		else if (*at == '"' || *at == '\\')
			printf("\\%c", *at);
		else if (*at < ' ')
			printf("\\u%04x", *at);
		else
			fwrite(at, 1, length, stdout);
		at += length ? length : 1;
	}
	putchar('"');
}

static void begin_value(struct json *json, const char *key)
{
	if (json->needs_comma)
		putchar(',');
	json->needs_comma = true;
	if (key) {
		quote(key);
		putchar(':');
	}
}

static void write_word(struct json *json, const char *key, const char *word)
{
	begin_value(json, key);
	fputs(word, stdout);
}

void json_open(struct json *json, const char *key, char bracket)
{
	begin_value(json, key);
	putchar(bracket);
	json->depth++;
	json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
	putchar(bracket);
	json->needs_comma = --json->depth;
	if (!json->depth)
		putchar('\n');
}

void json_string(struct json *json, const char *key, const char *text)
{
	if (!text || !*text) {
		write_word(json, key, "null");
		return;
	}
	begin_value(json, key);
	quote(text);
}

void json_words(struct json *json, const char *key, const char *words)
{
	char copy[256], *rest = copy, *word;

	snprintf(copy, sizeof(copy), "%s", words);
	json_open(json, key, '[');
	while ((word = strsep(&rest, ","))) {
		if (*word)
			json_string(json, NULL, word);
	}
	json_close(json, ']');
}

void json_number(struct json *json, const char *key, uint64_t number)
{
	begin_value(json, key);
	printf("%" PRIu64, number);
}

void json_number_or_null(struct json *json, const char *key, bool known, uint64_t number)
{
	if (known)
		json_number(json, key, number);
	else
		write_word(json, key, "null");
}

void json_bool(struct json *json, const char *key, bool truth)
{
	write_word(json, key, truth ? "true" : "false");
}
