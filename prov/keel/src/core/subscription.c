/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/subscription.h"

#include <inttypes.h>

#include "core/eq.h"
#include "util/log.h"

#define KNOWN_EVENTS (FI_KEEL_SUB_PORTS | FI_KEEL_SUB_CSUM | FI_KEEL_SUB_PEERS)

static void post_change(struct keel_observer *observer, const struct keel_change *change)
{
	struct keel_subscription *subscription =
		keel_container_of(observer, struct keel_subscription, observer);
	struct fi_keel_port_entry entry = change->entry;

	if (!keel_subscription_has(subscription, change->event))
		return;
	entry.head.eq.fid = subscription->fabric;
	entry.head.eq.context = subscription->fabric->context;
	entry.head.size = sizeof(entry);
	keel_eq_notify(subscription->eq, change->event, &entry.head);
}

void keel_subscription_init(struct keel_subscription *subscription, struct keel_eq *eq,
			    struct fid *fabric)
{
	*subscription = (struct keel_subscription){ .observer.changed = post_change,
						    .eq = eq,
						    .fabric = fabric };
	pthread_mutex_init(&subscription->lock, NULL);
}

void keel_subscription_destroy(struct keel_subscription *subscription)
{
	keel_monitor_forget(&subscription->observer);
	pthread_mutex_destroy(&subscription->lock);
}

int keel_subscription_set(struct keel_subscription *subscription, uint64_t mask)
{
	uint64_t before;
	int ret = 0;

	if (mask != FI_KEEL_SUB_ALL && (mask & ~KNOWN_EVENTS)) {
		keel_warn(EQ,
			  "the bits %#" PRIx64
			  " name no event; use FI_KEEL_SUB() or FI_KEEL_SUB_ALL",
			  mask & ~KNOWN_EVENTS);
		return -FI_EINVAL;
	}
	pthread_mutex_lock(&subscription->lock);
	before = atomic_exchange(&subscription->mask, mask);
	if (!(mask & FI_KEEL_SUB_PORTS))
		keel_monitor_forget(&subscription->observer);
	else if (!(before & FI_KEEL_SUB_PORTS))
		ret = keel_monitor_observe(&subscription->observer);
	if (ret)
		atomic_store(&subscription->mask, before);
	pthread_mutex_unlock(&subscription->lock);
	return ret;
}
