/* SPDX-License-Identifier: BSD-2-Clause */
/* Limits and usage of the process. Set limits before any libfabric call: threads inherit them. */
#ifndef FABTESTS_PROCESS_H
#define FABTESTS_PROCESS_H

#include <stddef.h>
#include <sys/syscall.h>

/* As for an ordinary user. */
void limit_locked_memory(size_t bytes);

/* As a container's seccomp profile does. This holds for threads that exist already, too. */
void refuse_system_call(int number);

size_t heap_in_use(void);
size_t pinned_bytes(void);
/* The count includes a few of this call's own, so compare two counts. */
size_t count_descriptors(void);

#endif
