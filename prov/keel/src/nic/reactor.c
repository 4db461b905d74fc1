/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/reactor.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "util/log.h"
#include "util/proc.h"

/* A timer that is later than this has not just waited for a CPU. */
#define OVERDUE (100 * KEEL_MILLISECOND)

/* Bounds the time under the lock, so that a storm of connections cannot starve the application. */
enum {
	EVENTS_PER_LOCK = 16
};

uint64_t keel_reactor_now(struct keel_reactor *reactor)
{
	uint64_t now = keel_now() - reactor->stalled, latest;

	if (!reactor->timers.first)
		return now;
	latest = keel_min(now, reactor->timers.first->key + OVERDUE);
	reactor->stalled += now - latest;
	return latest;
}

/* Setting the descriptor also clears it. */
static void set_alarm(struct keel_reactor *reactor)
{
	struct itimerspec alarm = { 0 };

	if (reactor->timers.first)
		alarm.it_value = keel_timespec(reactor->timers.first->key + reactor->stalled);
	timerfd_settime(reactor->timer_fd, TFD_TIMER_ABSTIME, &alarm, NULL);
}

void keel_timer_init(struct keel_timer *timer, void (*expired)(struct keel_timer *timer))
{
	*timer = (struct keel_timer){ .expired = expired };
}

static void start_at(struct keel_timer *timer, struct keel_reactor *reactor, uint64_t deadline)
{
	keel_timer_stop(timer);
	keel_heap_insert(&reactor->timers, &timer->node, deadline);
	if (reactor->timers.first == &timer->node && !reactor->running_timers)
		set_alarm(reactor);
}

void keel_timer_start(struct keel_timer *timer, struct keel_reactor *reactor, uint64_t delay)
{
	start_at(timer, reactor, keel_reactor_now(reactor) + delay);
}

void keel_timer_start_aligned(struct keel_timer *timer, struct keel_reactor *reactor,
			      uint64_t period)
{
	/* At least half of a period, so that two expiries are never close together. */
	uint64_t earliest = keel_reactor_now(reactor) + period / 2;

	start_at(timer, reactor, earliest + period - (earliest + reactor->stalled) % period);
}

/* In slices, so that a timeout does not pass the answer that waits among rdma_cm's events. */
static void run_timers(struct keel_watch *watch)
{
	struct keel_reactor *reactor = keel_container_of(watch, struct keel_reactor, timer_watch);
	uint64_t now, slice_end;

	keel_lock_slow(&reactor->lock);
	now = keel_reactor_now(reactor);
	slice_end = keel_now() + KEEL_REACTOR_SLICE;
	reactor->running_timers = true;
	while (reactor->timers.first && reactor->timers.first->key <= now) {
		struct keel_timer *timer =
			keel_container_of(reactor->timers.first, struct keel_timer, node);

		keel_timer_stop(timer);
		timer->expired(timer);
		if (keel_now() >= slice_end)
			break;
	}
	reactor->running_timers = false;
	set_alarm(reactor);
	keel_unlock_slow(&reactor->lock);
}

bool keel_reactor_call_unlocked(struct keel_reactor *reactor, const void *owner,
				void (*call)(void *), void *argument)
{
	reactor->caller = owner;
	pthread_mutex_lock(&reactor->in_call);
	keel_unlock_slow(&reactor->lock);
	call(argument);
	pthread_mutex_unlock(&reactor->in_call);
	keel_lock_slow(&reactor->lock);
	if (!reactor->caller)
		return false;
	reactor->caller = NULL;
	return true;
}

void keel_reactor_cancel_call(struct keel_reactor *reactor, const void *owner)
{
	if (reactor->caller != owner)
		return;
	reactor->caller = NULL;
	pthread_mutex_lock(&reactor->in_call);
	pthread_mutex_unlock(&reactor->in_call);
}

static bool run_cm_event(struct keel_reactor *reactor)
{
	uint8_t private_data[UINT8_MAX];
	struct rdma_cm_event *original, event;
	struct rdma_conn_param *param = &event.param.conn;
	struct keel_cm_sink *sink;

	if (rdma_get_cm_event(reactor->channel, &original))
		return false;
	event = *original;
	if (!param->private_data)
		param->private_data_len = 0;
	else
		memcpy(private_data, param->private_data, param->private_data_len);
	param->private_data = private_data;
	rdma_ack_cm_event(original);

	sink = event.event == RDMA_CM_EVENT_CONNECT_REQUEST ? event.listen_id->context
							    : event.id->context;
	sink->event(sink, &event);
	return true;
}

