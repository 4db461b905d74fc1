/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lock, with the timers and rdma_cm events that the control thread handles under it. Events are
 * read under the lock too, so none can arrive for an object that a caller has just destroyed.
 */
#ifndef KEEL_NIC_REACTOR_H
#define KEEL_NIC_REACTOR_H

#include <rdma/rdma_cma.h>
#include <stdint.h>

#include "nic/cm_ports.h"
#include "nic/control.h"
#include "nic/path_cache.h"
#include "util/biased_lock.h"
#include "util/clock.h"
#include "util/heap.h"
#include "util/list.h"

/* How long the control thread goes on with work that can wait, before it lets go of the lock. */
#define KEEL_REACTOR_SLICE KEEL_MILLISECOND

/* The context of an rdma_cm id. The event is a copy, so the handler may destroy the id. */
struct keel_cm_sink {
	void (*event)(struct keel_cm_sink *sink, const struct rdma_cm_event *event);
};

struct keel_timer {
	struct keel_heap_node node; /* its key is the deadline */
	void (*expired)(struct keel_timer *timer);
};

struct keel_reactor {
	struct keel_biased_lock lock;
	struct rdma_event_channel *channel;
	struct keel_watch cm_watch;
	struct keel_list cm_ids; /* every struct keel_cm_id on the channel */
	struct keel_cm_ports cm_ports;
	struct keel_path_cache paths;
	struct keel_heap timers;
	bool running_timers;
	uint64_t stalled; /* what keel_reactor_now() has left out */
	int timer_fd;
	struct keel_watch timer_watch;
	int inner_fd; /* an epoll set of the watches that run under the lock */
	struct keel_watch inner_watch;
	pthread_mutex_t in_call; /* held during keel_reactor_call_unlocked() */
	const void *caller;	 /* the owner of that call, until it is canceled; or NULL */
};

/* Callers of these two hold no reactor's lock. */
int keel_reactor_open(struct keel_reactor *reactor, bool is_serialised);
void keel_reactor_close(struct keel_reactor *reactor);

/* Unlike the control thread's own, these watches are added, run and removed under the lock. */
int keel_reactor_watch(struct keel_reactor *reactor, struct keel_watch *watch, int fd,
		       void (*ready)(struct keel_watch *watch));
/* For a socket: `ready` is called only at its end. */
int keel_reactor_watch_hangup(struct keel_reactor *reactor, struct keel_watch *watch, int fd,
			      void (*ready)(struct keel_watch *watch));
void keel_reactor_unwatch(struct keel_reactor *reactor, struct keel_watch *watch);

/*
 * For a timer's callback: makes a call that may block for long, without the lock. False if it has
 * been canceled, and then `owner` may be gone.
 */
bool keel_reactor_call_unlocked(struct keel_reactor *reactor, const void *owner,
				void (*call)(void *), void *argument);
/* If the owner has such a call under way, waits for its end. */
void keel_reactor_cancel_call(struct keel_reactor *reactor, const void *owner);

/*
 * The timers' clock, under the reactor's lock. It stands still while a timer is overdue, so it
 * leaves out nearly all of a time in which the process is stopped.
 */
uint64_t keel_reactor_now(struct keel_reactor *reactor);

/* Called under the reactor's lock. Starting a running timer changes its deadline. */
void keel_timer_init(struct keel_timer *timer, void (*expired)(struct keel_timer *timer));
void keel_timer_start(struct keel_timer *timer, struct keel_reactor *reactor, uint64_t delay);
/*
 * Until the next multiple of `period` on the system's clock, so that such timers share a wake-up.
 */
void keel_timer_start_aligned(struct keel_timer *timer, struct keel_reactor *reactor,
			      uint64_t period);

static inline void keel_timer_stop(struct keel_timer *timer)
{
	keel_heap_remove(&timer->node);
}

static inline bool keel_timer_running(const struct keel_timer *timer)
{
	return keel_heap_holds(&timer->node);
}

#endif
