/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/auto_progress.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"

static bool application_polls(struct keel_auto_progress *progress)
{
	return atomic_exchange_explicit(&progress->polled, false, memory_order_relaxed);
}

/* Setting the timer also clears its descriptor; a time of 0 stops it. */
static void tick_after(struct keel_auto_progress *progress, uint64_t delay)
{
	const struct itimerspec alarm = { .it_value = keel_timespec(delay) };

	timerfd_settime(progress->timer_fd, 0, &alarm, NULL);
}

static void serve(struct keel_auto_progress *progress)
{
	struct keel_biased_lock *lock = &progress->poller->nic->reactor->lock;

	keel_lock_slow(lock);
	keel_poller_arm(progress->poller);
	keel_unlock_slow(lock);
}

static void tick(struct keel_watch *watch)
{
	struct keel_auto_progress *progress =
		keel_container_of(watch, struct keel_auto_progress, timer_watch);

	if (application_polls(progress)) {
		tick_after(progress, progress->interval);
		return;
	}
	tick_after(progress, 0);
	keel_watch_mute(&progress->channel_watch, false);
	serve(progress);
}

static void handle_completions(struct keel_watch *watch)
{
	struct keel_auto_progress *progress =
		keel_container_of(watch, struct keel_auto_progress, channel_watch);

	if (application_polls(progress)) {
		keel_watch_mute(watch, true);
		tick_after(progress, progress->interval);
		return;
	}
	serve(progress);
}

int keel_auto_progress_start(struct keel_auto_progress *progress, struct keel_poller *poller,
			     uint64_t interval)
{
	int ret;

	*progress = (struct keel_auto_progress){ .poller = poller, .interval = interval };
	progress->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (progress->timer_fd < 0)
		return keel_errno();
	ret = keel_watch_add(&progress->channel_watch, poller->fd, handle_completions);
	if (!ret) {
		keel_watch_mute(&progress->channel_watch, true);
		ret = keel_watch_add(&progress->timer_watch, progress->timer_fd, tick);
	}
	if (ret)
		keel_auto_progress_stop(progress);
	else
		tick_after(progress, interval);
	return ret;
}

void keel_auto_progress_stop(struct keel_auto_progress *progress)
{
	keel_watch_remove(&progress->timer_watch);
	keel_watch_remove(&progress->channel_watch);
	close(progress->timer_fd);
}
