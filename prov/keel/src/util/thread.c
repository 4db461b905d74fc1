/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/thread.h"

#include <sched.h>
#include <signal.h>

#include "util/compiler.h"

/* An ordinary thread still gets the share that Linux withholds from real-time ones. */
static void move_aside(pthread_t thread)
{
	cpu_set_t own, others;

	pthread_setschedparam(thread, SCHED_OTHER, &(struct sched_param){ 0 });
	if (sched_getaffinity(0, sizeof(own), &own))
		CPU_ZERO(&own);
	CPU_ZERO(&others);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &own))
			CPU_SET(cpu, &others);
	}
	/* Linux leaves out those beyond the cpuset, and changes nothing if none remains. */
	pthread_setaffinity_np(thread, sizeof(others), &others);
}

void keel_thread_keep_runnable(pthread_t thread)
{
	int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK, its_policy;
	struct sched_param own, its;

	if ((policy != SCHED_FIFO && policy != SCHED_RR) || sched_getparam(0, &own))
		return;
	if (!pthread_getschedparam(thread, &its_policy, &its) &&
	    its.sched_priority > own.sched_priority)
		return;
	own.sched_priority++;
	if (pthread_setschedparam(thread, policy, &own))
		move_aside(thread);
}

int keel_thread_start(pthread_t *thread, const char *name, void *(*run)(void *))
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
	if (ret)
		return -ret;
	pthread_setname_np(*thread, name);
	keel_thread_keep_runnable(*thread);
	return 0;
}
