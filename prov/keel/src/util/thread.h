/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting a thread of keel's own, and making sure that it gets a CPU. */
#ifndef KEEL_UTIL_THREAD_H
#define KEEL_UTIL_THREAD_H

#include <pthread.h>

/*
 * The thread blocks all signals but those that its own faults raise. Linux kills the process if one
 * of those is blocked, and skips the application's handler. Returns 0 or -errno.
 */
int keel_thread_start(pthread_t *thread, const char *name, void *(*run)(void *));

/*
 * If the caller is a real-time thread, which may spin on the one CPU that both have, this gives
 * `thread` a higher priority, or else other CPUs.
 */
void keel_thread_keep_runnable(pthread_t thread);

#endif
