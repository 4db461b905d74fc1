/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting a thread of keel's own. */
#ifndef KEEL_UTIL_THREAD_H
#define KEEL_UTIL_THREAD_H

#include <pthread.h>
#include <signal.h>

#include "util/compiler.h"

/*
 * The thread blocks all signals but those that its own faults raise. Linux kills the process if one
 * of those is blocked, and skips the application's handler. Returns 0 or -errno.
 */
static inline int keel_thread_start(pthread_t *thread, const char *name, void *(*run)(void *))
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };
	sigset_t blocked, previous;
	int ret;

	sigfillset(&blocked);
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);
	pthread_sigmask(SIG_SETMASK, &blocked, &previous);
	ret = pthread_create(thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (!ret)
		pthread_setname_np(*thread, name);
	return -ret;
}

#endif
