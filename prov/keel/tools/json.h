/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes one JSON value, as one line of stdout. `key` is NULL at the top and in an array. */
#ifndef KEELCTL_JSON_H
#define KEELCTL_JSON_H

#include <stdbool.h>
#include <stdint.h>

/* It starts zeroed. */
struct json {
	unsigned int depth;
	bool needs_comma;
};

void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
/* NULL and "" are written as null, and a byte that is not UTF-8 as U+FFFD. */
void json_string(struct json *json, const char *key, const char *text);
/* Words between commas, of up to 255 bytes in all, as an array. */
void json_words(struct json *json, const char *key, const char *words);
void json_number(struct json *json, const char *key, uint64_t number);
void json_number_or_null(struct json *json, const char *key, bool known, uint64_t number);
void json_bool(struct json *json, const char *key, bool truth);

#endif
