/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies between a flat buffer and a vector of segments. */
#ifndef KEEL_UTIL_IOV_H
#define KEEL_UTIL_IOV_H

#include <limits.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "util/compiler.h"

/* The most segments in one operation, on the local and on the remote side. */
#define KEEL_IOV_LIMIT 4
/* On request, an endpoint that gives its segments straight to the adapter takes up to so many. */
#define KEEL_MOST_SGES 64

/* The bytes from `offset` to the end of their segment. Empty if the vector is not that long. */
static inline struct iovec keel_iov_at(const struct iovec *iov, size_t count, size_t offset)
{
	for (size_t i = 0; i < count; i++) {
		if (likely(offset < iov[i].iov_len))
			return (struct iovec){ (char *)iov[i].iov_base + offset,
					       iov[i].iov_len - offset };
		offset -= iov[i].iov_len;
	}
	return (struct iovec){ NULL, 0 };
}

/* For keel_iov_gather() and keel_iov_scatter(). */
void keel_iov_gather_any(void *to, const struct iovec *iov, size_t count, size_t offset,
			 size_t len);
void keel_iov_scatter_any(const struct iovec *iov, size_t count, size_t offset, const void *from,
			  size_t len);

/* Takes `len` bytes off the front. Segments that are used up stay, empty. */
void keel_iov_advance(struct iovec *iov, size_t count, size_t len);

/* The sum of the lengths, or -FI_EINVAL for more than `limit` segments or an impossible one. */
static inline ssize_t keel_iov_check(const struct iovec *iov, size_t count, size_t limit)
{
	size_t total = 0;

	if (count > limit || (count && !iov))
		return -FI_EINVAL;
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len > SSIZE_MAX - total || (iov[i].iov_len && !iov[i].iov_base))
			return -FI_EINVAL;
		total += iov[i].iov_len;
	}
	return (ssize_t)total;
}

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

/* A payload this short fits one block of a WQE, behind any header. */
#define KEEL_TINY_SIZE 16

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

/* The same for up to 64 bytes, with no call. */
KEEL_INLINE void keel_copy_tiny(char *to, const char *from, size_t len)
{
	if (likely(keel_copy_is_short(len))) {
		keel_copy(to, from, len);
	} else if (len > 32) {
		memcpy(to, from, 32);
		memcpy(to + len - 32, from + len - 32, 32);
	} else if (len > 16) {
		memcpy(to, from, 16);
		memcpy(to + len - 16, from + len - 16, 16);
	} else if (len >= 4) {
		memcpy(to, from, 4);
		memcpy(to + len - 4, from + len - 4, 4);
	} else if (len) {
		to[0] = from[0];
		to[len / 2] = from[len / 2];
		to[len - 1] = from[len - 1];
	}
}

/* Both copy `len` bytes, starting at `offset` in the vector, and stop at its end. */
static inline void keel_iov_gather(void *to, const struct iovec *iov, size_t count, size_t offset,
				   size_t len)
{
	if (count && !offset && len <= iov->iov_len)
		keel_copy(to, iov->iov_base, len);
	else
		keel_iov_gather_any(to, iov, count, offset, len);
}

static inline void keel_iov_scatter(const struct iovec *iov, size_t count, size_t offset,
				    const void *from, size_t len)
{
	if (count && !offset && len <= iov->iov_len)
		keel_copy(iov->iov_base, from, len);
	else
		keel_iov_scatter_any(iov, count, offset, from, len);
}

#endif
