/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/exit.h"

#include <pthread.h>
#include <unistd.h>

#include "core/deferred.h"

static struct {
	pthread_mutex_t lock; /* taken before a domain's */
	struct keel_list hooks;
	_Atomic pid_t
		owner; /* a child has copies of its parent's endpoints, and leaves them alone */
} process = { PTHREAD_MUTEX_INITIALIZER, { &process.hooks, &process.hooks }, 0 };

static void forget_in_child(void)
{
	pthread_mutex_init(&process.lock, NULL);
	keel_list_init(&process.hooks);
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

void keel_exit_add(struct keel_exit_hook *hook, struct keel_ep *ep,
		   void (*stop)(struct keel_ep *ep), void (*linger)(struct keel_ep *ep))
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	*hook = (struct keel_exit_hook){ .ep = ep, .stop = stop, .linger = linger };
	pthread_once(&once, prepare_for_fork);
	pthread_mutex_lock(&process.lock);
	process.owner = getpid();
	keel_list_append(&process.hooks, &hook->node);
	pthread_mutex_unlock(&process.lock);
}

void keel_exit_remove(struct keel_exit_hook *hook)
{
	if (!hook->ep)
		return;
	pthread_mutex_lock(&process.lock);
	keel_list_remove(&hook->node);
	pthread_mutex_unlock(&process.lock);
}

/* False if exit() may have interrupted a call of keel's on this thread, as a signal handler can. */
static bool call_locked(struct keel_ep *ep, void (*call)(struct keel_ep *ep))
{
	if (!keel_lock_comes_free(&ep->worker->reactor.lock))
		return false;
	keel_worker_lock_slow(ep->worker);
	keel_deferred_forget_all(ep->worker);
	if (ep->enabled)
		call(ep);
	keel_worker_unlock_slow(ep->worker);
	return true;
}

void keel_exit_run_hooks(void)
{
	struct keel_exit_hook *hook;
	struct timespec deadline;
	bool safe = true;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	if (process.owner != getpid() || pthread_mutex_timedlock(&process.lock, &deadline))
		return;
	keel_list_for_each(hook, &process.hooks, node)
		safe = safe && call_locked(hook->ep, hook->stop);
	keel_list_for_each(hook, &process.hooks, node)
		safe = safe && call_locked(hook->ep, hook->linger);
	pthread_mutex_unlock(&process.lock);
}
