/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/control.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/log.h"
#include "util/proc.h"
#include "util/thread.h"

enum {
	EXIT_WAIT_SECONDS = 2
};

static struct {
	pthread_mutex_t lifecycle; /* starting and stopping; taken before `dispatch` */
	pthread_mutex_t dispatch;  /* held while a watch runs */
	pthread_t thread;
	bool running;
	pid_t pid; /* of the process that has the thread */
	unsigned int watches;
	atomic_uint removals; /* changes when a watch is removed */
	int epoll_fd;
	int stop_fd;
} control = { .lifecycle = PTHREAD_MUTEX_INITIALIZER, .dispatch = PTHREAD_MUTEX_INITIALIZER };

static void *run(void *unused)
{
	for (;;) {
		unsigned int removals = atomic_load(&control.removals);
		struct epoll_event event;
		struct keel_watch *watch;

		if (epoll_wait(control.epoll_fd, &event, 1, -1) != 1) {
			if (errno == EINTR)
				continue;
			keel_warn(CORE, "the control thread stops, and no connection can be made: "
					"the application closed a descriptor of keel's");
			return NULL;
		}
		watch = event.data.ptr;
		if (!watch)
			return NULL;
		pthread_mutex_lock(&control.dispatch);
		/* The watch may be gone. If it is not, epoll reports it again. */
		if (removals == atomic_load(&control.removals))
			watch->ready(watch);
		pthread_mutex_unlock(&control.dispatch);
	}
}

static void close_descriptors(void)
{
	if (control.stop_fd >= 0)
		close(control.stop_fd);
	if (control.epoll_fd >= 0)
		close(control.epoll_fd);
	control.running = false;
}

/* The child has no thread, and must leave the parent's epoll set alone. It may start its own. */
static void forget_in_child(void)
{
	if (control.running)
		close_descriptors();
	control.watches = 0;
	pthread_mutex_init(&control.lifecycle, NULL);
	pthread_mutex_init(&control.dispatch, NULL);
}

static int start(void)
{
	static bool has_fork_handler; /* under the lifecycle lock */
	struct epoll_event stop_event = { .events = EPOLLIN };
	int ret;

	if (!has_fork_handler)
		has_fork_handler = !pthread_atfork(NULL, NULL, forget_in_child);
	control.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	control.stop_fd = eventfd(0, EFD_CLOEXEC);
	if (control.epoll_fd < 0 || control.stop_fd < 0 ||
	    epoll_ctl(control.epoll_fd, EPOLL_CTL_ADD, control.stop_fd, &stop_event))
		ret = keel_errno();
	else
		ret = keel_thread_start(&control.thread, "keel-control", run);
	if (ret) {
		keel_warn(CORE, "cannot start the control thread: %s%s", fi_strerror(-ret),
			  ret == -EAGAIN ? "; check `ulimit -u`, and the cgroup's pids.max"
					 : keel_descriptor_advice(ret));
		close_descriptors();
		return ret;
	}
	control.running = true;
	control.pid = getpid();
	return 0;
}

static void stop_if_unused(void)
{
	if (!control.running || control.watches)
		return;
	eventfd_write(control.stop_fd, 1);
	pthread_join(control.thread, NULL);
	close_descriptors();
}

int keel_watch_add(struct keel_watch *watch, int fd, void (*ready)(struct keel_watch *watch))
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };
	int ret;

	if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK))
		return keel_errno();
	pthread_mutex_lock(&control.lifecycle);
	ret = control.running ? 0 : start();
	if (!ret) {
		/* Taking the lock makes the caller's setup visible to the thread. */
		pthread_mutex_lock(&control.dispatch);
		if (epoll_ctl(control.epoll_fd, EPOLL_CTL_ADD, fd, &event)) {
			ret = keel_errno();
		} else {
			*watch = (struct keel_watch){ .fd = fd, .ready = ready };
			control.watches++;
		}
		pthread_mutex_unlock(&control.dispatch);
		stop_if_unused();
	}
	pthread_mutex_unlock(&control.lifecycle);
	return ret;
}

void keel_watch_remove(struct keel_watch *watch)
{
	if (!watch->ready)
		return;
	pthread_mutex_lock(&control.lifecycle);
	pthread_mutex_lock(&control.dispatch);
	if (control.running && !epoll_ctl(control.epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL))
		control.watches--;
	atomic_fetch_add(&control.removals, 1);
	watch->ready = NULL;
	pthread_mutex_unlock(&control.dispatch);
	stop_if_unused();
	pthread_mutex_unlock(&control.lifecycle);
}

void keel_watch_mute(struct keel_watch *watch, bool muted)
{
	/* One-shot, because epoll reports a hang-up even to those who ask for nothing. */
	struct epoll_event event = { .events = muted ? EPOLLONESHOT : EPOLLIN, .data.ptr = watch };

	epoll_ctl(control.epoll_fd, EPOLL_CTL_MOD, watch->fd, &event);
}

/* The caller may hold a reactor's lock, so it cannot wait for this one. */
void keel_control_keep_runnable(void)
{
	if (pthread_mutex_trylock(&control.lifecycle))
		return;
	if (control.running)
		keel_thread_keep_runnable(control.thread);
	pthread_mutex_unlock(&control.lifecycle);
}

void keel_control_shutdown(void)
{
	struct timespec deadline;

	if (pthread_mutex_trylock(&control.lifecycle))
		return;
	/* A child that was made without fork handlers shares `stop_fd` with its parent. */
	if (control.running && control.pid == getpid()) {
		/* If exit() interrupted a call of keel's, the thread may wait for ever. */
		clock_gettime(CLOCK_REALTIME, &deadline);
		deadline.tv_sec += EXIT_WAIT_SECONDS;
		eventfd_write(control.stop_fd, 1);
		if (!pthread_timedjoin_np(control.thread, NULL, &deadline))
			close_descriptors();
	}
	pthread_mutex_unlock(&control.lifecycle);
}
