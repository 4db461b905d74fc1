/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of keel's own entries an EQ wants, and the observer that brings it those about ports. */
#ifndef KEEL_CORE_SUBSCRIPTION_H
#define KEEL_CORE_SUBSCRIPTION_H

#include <pthread.h>
#include <stdatomic.h>

#include "nic/monitor/monitor.h"

struct keel_eq;

struct keel_subscription {
	atomic_uint_least64_t mask; /* FI_KEEL_SUB() bits */
	pthread_mutex_t lock;	    /* for changing it */
	struct keel_observer observer;
	struct keel_eq *eq;
	struct fid *fabric;
};

/* These are called outside any gate. */
void keel_subscription_init(struct keel_subscription *subscription, struct keel_eq *eq,
			    struct fid *fabric);
void keel_subscription_destroy(struct keel_subscription *subscription);
int keel_subscription_set(struct keel_subscription *subscription, uint64_t mask);

static inline bool keel_subscription_has(const struct keel_subscription *subscription,
					 uint32_t event)
{
	return atomic_load_explicit(&subscription->mask, memory_order_relaxed) & FI_KEEL_SUB(event);
}

#endif
