/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Progress for a domain whose application is computing. The control thread glances at one flag,
 * without entering the gate. If the domain was not polled since the last glance, the thread
 * serves its completions as they come, until the application polls again.
 */
#ifndef KEEL_CORE_AUTO_PROGRESS_H
#define KEEL_CORE_AUTO_PROGRESS_H

#include "nic/poller.h"

struct keel_auto_progress {
	atomic_bool polled;
	struct keel_poller *poller;
	uint64_t interval;
	int timer_fd;
	struct keel_watch timer_watch;	 /* active while the application polls */
	struct keel_watch channel_watch; /* active while it does not */
};

/* Called outside any gate. */
int keel_auto_progress_start(struct keel_auto_progress *progress, struct keel_poller *poller,
			     uint64_t interval);
void keel_auto_progress_stop(struct keel_auto_progress *progress);

/* Every poll by the application says so. */
static inline void keel_auto_progress_note_poll(struct keel_auto_progress *progress)
{
	atomic_store_explicit(&progress->polled, true, memory_order_relaxed);
}

#endif
