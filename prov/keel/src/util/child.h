/* SPDX-License-Identifier: BSD-2-Clause */
/* A child process that the application does not see: no fork handler, no SIGCHLD, no wait(). */
#ifndef KEEL_UTIL_CHILD_H
#define KEEL_UTIL_CHILD_H

#include <stddef.h>
#include <sys/types.h>

/*
 * Calls `run` in a child that has only the descriptors in `keep`, and dies with the calling thread.
 * `run` may not allocate. Returns the child's id, or a negative errno.
 */
pid_t keel_child_start(void (*run)(void), const int *keep, size_t count);
void keel_child_kill(pid_t child);

#endif
