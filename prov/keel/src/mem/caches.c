/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/caches.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#include "mem/watcher.h"
#include "nic/control.h"
#include "nic/fork.h"
#include "nic/limits.h"
#include "util/log.h"

static struct {
	pthread_mutex_t lifecycle; /* taken before the control thread's locks */
	pthread_mutex_t lock;	   /* of the list; taken after a domain's, before a cache's */
	struct keel_list list;
	unsigned int users;
	struct keel_watch journal_watch;
	atomic_int failure; /* of the last start: a negative errno */
} caches = { .lifecycle = PTHREAD_MUTEX_INITIALIZER,
	     .lock = PTHREAD_MUTEX_INITIALIZER,
	     .list = { &caches.list, &caches.list } };

unsigned int keel_caches_generation;

static void sweep_all(struct keel_watch *watch)
{
	struct keel_cache *cache;
	eventfd_t count;

	eventfd_read(watch->fd, &count);
	pthread_mutex_lock(&caches.lock);
	keel_list_for_each(cache, &caches.list, node)
		keel_cache_evict(cache, 0);
	pthread_mutex_unlock(&caches.lock);
}

/* The regions are the parent's. Domains that the child opens get a watcher of their own. */
static void forget_in_child(void)
{
	keel_watcher_forget_in_child();
	pthread_mutex_init(&caches.lifecycle, NULL);
	pthread_mutex_init(&caches.lock, NULL);
	keel_list_init(&caches.list);
	caches.users = 0;
	keel_caches_generation++;
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, keel_watcher_note_fork, forget_in_child);
}

static int start(void)
{
	int ret = keel_fork_allows_lasting_pins() ? keel_watcher_start() : -ECHILD;

	if (ret < 0)
		return ret;
	ret = keel_watch_add(&caches.journal_watch, ret, sweep_all);
	if (ret)
		keel_watcher_stop();
	return ret;
}

static int add(struct keel_cache *cache, size_t max_bytes, size_t max_entries)
{
	int ret = caches.users ? 0 : start();

	if (ret)
		return ret;
	keel_cache_init(cache, max_bytes, max_entries);
	cache->generation = keel_caches_generation;
	caches.users++;
	pthread_mutex_lock(&caches.lock);
	keel_list_append(&caches.list, &cache->node);
	pthread_mutex_unlock(&caches.lock);
	return 0;
}

bool keel_caches_open(struct keel_cache *cache, size_t max_bytes, size_t max_entries)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int ret;

	pthread_once(&once, prepare_for_fork);
	keel_limits_set_reclaim(keel_caches_reclaim);
	pthread_mutex_lock(&caches.lifecycle);
	ret = add(cache, max_bytes, max_entries);
	pthread_mutex_unlock(&caches.lifecycle);
	if (ret)
		caches.failure = ret;
	return !ret;
}

static const char *describe_failure(int error)
{
	switch (error) {
	case -ECHILD:
		return "libibverbs has to guard forks here, or cannot tell; use rdma-core 35 and "
		       "Linux 5.19 or later, and unset RDMAV_FORK_SAFE";
	case -EOPNOTSUPP:
		return "this kernel can replace a pinned page unreported; use Linux 5.19 (6.10 on "
		       "arm64) or later, RHEL 9.2, or RHEL 8.10 with no swap";
	case -EPERM:
	case -ENOSYS:
		return "userfaultfd is refused; allow it in the seccomp profile";
	case -ENOENT:
		return "/proc is missing; mount it";
	default:
		return fi_strerror(-error);
	}
}

void keel_caches_explain_absence(void)
{
	static atomic_bool explained;

	if (!explained && !atomic_exchange(&explained, true))
		keel_warn(MR,
			  "no registration cache, so each large transfer with no descriptor is "
			  "copied or registered: %s",
			  describe_failure(caches.failure));
}

void keel_caches_close(struct keel_cache *cache)
{
	pthread_mutex_lock(&caches.lifecycle);
	pthread_mutex_lock(&caches.lock);
	keel_list_remove(&cache->node);
	pthread_mutex_unlock(&caches.lock);
	keel_cache_destroy(cache);
	if (!--caches.users) {
		keel_watch_remove(&caches.journal_watch);
		keel_watcher_stop();
	}
	pthread_mutex_unlock(&caches.lifecycle);
}

bool keel_caches_reclaim(size_t bytes)
{
	struct keel_cache *cache;
	size_t freed = 0;

	pthread_mutex_lock(&caches.lock);
	keel_list_for_each(cache, &caches.list, node) {
		if (freed < bytes)
			freed += keel_cache_evict(cache, bytes - freed);
	}
	pthread_mutex_unlock(&caches.lock);
	return freed;
}

void keel_caches_shutdown(void)
{
	if (pthread_mutex_trylock(&caches.lifecycle))
		return;
	keel_watcher_halt();
	pthread_mutex_unlock(&caches.lifecycle);
}
