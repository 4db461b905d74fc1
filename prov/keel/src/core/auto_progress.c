/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/auto_progress.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/proc.h"

/* The longest time with no poll before the control thread takes over. */
#define LONG_TIMEOUT (200 * KEEL_MILLISECOND)
#define SHORT_TIMEOUT (4 * KEEL_MILLISECOND)
/* Steady requests to an application that polls wake the thread once in this time. */
#define SHORT_SPELL (4 * KEEL_SECOND)
/* The short sleep that some applications put between polls. */
#define NAP (KEEL_MILLISECOND / 2)

enum {
	/* Reading the clock then costs less than one instruction for each poll. */
	LONGEST_STRIDE = 255,
	/* A stride may take this part of the timeout. */
	STRIDES_IN_TIMEOUT = 8,
};

/* Setting the timer also clears its descriptor; a delay of 0 stops it. */
static void set_timer(struct keel_auto_progress *progress, uint64_t delay)
{
	const struct itimerspec alarm = { .it_value = keel_timespec(delay) };

	timerfd_settime(progress->timer_fd, 0, &alarm, NULL);
}

static void postpone(struct keel_auto_progress *progress, uint64_t now)
{
	set_timer(progress, progress->timeout);
	progress->postpone_at = now + progress->timeout / 2;
}

static void set_state(struct keel_auto_progress *progress, enum keel_progress_state state)
{
	bool muted = state == KEEL_PROGRESS_ASIDE;

	if (muted != (progress->state == KEEL_PROGRESS_ASIDE))
		keel_watch_mute(&progress->channel_watch, muted);
	progress->state = state;
	progress->polls_left = 0;
}

/* Returns true if the thread is on call, and a poll must follow. */
static bool stand_aside(struct keel_auto_progress *progress)
{
	bool on_call = progress->manual && !progress->has_waiters;

	progress->timeout = progress->manual ? LONG_TIMEOUT : SHORT_TIMEOUT;
	progress->short_until = 0;
	set_state(progress, on_call ? KEEL_PROGRESS_ON_CALL : KEEL_PROGRESS_ASIDE);
	set_timer(progress, progress->timeout / 2);
	progress->postpone_at = 0;
	if (on_call)
		keel_poller_request_events(progress->poller, true);
	return on_call;
}

/*
 * If polls slow down all at once, the thread takes over needlessly. That does no harm, but a stride
 * that a napping application could not finish in time grows slowly, so that it is rare.
 */
static size_t next_stride(const struct keel_auto_progress *progress, uint64_t elapsed)
{
	size_t stride = progress->stride;

	if (elapsed > progress->timeout / STRIDES_IN_TIMEOUT)
		return 0;
	stride += 1 + (stride * NAP < progress->timeout / 2 ? stride : stride / 8);
	return keel_min(stride, LONGEST_STRIDE);
}

void keel_auto_progress_read_clock(struct keel_auto_progress *progress)
{
	uint64_t now = keel_now();

	if (progress->short_until && now >= progress->short_until && !progress->sleepers)
		stand_aside(progress);
	progress->stride = (int)next_stride(progress, now - progress->last_poll);
	progress->polls_left = progress->stride;
	progress->last_poll = now;
	if (now >= progress->postpone_at && progress->state != KEEL_PROGRESS_SERVING &&
	    !progress->sleepers)
		postpone(progress, now);
	if (now >= progress->check_policy_at) {
		progress->check_policy_at = now + KEEL_SECOND;
		keel_control_keep_runnable();
	}
}

static void serve(struct keel_auto_progress *progress)
{
	set_state(progress, KEEL_PROGRESS_SERVING);
	keel_poller_arm(progress->poller);
}

static void stand_aside_and_poll(struct keel_auto_progress *progress)
{
	if (stand_aside(progress))
		keel_poller_drain(progress->poller);
}

static void handle_timeout(struct keel_watch *watch)
{
	struct keel_auto_progress *progress =
		keel_container_of(watch, struct keel_auto_progress, timer_watch);
	struct keel_biased_lock *lock = &progress->poller->nic->reactor->lock;
	uint64_t expirations;
	bool expired;

	keel_lock_slow(lock);
	/* The read fails if the application has set the timer meanwhile. */
	expired = read(progress->timer_fd, &expirations, sizeof(expirations)) > 0;
	if (expired && progress->short_until)
		stand_aside_and_poll(progress);
	else if (expired)
		serve(progress);
	keel_unlock_slow(lock);
}

static void answer_call(struct keel_auto_progress *progress, uint64_t now)
{
	if (progress->has_waiters) {
		stand_aside(progress);
	} else if (now - progress->last_poll < SHORT_TIMEOUT / 2) {
		progress->timeout = SHORT_TIMEOUT;
		progress->short_until = now + SHORT_SPELL;
		set_state(progress, KEEL_PROGRESS_ASIDE);
		set_timer(progress, SHORT_TIMEOUT / 2);
		progress->postpone_at = 0;
	} else {
		keel_poller_request_events(progress->poller, true);
		keel_poller_drain(progress->poller);
	}
}

static void handle_completions(struct keel_watch *watch)
{
	struct keel_auto_progress *progress =
		keel_container_of(watch, struct keel_auto_progress, channel_watch);
	struct keel_biased_lock *lock = &progress->poller->nic->reactor->lock;
	uint64_t now;

	keel_lock_slow(lock);
	now = keel_now();
	if (progress->state == KEEL_PROGRESS_ON_CALL)
		answer_call(progress, now);
	else if (progress->state == KEEL_PROGRESS_SERVING &&
		 now - progress->last_poll < progress->timeout / 2)
		stand_aside_and_poll(progress);
	else if (progress->state == KEEL_PROGRESS_SERVING)
		serve(progress);
	keel_unlock_slow(lock);
}

void keel_auto_progress_begin_sleep(struct keel_auto_progress *progress)
{
	if (progress->sleepers++)
		return;
	set_state(progress, KEEL_PROGRESS_ASIDE);
	set_timer(progress, 0);
}

void keel_auto_progress_end_sleep(struct keel_auto_progress *progress)
{
	if (!--progress->sleepers)
		postpone(progress, keel_now());
}

int keel_auto_progress_start(struct keel_auto_progress *progress, struct keel_poller *poller,
			     bool manual)
{
	struct keel_biased_lock *lock = &poller->nic->reactor->lock;
	int ret;

	*progress = (struct keel_auto_progress){ .poller = poller, .manual = manual };
	progress->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (progress->timer_fd < 0)
		return keel_explain_descriptor("automatic progress");
	ret = keel_watch_add(&progress->channel_watch, poller->fd, handle_completions);
	if (!ret)
		ret = keel_watch_add(&progress->timer_watch, progress->timer_fd, handle_timeout);
	if (ret) {
		keel_auto_progress_stop(progress);
		return ret;
	}
	keel_lock_slow(lock);
	progress->state = KEEL_PROGRESS_SERVING;
	stand_aside(progress);
	keel_unlock_slow(lock);
	return 0;
}

void keel_auto_progress_stop(struct keel_auto_progress *progress)
{
	keel_watch_remove(&progress->timer_watch);
	keel_watch_remove(&progress->channel_watch);
	close(progress->timer_fd);
}
