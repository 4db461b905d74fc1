/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"
#include "util/proc.h"

int keel_wait_check_type(enum fi_wait_obj type)
{
	if ((unsigned int)type <= FI_WAIT_POLLFD && type != FI_WAIT_MUTEX_COND)
		return 0;
	keel_info(CORE, "wait object %d is not supported; use FI_WAIT_UNSPEC or FI_WAIT_FD", type);
	return (unsigned int)type <= FI_WAIT_POLLFD ? -FI_ENOSYS : -FI_EINVAL;
}

static void run_signal(struct keel_task *task)
{
	keel_wait_signal(keel_container_of(task, struct keel_wait, signal));
}

int keel_wait_open(struct keel_wait *wait, struct keel_worker *worker, enum fi_wait_obj type)
{
	struct epoll_event readable = { .events = EPOLLIN };
	int ret = keel_wait_check_type(type);

	*wait = (struct keel_wait){ .type = type, .epoll_fd = -1, .event_fd = -1 };
	keel_task_init(&wait->signal, run_signal);
	if (ret || type == FI_WAIT_NONE)
		return ret;
	wait->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	wait->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wait->epoll_fd < 0 || wait->event_fd < 0 ||
	    epoll_ctl(wait->epoll_fd, EPOLL_CTL_ADD, wait->event_fd, &readable) ||
	    epoll_ctl(wait->epoll_fd, EPOLL_CTL_ADD, worker->poller.fd, &readable)) {
		ret = keel_explain_descriptor("a wait object");
		keel_wait_close(wait, worker);
	}
	/* The application may poll the descriptor from the start, before any fi_trywait(). */
	wait->armed = type == FI_WAIT_FD || type == FI_WAIT_POLLFD || type == FI_WAIT_SET;
	return ret;
}

void keel_wait_close(struct keel_wait *wait, struct keel_worker *worker)
{
	keel_worker_lock_slow(worker);
	keel_task_cancel(&wait->signal);
	keel_worker_unlock_slow(worker);
	if (wait->epoll_fd >= 0)
		close(wait->epoll_fd);
	if (wait->event_fd >= 0)
		close(wait->event_fd);
}

int keel_wait_include(struct keel_wait *whole, const struct keel_wait *part)
{
	struct epoll_event readable = { .events = EPOLLIN };

	if (whole->type == FI_WAIT_NONE ||
	    !epoll_ctl(whole->epoll_fd, EPOLL_CTL_ADD, part->epoll_fd, &readable))
		return 0;
	return keel_explain_descriptor("a wait object");
}

static int get_pollfds(int fd, struct fi_wait_pollfd *fds)
{
	bool fits = fds->nfds && fds->fd;

	fds->change_index = 0;
	fds->nfds = 1;
	if (fits)
		*fds->fd = (struct pollfd){ .fd = fd, .events = POLLIN };
	return fits ? 0 : -FI_ETOOSMALL;
}

int keel_wait_fd_control(enum fi_wait_obj type, int fd, int command, void *arg)
{
	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!arg)
		return -FI_EINVAL;
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)arg =
			type == FI_WAIT_NONE || type == FI_WAIT_POLLFD ? type : FI_WAIT_FD;
	else if (type == FI_WAIT_NONE)
		return -FI_ENODATA;
	else if (type == FI_WAIT_POLLFD)
		return get_pollfds(fd, arg);
	else
		*(int *)arg = fd;
	return 0;
}

int keel_wait_control(const struct keel_wait *wait, int command, void *arg)
{
	return keel_wait_fd_control(wait->type, wait->epoll_fd, command, arg);
}

void keel_wait_signal(struct keel_wait *wait)
{
	wait->armed = false;
	keel_task_cancel(&wait->signal);
	eventfd_write(wait->event_fd, 1);
}

void keel_wait_arm(struct keel_wait *wait, struct keel_worker *worker)
{
	eventfd_t unused;

	keel_poller_arm(&worker->poller);
	/* Do not clear the eventfd while a thread sleeps on it, perhaps for another threshold. */
	if (!wait->armed && !wait->watched) {
		eventfd_read(wait->event_fd, &unused);
		wait->armed = true;
	}
}

static int watch(struct keel_wait *wait, struct keel_worker *worker, int timeout)
{
	struct pollfd readable = { .fd = wait->epoll_fd, .events = POLLIN };
	int ready;

	wait->watched = true;
	keel_auto_progress_begin_sleep(&worker->auto_progress);
	keel_worker_unlock(worker);
	ready = poll(&readable, 1, timeout);
	keel_worker_lock(worker);
	wait->watched = false;
	keel_auto_progress_end_sleep(&worker->auto_progress);
	wait->wakeups++;
	if (wait->followers)
		syscall(SYS_futex, &wait->wakeups, FUTEX_WAKE_PRIVATE, INT_MAX);
	return ready < 0 ? -FI_EINTR : 0;
}

static int follow(struct keel_wait *wait, struct keel_worker *worker, int timeout)
{
	/* With no time limit, SA_RESTART would keep a signal from ending the sleep. */
	const struct timespec limit =
		keel_timespec((uint64_t)(timeout < 0 ? INT_MAX : timeout) * KEEL_MILLISECOND);
	uint32_t seen = wait->wakeups;
	bool interrupted;

	wait->followers++;
	keel_worker_unlock(worker);
	interrupted = syscall(SYS_futex, &wait->wakeups, FUTEX_WAIT_PRIVATE, seen, &limit) &&
		      errno == EINTR;
	keel_worker_lock(worker);
	wait->followers--;
	return interrupted ? -FI_EINTR : 0;
}

int keel_wait_sleep(struct keel_wait *wait, struct keel_worker *worker, uint64_t deadline)
{
	int timeout = keel_timeout_until(deadline);

	if (!timeout)
		return -FI_ETIMEDOUT;
	return wait->watched ? follow(wait, worker, timeout) : watch(wait, worker, timeout);
}
