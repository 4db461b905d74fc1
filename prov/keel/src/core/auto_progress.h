/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Automatic progress, for a domain whose application is not polling. On each tick the control
 * thread tests one flag, without the lock. If the domain was not polled since the last tick, the
 * thread handles its completions as they come, until the application polls again.
 */
#ifndef KEEL_CORE_AUTO_PROGRESS_H
#define KEEL_CORE_AUTO_PROGRESS_H

#include "nic/poller.h"

struct keel_auto_progress {
	atomic_bool polled; /* by the application, since the last tick */
	struct keel_poller *poller;
	uint64_t interval; /* between ticks */
	int timer_fd;
	struct keel_watch timer_watch;	 /* active while the application polls */
	struct keel_watch channel_watch; /* active while it does not */
};

/* Callers hold no domain's lock. */
int keel_auto_progress_start(struct keel_auto_progress *progress, struct keel_poller *poller,
			     uint64_t interval);
void keel_auto_progress_stop(struct keel_auto_progress *progress);

/* Every poll by the application calls this. */
static inline void keel_auto_progress_note_poll(struct keel_auto_progress *progress)
{
	atomic_store_explicit(&progress->polled, true, memory_order_relaxed);
}

#endif
