/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/auto_progress.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"

static bool application_polls(struct keel_auto_progress *caretaker)
{
	return atomic_exchange_explicit(&caretaker->polled, false, memory_order_relaxed);
}

/* Setting the timer also clears its descriptor; a time of 0 stops it. */
static void glance_after(struct keel_auto_progress *caretaker, uint64_t delay)
{
	const struct itimerspec alarm = { .it_value = keel_timespec(delay) };

	timerfd_settime(caretaker->timer_fd, 0, &alarm, NULL);
}

static void serve(struct keel_auto_progress *caretaker)
{
	struct keel_biased_lock *gate = &caretaker->poller->nic->reactor->lock;

	keel_lock_slow(gate);
	keel_poller_arm(caretaker->poller);
	keel_unlock_slow(gate);
}

static void glance(struct keel_watch *watch)
{
	struct keel_auto_progress *caretaker =
		keel_container_of(watch, struct keel_auto_progress, timer_watch);

	if (application_polls(caretaker)) {
		glance_after(caretaker, caretaker->interval);
		return;
	}
	glance_after(caretaker, 0);
	keel_watch_mute(&caretaker->channel_watch, false);
	serve(caretaker);
}

static void handle_completions(struct keel_watch *watch)
{
	struct keel_auto_progress *caretaker =
		keel_container_of(watch, struct keel_auto_progress, channel_watch);

	if (application_polls(caretaker)) {
		keel_watch_mute(watch, true);
		glance_after(caretaker, caretaker->interval);
		return;
	}
	serve(caretaker);
}

int keel_auto_progress_start(struct keel_auto_progress *caretaker, struct keel_poller *poller,
			     uint64_t interval)
{
	int ret;

	*caretaker = (struct keel_auto_progress){ .poller = poller, .interval = interval };
	caretaker->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (caretaker->timer_fd < 0)
		return keel_errno();
	ret = keel_watch_add(&caretaker->channel_watch, poller->fd, handle_completions);
	if (!ret) {
		keel_watch_mute(&caretaker->channel_watch, true);
		ret = keel_watch_add(&caretaker->timer_watch, caretaker->timer_fd, glance);
	}
	if (ret)
		keel_auto_progress_stop(caretaker);
	else
		glance_after(caretaker, interval);
	return ret;
}

void keel_auto_progress_stop(struct keel_auto_progress *caretaker)
{
	keel_watch_remove(&caretaker->timer_watch);
	keel_watch_remove(&caretaker->channel_watch);
	close(caretaker->timer_fd);
}
