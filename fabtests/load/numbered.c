/* SPDX-License-Identifier: BSD-2-Clause */
#include "numbered.h"

#include <string.h>

#include "../common/check.h"

/* Message N begins N bytes into the source's noise. */
#define DISTINCT 60013

struct buffer numbered_source(struct node *node)
{
	return new_buffer(node, .len = DISTINCT + RENDEZVOUS_LEN, .seed = 1);
}

struct buffer numbered(struct buffer source, size_t number, size_t len)
{
	return slice(source, number % DISTINCT, len);
}

void require_numbered(struct buffer in, struct buffer source, size_t number, size_t len)
{
	if (memcmp(in.data, numbered(source, number, len).data, len) != 0)
		fail("the %zu bytes received are not message %zu", len, number);
}

size_t mixed_len(size_t number)
{
	static const size_t lens[] = { TINY_LEN, TINY_LEN,	  EAGER_LEN, TINY_LEN,
				       TINY_LEN, EAGER_LIMIT + 1, TINY_LEN };

	return lens[number % ARRAY_SIZE(lens)];
}
