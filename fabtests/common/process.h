/* SPDX-License-Identifier: BSD-2-Clause */
/* Limits and usage of the process. Set limits before any libfabric call: threads inherit them. */
#ifndef FABTESTS_PROCESS_H
#define FABTESTS_PROCESS_H

#include <stddef.h>

/* As for an ordinary user. */
void limit_locked_memory(size_t bytes);

/* As a container's seccomp profile does. */
void refuse_userfaultfd(void);

size_t heap_in_use(void);
size_t pinned_bytes(void);
/* The count includes a few of this call's own, so compare two counts. */
size_t count_descriptors(void);

#endif
