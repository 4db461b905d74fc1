/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/memo.h"

#include <string.h>

#include "util/compiler.h"

static char *slot_at(const struct keel_memo *memo, size_t index)
{
	return memo->slots + index % KEEL_MEMO_SLOTS * (memo->key_size + memo->value_size);
}

bool keel_memo_get(struct keel_memo *memo, const void *key, void *value)
{
	bool found = false;

	if (pthread_mutex_trylock(&memo->lock))
		return false;
	for (size_t i = 0; i < keel_min(memo->stored, KEEL_MEMO_SLOTS) && !found; i++) {
		found = !memcmp(slot_at(memo, i), key, memo->key_size);
		if (found)
			memcpy(value, slot_at(memo, i) + memo->key_size, memo->value_size);
	}
	pthread_mutex_unlock(&memo->lock);
	return found;
}

void keel_memo_put(struct keel_memo *memo, const void *key, const void *value)
{
	char *slot;

	if (pthread_mutex_trylock(&memo->lock))
		return;
	slot = slot_at(memo, memo->stored++);
	memcpy(slot, key, memo->key_size);
	memcpy(slot + memo->key_size, value, memo->value_size);
	pthread_mutex_unlock(&memo->lock);
}
