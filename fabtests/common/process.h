/* SPDX-License-Identifier: BSD-2-Clause */
/* Restrictions on the test's process. Threads inherit them, so they precede any libfabric call. */
#ifndef FABTESTS_PROCESS_H
#define FABTESTS_PROCESS_H

#include <stddef.h>

/* As for an ordinary user. */
void limit_locked_memory(size_t bytes);

/* As a container's seccomp profile does. */
void refuse_userfaultfd(void);

#endif
