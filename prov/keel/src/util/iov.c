/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/iov.h"

#include <limits.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "util/compiler.h"

ssize_t keel_iov_check(const struct iovec *iov, size_t count, size_t limit)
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

struct iovec keel_iov_at(const struct iovec *iov, size_t count, size_t offset)
{
	for (size_t i = 0; i < count; i++) {
		if (offset < iov[i].iov_len)
			return (struct iovec){ (char *)iov[i].iov_base + offset,
					       iov[i].iov_len - offset };
		offset -= iov[i].iov_len;
	}
	return (struct iovec){ NULL, 0 };
}

KEEL_INLINE void copy(const struct iovec *iov, size_t count, size_t offset, char *flat, size_t len,
		      bool gather)
{
	for (size_t done = 0; done < len;) {
		struct iovec piece = keel_iov_at(iov, count, offset + done);
		size_t step = keel_min(piece.iov_len, len - done);

		if (!piece.iov_base)
			return;
		if (gather)
			memcpy(flat + done, piece.iov_base, step);
		else
			memcpy(piece.iov_base, flat + done, step);
		done += step;
	}
}

void keel_iov_advance(struct iovec *iov, size_t count, size_t len)
{
	for (size_t i = 0; i < count && len; i++) {
		size_t taken = keel_min(iov[i].iov_len, len);

		if (taken)
			iov[i] = (struct iovec){ (char *)iov[i].iov_base + taken,
						 iov[i].iov_len - taken };
		len -= taken;
	}
}

void keel_iov_gather(void *to, const struct iovec *iov, size_t count, size_t offset, size_t len)
{
	copy(iov, count, offset, to, len, true);
}

void keel_iov_scatter(const struct iovec *iov, size_t count, size_t offset, const void *from,
		      size_t len)
{
	copy(iov, count, offset, (char *)from, len, false);
}
