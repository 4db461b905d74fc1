/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/iov.h"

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

void keel_iov_gather_any(void *to, const struct iovec *iov, size_t count, size_t offset, size_t len)
{
	copy(iov, count, offset, to, len, true);
}

void keel_iov_scatter_any(const struct iovec *iov, size_t count, size_t offset, const void *from,
			  size_t len)
{
	copy(iov, count, offset, (char *)from, len, false);
}
