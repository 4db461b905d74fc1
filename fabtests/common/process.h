/* SPDX-License-Identifier: BSD-2-Clause */
/* The test's process. Threads inherit its restrictions, so they precede any libfabric call. */
#ifndef FABTESTS_PROCESS_H
#define FABTESTS_PROCESS_H

#include <stddef.h>

/* As for an ordinary user. */
void limit_locked_memory(size_t bytes);

/* As a container's seccomp profile does. */
void refuse_userfaultfd(void);

size_t heap_in_use(void);
size_t pinned_bytes(void);
/* It includes a few of its own, so only differences mean anything. */
size_t count_descriptors(void);

#endif
