/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/auto_progress.h"

#include <poll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/proc.h"

/* The longest time with no poll before the control thread takes over. */
#define LONG_TIMEOUT (200 * KEEL_MILLISECOND)
#define SHORT_TIMEOUT (4 * KEEL_MILLISECOND)
/* Steady requests to an application that polls wake the thread once in this time. */
#define SHORT_SPELL (4 * KEEL_SECOND)
/* Longer than the fragments of a slow link take. */
#define HURRY_SPELL (250 * KEEL_MILLISECOND)
/* The short sleep that some applications put between polls. */
#define NAP (KEEL_MILLISECOND / 2)

enum {
	/* Reading the clock then costs less than one instruction for each poll. */
	LONGEST_STRIDE = 255,
	/* A stride may take this part of the timeout. */
	STRIDES_IN_TIMEOUT = 8,
	/* An application that computes may poll just after an event once, by chance. */
	PROMPT_WAKEUPS = 3,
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

/* The application's next poll postpones the timer. */
static void start_waiting(struct keel_auto_progress *progress, enum keel_progress_state state,
			  uint64_t timeout)
{
	set_state(progress, state);
	progress->timeout = timeout;
	set_timer(progress, timeout / 2);
	progress->postpone_at = 0;
}

static void stand_aside(struct keel_auto_progress *progress)
{
	start_waiting(progress, KEEL_PROGRESS_ASIDE, SHORT_TIMEOUT);
}

static bool may_go_on_call(const struct keel_auto_progress *progress)
{
	return !progress->hurry_until && !progress->waiter.exists;
}

static uint64_t usual_timeout(const struct keel_auto_progress *progress)
{
	return progress->manual && may_go_on_call(progress) ? LONG_TIMEOUT : SHORT_TIMEOUT;
}

static void await_request(struct keel_auto_progress *progress)
{
	keel_poller_request_events(progress->poller, true);
	keel_poller_drain(progress->poller);
}

static void go_on_call(struct keel_auto_progress *progress)
{
	progress->short_until = 0;
	start_waiting(progress, KEEL_PROGRESS_ON_CALL, usual_timeout(progress));
	await_request(progress);
}

static void update_hurry(struct keel_auto_progress *progress, uint64_t now)
{
	if (progress->hurry_renewed) {
		progress->hurry_until = now + HURRY_SPELL;
		progress->short_until = now + SHORT_SPELL;
	} else if (now >= progress->hurry_until) {
		progress->hurry_until = 0;
	}
	progress->hurry_renewed = false;
}

void keel_auto_progress_begin_hurry(struct keel_auto_progress *progress)
{
	progress->hurry_renewed = true;
	update_hurry(progress, keel_now());
	progress->timeout = SHORT_TIMEOUT;
	if (progress->state == KEEL_PROGRESS_ON_CALL)
		stand_aside(progress);
}

/* At the first poll after fi_trywait(). If the event is still there, the thread has not yet run. */
static void judge_waiter(struct keel_auto_progress *progress, uint64_t now)
{
	struct pollfd event = { .fd = progress->poller->fd, .events = POLLIN };
	struct keel_waiter *waiter = &progress->waiter;

	waiter->may_sleep = false;
	if (progress->state != KEEL_PROGRESS_SERVING ||
	    (!waiter->first_event && poll(&event, 1, 0) <= 0))
		return;
	if (waiter->first_event && now - waiter->first_event >= SHORT_TIMEOUT / 2)
		waiter->prompt_wakeups = 0;
	else if (++waiter->prompt_wakeups >= PROMPT_WAKEUPS)
		waiter->trusted_until = now + SHORT_SPELL;
}

/*
 * Every completion now raises an event, so the thread cannot wait for requests alone. It keeps the
 * short timer, unless the application has lately been woken by its descriptor.
 */
void keel_auto_progress_note_trywait(struct keel_auto_progress *progress, bool may_sleep)
{
	struct keel_waiter *waiter = &progress->waiter;

	waiter->exists = true;
	waiter->may_sleep = may_sleep;
	waiter->first_event = 0;
	progress->timeout = SHORT_TIMEOUT;
	progress->polls_left = 0;
	if (may_sleep && !progress->sleepers && keel_now() < waiter->trusted_until) {
		set_state(progress, KEEL_PROGRESS_ASIDE);
		set_timer(progress, LONG_TIMEOUT);
		progress->postpone_at = 0;
	} else if (progress->state == KEEL_PROGRESS_ON_CALL) {
		stand_aside(progress);
	}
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

static void keep_thread_asleep(struct keel_auto_progress *progress, uint64_t now)
{
	bool is_aside = progress->state == KEEL_PROGRESS_ASIDE;

	if (is_aside && now >= progress->short_until && may_go_on_call(progress)) {
		go_on_call(progress);
		return;
	}
	postpone(progress, now);
	/* An application that works through a backlog of completions would not reach a request. */
	if (is_aside)
		keel_poller_drain(progress->poller);
}

void keel_auto_progress_read_clock(struct keel_auto_progress *progress)
{
	uint64_t now = keel_now();

	progress->stride = (int)next_stride(progress, now - progress->last_poll);
	progress->polls_left = progress->stride;
	progress->last_poll = now;
	update_hurry(progress, now);
	if (progress->waiter.may_sleep)
		judge_waiter(progress, now);
	if (now >= progress->postpone_at && progress->state != KEEL_PROGRESS_SERVING &&
	    !progress->sleepers)
		keep_thread_asleep(progress, now);
	if (now >= progress->check_policy_at) {
		progress->check_policy_at = now + KEEL_SECOND;
		keel_control_keep_runnable();
	}
}

static void serve(struct keel_auto_progress *progress)
{
	set_state(progress, KEEL_PROGRESS_SERVING);
	keel_poller_arm(progress->poller);
	update_hurry(progress, keel_now());
	progress->timeout = usual_timeout(progress);
}

/* The application is not polling, and what the thread has just handled may have started work. */
static void serve_if_hurried(struct keel_auto_progress *progress)
{
	if (!progress->hurry_until)
		return;
	set_timer(progress, 0);
	serve(progress);
}

static void take_over(struct keel_auto_progress *progress)
{
	update_hurry(progress, keel_now());
	if (progress->state == KEEL_PROGRESS_ASIDE && usual_timeout(progress) == LONG_TIMEOUT) {
		go_on_call(progress);
		serve_if_hurried(progress);
	} else {
		serve(progress);
	}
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
		take_over(progress);
	keel_unlock_slow(lock);
}

static void answer_call(struct keel_auto_progress *progress, uint64_t now)
{
	if (now - progress->last_poll < SHORT_TIMEOUT / 2) {
		progress->short_until = now + SHORT_SPELL;
		stand_aside(progress);
		return;
	}
	/* The application may be polling, in strides that take longer than that. */
	progress->stride = 0;
	progress->polls_left = 0;
	await_request(progress);
	serve_if_hurried(progress);
}

static void serve_or_hand_back(struct keel_auto_progress *progress, uint64_t now)
{
	if (!progress->waiter.first_event)
		progress->waiter.first_event = now;
	if (now - progress->last_poll >= progress->timeout / 2)
		serve(progress);
	else if (may_go_on_call(progress))
		go_on_call(progress);
	else
		stand_aside(progress);
}

static void handle_completions(struct keel_watch *watch)
{
	struct keel_auto_progress *progress =
		keel_container_of(watch, struct keel_auto_progress, channel_watch);
	struct keel_biased_lock *lock = &progress->poller->nic->reactor->lock;

	keel_lock_slow(lock);
	if (progress->state == KEEL_PROGRESS_ON_CALL)
		answer_call(progress, keel_now());
	else if (progress->state == KEEL_PROGRESS_SERVING)
		serve_or_hand_back(progress, keel_now());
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
	if (--progress->sleepers)
		return;
	progress->timeout = SHORT_TIMEOUT;
	keep_thread_asleep(progress, keel_now());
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
	go_on_call(progress);
	keel_unlock_slow(lock);
	return 0;
}

void keel_auto_progress_stop(struct keel_auto_progress *progress)
{
	keel_watch_remove(&progress->timer_watch);
	keel_watch_remove(&progress->channel_watch);
	close(progress->timer_fd);
}
