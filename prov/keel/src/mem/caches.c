/* SPDX-License-Identifier: BSD-2-Clause */
#include "config.h"

#include "mem/caches.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#include "mem/watcher.h"
#include "nic/control.h"
#include "nic/limits.h"
#include "util/log.h"

static struct {
	pthread_mutex_t lifecycle; /* taken before the control thread's locks */
	pthread_mutex_t lock;	   /* of the list; taken after a domain's, before a cache's */
	struct keel_list list;
	unsigned int users;
	unsigned int generation; /* of the process: a child's is one more */
	struct keel_watch journal_watch;
} caches = { .lifecycle = PTHREAD_MUTEX_INITIALIZER,
	     .lock = PTHREAD_MUTEX_INITIALIZER,
	     .list = { &caches.list, &caches.list } };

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
	caches.generation++;
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

/* If so, libibverbs marks registered pages MADV_DONTFORK, which would outlast a cached buffer. */
static bool verbs_guards_forks(void)
{
#if HAVE_DECL_IBV_IS_FORK_INITIALIZED
	return ibv_is_fork_initialized() == IBV_FORK_ENABLED;
#else
	return true;
#endif
}

static int start(void)
{
	int ret = verbs_guards_forks() ? -EOPNOTSUPP : keel_watcher_start();

	if (ret < 0)
		return ret;
	ret = keel_watch_add(&caches.journal_watch, ret, sweep_all);
	if (ret)
		keel_watcher_stop();
	return ret;
}

static int add(struct keel_cache *cache, size_t max_bytes, size_t max_entries)
{
	int ret = keel_cache_init(cache, max_bytes, max_entries);

	if (!ret && !caches.users)
		ret = start();
	if (ret) {
		keel_cache_destroy(cache);
		return ret;
	}
	cache->generation = caches.generation;
	caches.users++;
	pthread_mutex_lock(&caches.lock);
	keel_list_append(&caches.list, &cache->node);
	pthread_mutex_unlock(&caches.lock);
	return 0;
}

bool keel_caches_open(struct keel_cache *cache, size_t max_bytes, size_t max_entries)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static atomic_bool explained;
	int ret;

	pthread_once(&once, prepare_for_fork);
	keel_limits_set_reclaim(keel_caches_reclaim);
	pthread_mutex_lock(&caches.lifecycle);
	ret = add(cache, max_bytes, max_entries);
	pthread_mutex_unlock(&caches.lifecycle);
	if (ret && !atomic_exchange(&explained, true))
		keel_info(MR,
			  "no registration cache (%s), so each large transfer registers its "
			  "buffer; it needs Linux 5.18, rdma-core 35, /proc, and a seccomp "
			  "profile that allows userfaultfd",
			  fi_strerror(-ret));
	return !ret;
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

bool keel_caches_include(const struct keel_cache *cache)
{
	return cache->generation == caches.generation;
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
