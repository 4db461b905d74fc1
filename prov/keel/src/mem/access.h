/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether the CPU can copy memory that the adapter cannot pin. It is slow, and any thread may ask.
 */
#ifndef KEEL_MEM_ACCESS_H
#define KEEL_MEM_ACCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

/* For `len` bytes of a vector, from `offset`. If it cannot, the log says which bytes and why. */
bool keel_iov_is_accessible(const struct iovec *iov, size_t count, size_t offset, size_t len,
			    bool for_writing);

#endif
