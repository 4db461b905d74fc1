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
#define SPELL (4 * KEEL_SECOND)
/* The short sleep that some applications put between polls. */
#define NAP (KEEL_MILLISECOND / 2)

enum {
	/* Reading the clock then costs less than one instruction for each poll. */
	LONGEST_STRIDE = 255,
	/* A stride may take this part of the timeout. */
	STRIDES_IN_TIMEOUT = 8,
	/* Enough for what an SRQ and the send queues hold, and no more, so that a flood ends it. */
	CATCH_UP_POLLS = 64,
	/* An application that computes may poll just after an event once, by chance. */
	PROMPT_WAKEUPS = 3,
	/* After so many, going on call for each pause costs more than one wake-up at the end. */
	QUICK_SLEEPS = 16,
};

/* Setting the timer also clears its descriptor; a delay of 0 stops it. */
static void set_timer(struct keel_auto_progress *progress, uint64_t delay)
{
	const struct itimerspec alarm = { .it_value = keel_timespec(delay) };

	timerfd_settime(progress->timer_fd, 0, &alarm, NULL);
}

static uint64_t timeout_of(const struct keel_auto_progress *progress)
{
	return progress->urgent || progress->state == KEEL_PROGRESS_ASIDE ? SHORT_TIMEOUT
									  : LONG_TIMEOUT;
}

static bool awaits_events(enum keel_progress_state state)
{
	return state == KEEL_PROGRESS_ON_CALL || state == KEEL_PROGRESS_SERVING;
}

/* The application's next poll reads the clock, and postpones the timer. */
static void set_state(struct keel_auto_progress *progress, enum keel_progress_state state,
		      uint64_t delay)
{
	if (awaits_events(state) != awaits_events(progress->state))
		keel_watch_mute(&progress->channel_watch, !awaits_events(state));
	if (state != KEEL_PROGRESS_SERVING || state != progress->state)
		set_timer(progress, delay);
	progress->state = state;
	progress->polls_left = 0;
	progress->postpone_at = 0;
}

/* Changing the state takes system calls, so it stays for a spell, or until polls stop. */
void keel_auto_progress_stand_aside(struct keel_auto_progress *progress)
{
	progress->aside_until = keel_now() + SPELL;
	set_state(progress, KEEL_PROGRESS_ASIDE, SHORT_TIMEOUT / 2);
}

void keel_auto_progress_go_off_call(struct keel_auto_progress *progress)
{
	if (!progress->sleeps.blocked)
		set_state(progress, KEEL_PROGRESS_OFF_CALL, LONG_TIMEOUT);
}

/* An event that descriptors wait for is passed on to them, and then they wait for no other. */
static void go_on_call(struct keel_auto_progress *progress, uint64_t idle)
{
	struct keel_list *descriptors = &progress->sleeps.descriptors;
	struct keel_poller *poller = progress->poller;

	progress->aside_until = 0;
	set_state(progress, KEEL_PROGRESS_ON_CALL, LONG_TIMEOUT - idle);
	progress->postpone_at = progress->last_poll + LONG_TIMEOUT / 2;
	if (!keel_list_empty(descriptors) && keel_poller_has_event(poller))
		keel_poller_schedule_all(poller, descriptors);
	keel_poller_request_events(poller, keel_list_empty(descriptors));
	keel_poller_drain(poller);
}

/* For the control thread, when the application has not just polled. */
static void take_over(struct keel_auto_progress *progress)
{
	uint64_t idle = keel_now() - progress->last_poll;

	/* First, since that may begin or end urgent work. */
	keel_poller_drain(progress->poller);
	/* The application may be polling after all, in strides that take too long. */
	progress->stride = 0;
	if (!progress->urgent && idle < LONG_TIMEOUT) {
		go_on_call(progress, idle);
		return;
	}
	set_state(progress, KEEL_PROGRESS_SERVING, 0);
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
		take_over(progress);
	keel_unlock_slow(lock);
}

static void handle_event(struct keel_auto_progress *progress)
{
	uint64_t now = keel_now();

	if (!progress->sleeps.first_event)
		progress->sleeps.first_event = now;
	if (now - progress->last_poll >= SHORT_TIMEOUT / 2)
		take_over(progress);
	else if (progress->state == KEEL_PROGRESS_ON_CALL || progress->urgent)
		keel_auto_progress_stand_aside(progress);
	else
		go_on_call(progress, 0);
}

static void handle_completions(struct keel_watch *watch)
{
	struct keel_auto_progress *progress =
		keel_container_of(watch, struct keel_auto_progress, channel_watch);
	struct keel_biased_lock *lock = &progress->poller->nic->reactor->lock;

	keel_lock_slow(lock);
	if (awaits_events(progress->state))
		handle_event(progress);
	keel_unlock_slow(lock);
}

/*
 * If polls slow down all at once, the thread takes over needlessly. That does no harm, but a stride
 * that a napping application could not finish in time grows slowly, so that it is rare.
 */
