/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Descriptors that a child of fork() closes. A socket that lived on in the child would keep its
 * name, and hide the parent's death from its peer. Any thread may call these.
 */
#ifndef KEEL_UTIL_PRIVATE_FD_H
#define KEEL_UTIL_PRIVATE_FD_H

#include "util/list.h"

struct keel_private_fd {
	int fd; /* -1 unless it is open */
	struct keel_list node;
};

/* Holds fork() off until keel_private_fd_adopt(), which must follow the call that opens. */
void keel_private_fd_prepare(void);
/* Takes that call's result. Returns 0, or its negative errno. */
int keel_private_fd_adopt(struct keel_private_fd *private, int fd);
/* Does nothing if it is not open. */
void keel_private_fd_close(struct keel_private_fd *private);

#endif