static void run_cm_events(struct keel_watch *watch)
{
	struct keel_reactor *reactor = keel_container_of(watch, struct keel_reactor, cm_watch);

	keel_lock_slow(&reactor->lock);
	for (int i = 0; i < EVENTS_PER_LOCK && run_cm_event(reactor); i++)
		;
	keel_unlock_slow(&reactor->lock);
}

static void run_inner_watch(struct keel_watch *outer)
{
	struct keel_reactor *reactor = keel_container_of(outer, struct keel_reactor, inner_watch);
	struct epoll_event event;

	keel_lock_slow(&reactor->lock);
	if (epoll_wait(reactor->inner_fd, &event, 1, 0) == 1) {
		struct keel_watch *watch = event.data.ptr;

		watch->ready(watch);
	}
	keel_unlock_slow(&reactor->lock);
}

static int add_watch(struct keel_reactor *reactor, struct keel_watch *watch, int fd,
		     uint32_t events, void (*ready)(struct keel_watch *watch))
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (fcntl(fd, F_SETFL, O_NONBLOCK) ||
	    epoll_ctl(reactor->inner_fd, EPOLL_CTL_ADD, fd, &event))
		return keel_errno();
	*watch = (struct keel_watch){ fd, ready };
	return 0;
}

int keel_reactor_watch(struct keel_reactor *reactor, struct keel_watch *watch, int fd,
		       void (*ready)(struct keel_watch *watch))
{
	return add_watch(reactor, watch, fd, EPOLLIN, ready);
}

int keel_reactor_watch_hangup(struct keel_reactor *reactor, struct keel_watch *watch, int fd,
			      void (*ready)(struct keel_watch *watch))
{
	return add_watch(reactor, watch, fd, EPOLLRDHUP, ready);
}

void keel_reactor_unwatch(struct keel_reactor *reactor, struct keel_watch *watch)
{
	if (watch->ready)
		epoll_ctl(reactor->inner_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	watch->ready = NULL;
}

int keel_reactor_open(struct keel_reactor *reactor, bool is_serialised)
{
	int ret;

	memset(reactor, 0, sizeof(*reactor));
	keel_lock_init(&reactor->lock, is_serialised);
	pthread_mutex_init(&reactor->in_call, NULL);
	keel_list_init(&reactor->cm_ids);
	reactor->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	reactor->inner_fd = epoll_create1(EPOLL_CLOEXEC);
	if (reactor->timer_fd >= 0 && reactor->inner_fd >= 0)
		reactor->channel = rdma_create_event_channel();
	ret = reactor->channel ? 0 : keel_errno();
	if (!ret)
		ret = keel_watch_add(&reactor->timer_watch, reactor->timer_fd, run_timers);
	if (!ret)
		ret = keel_watch_add(&reactor->cm_watch, reactor->channel->fd, run_cm_events);
	if (!ret)
		ret = keel_watch_add(&reactor->inner_watch, reactor->inner_fd, run_inner_watch);
	if (ret) {
		keel_warn(DOMAIN, "cannot open an rdma_cm channel: %s%s", fi_strerror(-ret),
			  *keel_descriptor_advice(ret)
				  ? keel_descriptor_advice(ret)
				  : "; check access to /dev/infiniband/rdma_cm");
		keel_reactor_close(reactor);
	}
	return ret;
}

void keel_reactor_close(struct keel_reactor *reactor)
{
	keel_watch_remove(&reactor->inner_watch);
	keel_watch_remove(&reactor->cm_watch);
	keel_watch_remove(&reactor->timer_watch);
	if (reactor->channel)
		rdma_destroy_event_channel(reactor->channel);
	if (reactor->timer_fd >= 0)
		close(reactor->timer_fd);
	if (reactor->inner_fd >= 0)
		close(reactor->inner_fd);
	keel_path_cache_destroy(&reactor->paths);
	pthread_mutex_destroy(&reactor->in_call);
	keel_lock_destroy(&reactor->lock);
}