static size_t next_stride(const struct keel_auto_progress *progress, uint64_t elapsed)
{
	uint64_t timeout = timeout_of(progress);
	size_t stride = progress->stride;

	if (elapsed > timeout / STRIDES_IN_TIMEOUT)
		return 0;
	stride += 1 + (stride * NAP < timeout / 2 ? stride : stride / 8);
	return keel_min(stride, LONGEST_STRIDE);
}

/* An application that works through a backlog of completions would not reach a request. */
static void catch_up(struct keel_poller *poller)
{
	for (int i = 0; i < CATCH_UP_POLLS && keel_poller_poll(poller) >= KEEL_POLL_BATCH; i++)
		;
}

static void postpone(struct keel_auto_progress *progress, uint64_t now)
{
	if (progress->state == KEEL_PROGRESS_ON_CALL) {
		set_timer(progress, LONG_TIMEOUT);
		progress->postpone_at = now + LONG_TIMEOUT / 2;
	} else if (progress->urgent || now < progress->aside_until) {
		set_state(progress, KEEL_PROGRESS_ASIDE, SHORT_TIMEOUT);
		progress->postpone_at = now + SHORT_TIMEOUT / 2;
		catch_up(progress->poller);
	} else {
		go_on_call(progress, 0);
	}
}

/* At the first poll after fi_trywait(). An event that is still there has only just come. */
static void check_wakeup(struct keel_auto_progress *progress, uint64_t now)
{
	struct keel_sleeps *sleeps = &progress->sleeps;

	sleeps->after_trywait = false;
	if (!sleeps->first_event &&
	    !(awaits_events(progress->state) && keel_poller_has_event(progress->poller)))
		return;
	if (sleeps->first_event && now - sleeps->first_event > NAP)
		sleeps->prompt_wakeups = 0;
	else if (++sleeps->prompt_wakeups >= PROMPT_WAKEUPS)
		sleeps->trusted_until = now + SPELL;
}

void keel_auto_progress_read_clock(struct keel_auto_progress *progress)
{
	uint64_t now = keel_now();

	progress->stride = (int)next_stride(progress, now - progress->last_poll);
	progress->polls_left = progress->stride;
	progress->last_poll = now;
	if (progress->sleeps.after_trywait)
		check_wakeup(progress, now);
	if (now >= progress->postpone_at && progress->state != KEEL_PROGRESS_SERVING &&
	    !progress->sleeps.blocked)
		postpone(progress, now);
	if (now >= progress->check_policy_at) {
		progress->check_policy_at = now + KEEL_SECOND;
		keel_control_keep_runnable();
	}
}

static void count_sleep(struct keel_auto_progress *progress)
{
	struct keel_sleeps *sleeps = &progress->sleeps;
	uint64_t now = keel_now();

	sleeps->quick = now - sleeps->last < NAP ? sleeps->quick + 1 : 0;
	sleeps->last = now;
	if (sleeps->quick >= QUICK_SLEEPS)
		progress->aside_until = now + SPELL;
}

/*
 * The application may sleep on the descriptor, or compute. So each completion wakes the thread too,
 * unless the application has lately been seen to wake by itself.
 */
void keel_auto_progress_note_trywait(struct keel_auto_progress *progress, struct keel_task *signal)
{
	struct keel_sleeps *sleeps = &progress->sleeps;

	keel_list_move(&sleeps->descriptors, &signal->node);
	sleeps->first_event = 0;
	progress->polls_left = 0;
	/* One call may be for several descriptors. */
	if (sleeps->after_trywait)
		return;
	sleeps->after_trywait = true;
	count_sleep(progress);
	if (sleeps->last < sleeps->trusted_until)
		keel_auto_progress_go_off_call(progress);
}

void keel_auto_progress_begin_sleep(struct keel_auto_progress *progress)
{
	if (progress->sleeps.blocked++)
		return;
	count_sleep(progress);
	set_state(progress, KEEL_PROGRESS_OFF_CALL, 0);
}

void keel_auto_progress_end_sleep(struct keel_auto_progress *progress)
{
	if (!--progress->sleeps.blocked)
		keel_auto_progress_read_clock(progress);
}

int keel_auto_progress_start(struct keel_auto_progress *progress, struct keel_poller *poller,
			     bool manual)
{
	struct keel_biased_lock *lock = &poller->nic->reactor->lock;
	int ret;

	*progress = (struct keel_auto_progress){ .state = KEEL_PROGRESS_SERVING,
						 .urgent = !manual,
						 .last_poll = keel_now(),
						 .poller = poller };
	keel_list_init(&progress->sleeps.descriptors);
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
	if (manual)
		go_on_call(progress, 0);
	else
		keel_auto_progress_stand_aside(progress);
	keel_unlock_slow(lock);
	return 0;
}

void keel_auto_progress_stop(struct keel_auto_progress *progress)
{
	keel_watch_remove(&progress->timer_watch);
	keel_watch_remove(&progress->channel_watch);
	close(progress->timer_fd);
}
