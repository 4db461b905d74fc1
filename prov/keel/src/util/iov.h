/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies between a flat buffer and a vector of segments. */
#ifndef KEEL_UTIL_IOV_H
#define KEEL_UTIL_IOV_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "util/compiler.h"

/* The most segments in one operation, on the local and on the remote side. */
#define KEEL_IOV_LIMIT 4

/* The sum of the lengths, or -FI_EINVAL for more than `limit` segments or an impossible one. */
ssize_t keel_iov_check(const struct iovec *iov, size_t count, size_t limit);

/* The bytes from `offset` to the end of their segment. Empty if the vector is not that long. */
struct iovec keel_iov_at(const struct iovec *iov, size_t count, size_t offset);

/* Both copy `len` bytes, starting at `offset` in the vector, and stop at its end. */
void keel_iov_gather(void *to, const struct iovec *iov, size_t count, size_t offset, size_t len);
void keel_iov_scatter(const struct iovec *iov, size_t count, size_t offset, const void *from,
		      size_t len);

/* Takes `len` bytes off the front. Segments that are used up stay, empty. */
void keel_iov_advance(struct iovec *iov, size_t count, size_t len);

/* Shortens the segments to `len` bytes in all. */
static inline void keel_iov_truncate(struct iovec *iov, size_t count, size_t len)
{
	for (size_t i = 0; i < count; i++) {
		iov[i].iov_len = keel_min(iov[i].iov_len, len);
		len -= iov[i].iov_len;
	}
}

/* Copies the vector itself. With no segments, `from` may be NULL. */
static inline void keel_iov_copy(struct iovec *to, const struct iovec *from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] = from[i];
}

/* Only an empty buffer may be NULL. */
static inline bool keel_is_buffer(const void *buf, size_t len)
{
	if (likely(buf))
		return true;
	return !len;
}

/*
 * One comparison for a fast path. It rejects NULL with a length, and a length above SSIZE_MAX. It
 * also rejects a valid buffer whose length exceeds its address, so false proves nothing.
 */
static inline bool keel_is_surely_buffer(const void *buf, size_t len)
{
	if (likely(len <= (uintptr_t)buf))
		return true;
	return false;
}

/* The commonest short lengths, which keel_copy() handles without a call. */
static inline bool keel_copy_is_short(size_t len)
{
	return len >= sizeof(uint64_t) && len <= 2 * sizeof(uint64_t);
}

/* memcpy() that takes NULL with no bytes. */
static inline void keel_copy(void *to, const void *from, size_t len)
{
	const size_t word = sizeof(uint64_t);

	if (keel_copy_is_short(len)) {
		memcpy(to, from, word);
		memcpy((char *)to + len - word, (const char *)from + len - word, word);
	} else if (len) {
		memcpy(to, from, len);
	}
}

#endif
