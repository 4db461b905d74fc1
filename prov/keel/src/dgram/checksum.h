/* SPDX-License-Identifier: BSD-2-Clause */
/* RFC 1071's Internet checksum. Words are summed as they lie in memory, so need no swapping. */
#ifndef KEEL_DGRAM_CHECKSUM_H
#define KEEL_DGRAM_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

/* The ones'-complement sum of any bytes, with the best instructions that the CPU has. */
uint16_t keel_sum(const void *bytes, size_t len);
/* The sum of `len` bytes from `offset` in a vector. */
uint16_t keel_sum_vector(const struct iovec *iov, size_t count, size_t offset, size_t len);
/* keel_sum() without vector instructions. */
uint16_t keel_sum_portable(const void *bytes, size_t len);

static inline uint16_t keel_sum_fold(uint64_t sum)
{
	sum = (sum & 0xffffffff) + (sum >> 32);
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)((sum & 0xffff) + (sum >> 16));
}

#endif
