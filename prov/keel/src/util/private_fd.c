/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/private_fd.h"

#include <pthread.h>
#include <unistd.h>

#include "util/log.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* no other lock is taken under it */
static struct keel_list open_fds = { &open_fds, &open_fds };

static void lock_fds(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_fds(void)
{
	pthread_mutex_unlock(&lock);
}

static void close_locked(struct keel_private_fd *private)
{
	keel_list_remove(&private->node);
	close(private->fd);
	private->fd = -1;
}

static void close_in_child(void)
{
	while (!keel_list_empty(&open_fds))
		close_locked(keel_container_of(open_fds.next, struct keel_private_fd, node));
	unlock_fds();
}

static void prepare_for_fork(void)
{
	pthread_atfork(lock_fds, unlock_fds, close_in_child);
}

void keel_private_fd_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_for_fork);
	lock_fds();
}

int keel_private_fd_adopt(struct keel_private_fd *private, int fd)
{
	int ret = fd < 0 ? keel_errno() : 0;

	private->fd = fd;
	if (!ret)
		keel_list_append(&open_fds, &private->node);
	unlock_fds();
	return ret;
}

void keel_private_fd_close(struct keel_private_fd *private)
{
	if (private->fd < 0)
		return;
	lock_fds();
	close_locked(private);
	unlock_fds();
}
