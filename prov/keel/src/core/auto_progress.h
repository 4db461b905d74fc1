/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Automatic progress, for a domain whose application is not polling. While it polls, it keeps
 * postponing a timer, so the control thread sleeps. When the timer expires, the thread handles the
 * domain's completions as they come, until one comes soon after a poll.
 *
 * Two things cannot wait for the long timer of manual progress. A peer's request is solicited, and
 * wakes the thread, which answers it. This side's own unfinished work is announced with
 * keel_auto_progress_hurry(). If the application is polling, the thread leaves both to it for a
 * spell, under the short timer of automatic progress.
 *
 * Callers hold the domain's lock, except where noted.
 */
#ifndef KEEL_CORE_AUTO_PROGRESS_H
#define KEEL_CORE_AUTO_PROGRESS_H

#include "nic/poller.h"

enum keel_progress_state {
	KEEL_PROGRESS_ASIDE,   /* the thread waits for the short timer */
	KEEL_PROGRESS_ON_CALL, /* it waits for the domain's usual timer, and solicited completions
				*/
	KEEL_PROGRESS_SERVING, /* it waits for any completion, and the timer is stopped */
};

/* Whether the application really sleeps on its descriptor after fi_trywait(). */
struct keel_waiter {
	bool exists;		     /* so any completion must raise an event */
	bool may_sleep;		     /* fi_trywait() has succeeded, and no poll has followed */
	unsigned int prompt_wakeups; /* in a row */
	uint64_t first_event;	     /* that the thread has seen since that call, or 0 */
	uint64_t trusted_until;
};

struct keel_auto_progress {
	int polls_left; /* before the next that reads the clock */
	int stride;	/* where `polls_left` starts; it grows while polls are frequent */
	enum keel_progress_state state;
	bool manual;
	bool hurry_renewed;    /* since the clock was last read */
	unsigned int sleepers; /* the application's threads that wait on that channel in a call */
	uint64_t timeout;      /* the thread takes over after half of this with no poll, or all */
	uint64_t last_poll;    /* of those that read the clock */
	uint64_t short_until;  /* the end of the spell, or 0 */
	uint64_t hurry_until;  /* 0 once the hurry has lapsed */
	uint64_t postpone_at, check_policy_at;
	struct keel_waiter waiter;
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

/* Every poll by the application calls this first. It may handle completions. */
static inline void keel_auto_progress_note_poll(struct keel_auto_progress *progress)
{
	if (unlikely(!keel_auto_progress_try_note_poll(progress)))
		keel_auto_progress_read_clock(progress);
}

void keel_auto_progress_begin_hurry(struct keel_auto_progress *progress);

/* Such work is still going on: a fragment has completed. It starts no hurry. */
static inline void keel_auto_progress_renew_hurry(struct keel_auto_progress *progress)
{
	progress->hurry_renewed = progress->hurry_until;
}

/*
 * Work has been posted whose completions need this side's CPU to go on. The thread takes over
 * within 4 ms of the last poll, until neither this nor a renewal has come for a quarter second.
 */
static inline void keel_auto_progress_hurry(struct keel_auto_progress *progress)
{
	if (unlikely(!progress->hurry_until))
		keel_auto_progress_begin_hurry(progress);
	progress->hurry_renewed = true;
}

/* After fi_trywait(). The thread must then leave every event to the application's descriptor. */
void keel_auto_progress_note_trywait(struct keel_auto_progress *progress, bool may_sleep);

/* Around a sleep that the next completion ends. The second may handle completions. */
void keel_auto_progress_begin_sleep(struct keel_auto_progress *progress);
void keel_auto_progress_end_sleep(struct keel_auto_progress *progress);

#endif
