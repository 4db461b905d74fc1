/* SPDX-License-Identifier: BSD-2-Clause */
/* Sealed memfds, which leave nothing in any file system. These return 0 or a negative errno. */
#ifndef KEEL_TRANSPORT_SHM_MEMORY_H
#define KEEL_TRANSPORT_SHM_MEMORY_H

#include "util/private_fd.h"

/* Its pages are allocated now, so that a shortage is an error and no SIGBUS. */
int keel_shm_memory_create(struct keel_private_fd *memfd, const char *name, size_t size,
			   void **addr);
/* Maps a peer's, read-only below `writable_from`. -FI_EINVAL if it could shrink, or is short. */
int keel_shm_memory_map(int fd, size_t size, size_t writable_from, void **addr);
/* Takes NULL. */
void keel_shm_memory_unmap(const void *addr, size_t size);

#endif
