/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting a thread of keel's own. */
#ifndef KEEL_UTIL_THREAD_H
#define KEEL_UTIL_THREAD_H

#include <pthread.h>
#include <signal.h>

/* The thread blocks every signal: those are for the application. Returns 0 or -errno. */
static inline int keel_thread_start(pthread_t *thread, const char *name, void *(*run)(void *))
{
	sigset_t all, previous;
	int ret;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	ret = pthread_create(thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (!ret)
		pthread_setname_np(*thread, name);
	return -ret;
}

#endif
