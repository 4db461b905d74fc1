/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Automatic progress, for a domain whose application is not polling. While it polls, it keeps
 * postponing a timer, so the control thread sleeps. When the timer expires, the thread handles the
 * domain's completions as they come, until one comes soon after a poll.
 *
 * A peer's request cannot wait for the long timer of manual progress. It is solicited, and wakes
 * the thread, which answers it. If the application is polling at that moment, the thread leaves
 * such requests to it, under the short timer of automatic progress.
 *
 * Callers hold the domain's lock, except where noted.
 */
#ifndef KEEL_CORE_AUTO_PROGRESS_H
#define KEEL_CORE_AUTO_PROGRESS_H

#include "nic/poller.h"

enum keel_progress_state {
	KEEL_PROGRESS_ASIDE,   /* the thread waits for the timer */
	KEEL_PROGRESS_ON_CALL, /* and for solicited completions */
	KEEL_PROGRESS_SERVING, /* it waits for any completion, and the timer is stopped */
};

struct keel_auto_progress {
	int polls_left; /* before the next that reads the clock */
	int stride;	/* where `polls_left` starts; it grows while polls are frequent */
	enum keel_progress_state state;
	bool manual, has_waiters;
	unsigned int sleepers; /* the application's threads that wait on that channel in a call */
	uint64_t timeout;      /* the thread takes over after half of this with no poll, or all */
	uint64_t last_poll;    /* of those that read the clock */
	uint64_t short_until;  /* under manual progress; 0 while the timeout is the long one */
	uint64_t postpone_at, check_policy_at;
	struct keel_poller *poller;
	int timer_fd;
	struct keel_watch timer_watch, channel_watch;
};

/* Callers of these two hold no domain's lock. */
int keel_auto_progress_start(struct keel_auto_progress *progress, struct keel_poller *poller,
			     bool manual);
void keel_auto_progress_stop(struct keel_auto_progress *progress);

void keel_auto_progress_read_clock(struct keel_auto_progress *progress);

/* For a fast path that must make no call. After false, keel_auto_progress_note_poll() follows. */
static inline bool keel_auto_progress_try_note_poll(struct keel_auto_progress *progress)
{
	return --progress->polls_left >= 0;
}

/* Every poll by the application calls this. */
static inline void keel_auto_progress_note_poll(struct keel_auto_progress *progress)
{
	if (unlikely(!keel_auto_progress_try_note_poll(progress)))
		keel_auto_progress_read_clock(progress);
}

/* The application waits for completions on a descriptor, whose events the thread must leave. */
static inline void keel_auto_progress_note_waiter(struct keel_auto_progress *progress)
{
	progress->has_waiters = true;
}

/* Around a sleep that the next completion ends, after which the sleeper polls. */
void keel_auto_progress_begin_sleep(struct keel_auto_progress *progress);
void keel_auto_progress_end_sleep(struct keel_auto_progress *progress);

#endif
