/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The wait object of a CQ or a counter: one descriptor, readable when the object has changed or the
 * adapter has completions. Callers hold the worker's lock, except where noted.
 */
#ifndef KEEL_CORE_WAIT_H
#define KEEL_CORE_WAIT_H

#include "core/domain.h"

struct keel_wait {
	alignas(uint16_t) bool armed; /* a thread sleeps or is about to: signal `event_fd` on the
					 next change */
	bool has_triggers;	      /* of a counter; beside it, so that one load tests both */
	enum fi_wait_obj type;
	int epoll_fd; /* holds `event_fd` and the poller's descriptor */
	int event_fd;
	struct keel_task signal; /* waits from fi_trywait() until `event_fd` is signalled */
	/* One thread sleeps on `epoll_fd`. Any others follow: they sleep until that one wakes. */
	bool watched;
	unsigned int followers;
	uint32_t wakeups; /* the followers' futex */
};

/* These four are called without the lock. */
int keel_wait_open(struct keel_wait *wait, struct keel_worker *worker, enum fi_wait_obj type);
void keel_wait_close(struct keel_wait *wait, struct keel_worker *worker);
int keel_wait_control(const struct keel_wait *wait, int command, void *arg);
/* Has the descriptor of `whole` also show what that of `part` does. */
int keel_wait_include(struct keel_wait *whole, const struct keel_wait *part);

void keel_wait_signal(struct keel_wait *wait);

static inline void keel_wait_notify(struct keel_wait *wait)
{
	if (unlikely(wait->armed))
		keel_wait_signal(wait);
}

/* Asks to be woken, and makes progress. The caller then checks its condition once more. */
void keel_wait_arm(struct keel_wait *wait, struct keel_worker *worker);

/* Drops the lock while it sleeps. Returns 0, -FI_ETIMEDOUT or -FI_EINTR. */
int keel_wait_sleep(struct keel_wait *wait, struct keel_worker *worker, uint64_t deadline);

/* For any object with one descriptor: FI_GETWAIT and FI_GETWAITOBJ, and the types that keel has. */
int keel_wait_fd_control(enum fi_wait_obj type, int fd, int command, void *arg);
int keel_wait_check_type(enum fi_wait_obj type);

#endif
