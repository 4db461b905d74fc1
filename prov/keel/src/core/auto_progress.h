/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Progress for a domain whose application is not polling. While it polls, it keeps postponing a
 * timer, so the control thread sleeps. When the timer expires, the thread handles the domain's
 * completions as they come, until one comes soon after a poll.
 *
 * The timer is long, and two things cannot wait for it. A peer's request is solicited, and wakes
 * the thread. This side's own urgent work, which needs a CPU when something completes, makes the
 * timer short. Under FI_PROGRESS_AUTO all work is urgent.
 *
 * Callers hold the worker's lock, except where noted.
 */
#ifndef KEEL_CORE_AUTO_PROGRESS_H
#define KEEL_CORE_AUTO_PROGRESS_H

#include "nic/poller.h"

/* What the control thread waits for. */
enum keel_progress_state {
	KEEL_PROGRESS_ON_CALL,	/* the long timer, and solicited completions; no work is urgent */
	KEEL_PROGRESS_ASIDE,	/* the short timer */
	KEEL_PROGRESS_SERVING,	/* any completion */
	KEEL_PROGRESS_OFF_CALL, /* the long timer, or none during a blocking call */
};

/* How the application sleeps. */
struct keel_sleeps {
	unsigned int blocked; /* threads that sleep in a call */
	unsigned int quick;   /* sleeps in a row that began soon after the one before */
	uint64_t last;	      /* when one last began */
	/* Tasks that signal the descriptors which fi_trywait() has let it sleep on. */
	struct keel_list descriptors;
	bool after_trywait;	     /* no poll has followed that call */
	uint64_t first_event;	     /* that the thread has seen since that call, or 0 */
	unsigned int prompt_wakeups; /* in a row */
	uint64_t trusted_until;	     /* it is taken to watch its descriptors */
};

struct keel_auto_progress {
	int polls_left; /* before the next that reads the clock */
	int stride;	/* where `polls_left` starts; it grows while polls are frequent */
	enum keel_progress_state state;
	unsigned int urgent;  /* pieces of work */
	uint64_t last_poll;   /* of those that read the clock */
	uint64_t aside_until; /* if the application polls for so long */
	uint64_t postpone_at, check_policy_at;
	struct keel_sleeps sleeps;
	struct keel_poller *poller;
	int timer_fd;
	struct keel_watch timer_watch, channel_watch;
};

/* Callers of these two hold no worker's lock. */
int keel_auto_progress_start(struct keel_auto_progress *progress, struct keel_poller *poller,
			     bool manual);
void keel_auto_progress_stop(struct keel_auto_progress *progress);

void keel_auto_progress_read_clock(struct keel_auto_progress *progress);

/* For a fast path that must make no call. After false, keel_auto_progress_note_poll() follows. */
static inline bool keel_auto_progress_try_note_poll(struct keel_auto_progress *progress)
{
	return --progress->polls_left >= 0;
}

/* Every poll by the application calls this first. It may handle completions. */
static inline void keel_auto_progress_note_poll(struct keel_auto_progress *progress)
{
	if (unlikely(!keel_auto_progress_try_note_poll(progress)))
		keel_auto_progress_read_clock(progress);
}

/* In place of that: until the next poll, only the long timer has completions handled. */
void keel_auto_progress_go_off_call(struct keel_auto_progress *progress);

void keel_auto_progress_stand_aside(struct keel_auto_progress *progress);

/*
 * Between these two, completions are handled within 4 ms of a poll, and after that as they come.
 * The work has a flag of its own, at first false, so that either call may be repeated.
 */
static inline void keel_auto_progress_begin_urgent(struct keel_auto_progress *progress, bool *flag)
{
	if (*flag)
		return;
	*flag = true;
	progress->urgent++;
	if (unlikely(progress->state == KEEL_PROGRESS_ON_CALL))
		keel_auto_progress_stand_aside(progress);
}

static inline void keel_auto_progress_end_urgent(struct keel_auto_progress *progress, bool *flag)
{
	if (likely(!*flag))
		return;
	*flag = false;
	progress->urgent--;
}

/*
 * After fi_trywait() has succeeded. Any completion raises an event until `signal` has run, which
 * makes the descriptor readable, or is canceled.
 */
void keel_auto_progress_note_trywait(struct keel_auto_progress *progress, struct keel_task *signal);

/* The next poll does not count as the application's answer to its descriptor. */
static inline void keel_auto_progress_ignore_wakeup(struct keel_auto_progress *progress)
{
	progress->sleeps.after_trywait = false;
}

/* Around a sleep that the next completion ends. The second may handle completions. */
void keel_auto_progress_begin_sleep(struct keel_auto_progress *progress);
void keel_auto_progress_end_sleep(struct keel_auto_progress *progress);

#endif
