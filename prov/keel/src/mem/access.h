/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether the CPU can copy memory that is not pinned. Any thread may ask. */
#ifndef KEEL_MEM_ACCESS_H
#define KEEL_MEM_ACCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

/*
 * For `len` bytes of a vector, from `offset`, by a system call. If it cannot, the log says which
 * bytes and why. With `for_writing`, nothing else may be writing those bytes.
 */
bool keel_iov_is_accessible(const struct iovec *iov, size_t count, size_t offset, size_t len,
			    bool for_writing);

/* False for memory that the kernel cannot pin by itself, such as a GPU's. It logs nothing. */
bool keel_is_host_memory(void *addr);

#endif
