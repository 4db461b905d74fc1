/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The wait object of a CQ or a counter: one descriptor, readable when the object has changed or the
 * adapter has completions. Callers hold the domain's lock, except where noted.
 */
#ifndef KEEL_CORE_WAIT_H
#define KEEL_CORE_WAIT_H

#include "core/domain.h"

struct keel_wait {
	bool armed; /* a thread sleeps or is about to: signal `event_fd` on the next change */
	enum fi_wait_obj type;
	int epoll_fd; /* holds `event_fd` and the poller's descriptor */
	int event_fd;
	struct keel_task signal; /* waits from fi_trywait() until `event_fd` is signalled */
	/* One thread sleeps on `epoll_fd`. Any others follow: they sleep until that one wakes. */
	bool watched;
	unsigned int followers;
	uint32_t wakeups; /* the followers' futex */
};

/* These three are called without the lock. */
int keel_wait_open(struct keel_wait *wait, struct keel_domain *domain, enum fi_wait_obj type);
void keel_wait_close(struct keel_wait *wait, struct keel_domain *domain);
int keel_wait_control(const struct keel_wait *wait, int command, void *arg);

void keel_wait_signal(struct keel_wait *wait);

static inline void keel_wait_notify(struct keel_wait *wait)
{
	if (unlikely(wait->armed))
		keel_wait_signal(wait);
}

/* Asks to be woken, and makes progress. The caller then checks its condition once more. */
void keel_wait_arm(struct keel_wait *wait, struct keel_domain *domain);

/* Drops the lock while it sleeps. Returns 0, -FI_ETIMEDOUT or -FI_EINTR. */
int keel_wait_sleep(struct keel_wait *wait, struct keel_domain *domain, uint64_t deadline);

/* For any object with one descriptor: FI_GETWAIT and FI_GETWAITOBJ, and the types that keel has. */
int keel_wait_fd_control(enum fi_wait_obj type, int fd, int command, void *arg);
int keel_wait_check_type(enum fi_wait_obj type);

#endif
