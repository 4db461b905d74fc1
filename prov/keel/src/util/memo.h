/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A few answers that are slow to get, kept for the life of the process. Any thread may call. A memo
 * never waits for its lock, so that a forked child cannot deadlock, and may forget at any time.
 */
#ifndef KEEL_UTIL_MEMO_H
#define KEEL_UTIL_MEMO_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#define KEEL_MEMO_SLOTS 32

struct keel_memo {
	pthread_mutex_t lock;
	size_t key_size, value_size;
	char *slots;   /* each a key and its value */
	size_t stored; /* in all; the oldest is replaced */
};

/* Keys are compared as bytes, so `key_type` must have no padding. */
#define KEEL_DEFINE_MEMO(name, key_type, value_type)                                         \
	static char name##_slots[KEEL_MEMO_SLOTS * (sizeof(key_type) + sizeof(value_type))]; \
	static struct keel_memo name = { PTHREAD_MUTEX_INITIALIZER, sizeof(key_type),        \
					 sizeof(value_type), .slots = name##_slots }

bool keel_memo_get(struct keel_memo *memo, const void *key, void *value);
void keel_memo_put(struct keel_memo *memo, const void *key, const void *value);

#endif
