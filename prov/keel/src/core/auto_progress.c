/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/auto_progress.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/proc.h"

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

	progress->stride = (int)next_stride(progress, now - progress->last_poll);
	progress->polls_left = progress->stride;
	progress->last_poll = now;
	if (now >= progress->postpone_at && !progress->serving && !progress->sleepers)
		postpone(progress, now);
	if (now >= progress->check_policy_at) {
		progress->check_policy_at = now + KEEL_SECOND;
		keel_control_keep_runnable();
	}
}

static void set_serving(struct keel_auto_progress *progress, bool serving)
{
	if (progress->serving != serving)
		keel_watch_mute(&progress->channel_watch, !serving);
	progress->serving = serving;
	progress->polls_left = 0;
}

static void serve(struct keel_auto_progress *progress)
{
	set_serving(progress, true);
	keel_poller_arm(progress->poller);
}

static void handle_timeout(struct keel_watch *watch)
{
	struct keel_auto_progress *progress =
		keel_container_of(watch, struct keel_auto_progress, timer_watch);
	struct keel_biased_lock *lock = &progress->poller->nic->reactor->lock;
	uint64_t expirations;

	keel_lock_slow(lock);
	/* The read fails if the application has set the timer meanwhile. */
	if (read(progress->timer_fd, &expirations, sizeof(expirations)) > 0)
		serve(progress);
	keel_unlock_slow(lock);
}

static void stand_aside(struct keel_auto_progress *progress)
{
	set_serving(progress, false);
	set_timer(progress, progress->timeout / 2);
	progress->postpone_at = 0;
}

static void handle_completions(struct keel_watch *watch)
{
	struct keel_auto_progress *progress =
		keel_container_of(watch, struct keel_auto_progress, channel_watch);
	struct keel_biased_lock *lock = &progress->poller->nic->reactor->lock;

	keel_lock_slow(lock);
	if (progress->serving && keel_now() - progress->last_poll < progress->timeout / 2)
		stand_aside(progress);
	else if (progress->serving)
		serve(progress);
	keel_unlock_slow(lock);
}

void keel_auto_progress_begin_sleep(struct keel_auto_progress *progress)
{
	if (progress->sleepers++)
		return;
	set_serving(progress, false);
	set_timer(progress, 0);
}

void keel_auto_progress_end_sleep(struct keel_auto_progress *progress)
{
	if (!--progress->sleepers)
		postpone(progress, keel_now());
}

int keel_auto_progress_start(struct keel_auto_progress *progress, struct keel_poller *poller,
			     uint64_t timeout)
{
	struct keel_biased_lock *lock = &poller->nic->reactor->lock;
	int ret;

	*progress = (struct keel_auto_progress){ .poller = poller, .timeout = timeout };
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
	progress->serving = true;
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
