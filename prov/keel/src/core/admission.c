/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/admission.h"

/* With no answer for so long, the attempts under way count as stalled. */
#define STALL (250 * KEEL_MILLISECOND)
/* Nothing announces that an attempt has grown old, or that a connection has become idle. */
#define TURN_INTERVAL (25 * KEEL_MILLISECOND)
#define ROOM_INTERVAL (2 * KEEL_MILLISECOND)

enum {
	/* An InfiniBand port has 512 buffers for the connection messages of all its ranks. */
	MOST_AT_ONCE = 64,
	FEWEST_AT_ONCE = 4,
};

static struct keel_turn *first_of(const struct keel_list *list)
{
	return keel_list_empty(list) ? NULL : keel_container_of(list->next, struct keel_turn, node);
}

static uint64_t now_of(const struct keel_turn_queue *queue)
{
	return keel_reactor_now(queue->admission->budget.reactor);
}

static struct keel_turn *next_waiter(const struct keel_turn_queue *queue)
{
	return first_of(keel_list_empty(&queue->urgent) ? &queue->ordinary : &queue->urgent);
}

static void wake(struct keel_admission *admission)
{
	if (next_waiter(&admission->requests) || next_waiter(&admission->accepts))
		keel_timer_start(&admission->timer, admission->budget.reactor, 0);
	else
		keel_timer_stop(&admission->timer);
}

bool keel_turn_queue_is_flowing(const struct keel_turn_queue *queue)
{
	return queue->last_answer && now_of(queue) - queue->last_answer < STALL;
}

static void run(struct keel_turn *turn, struct keel_turn_queue *queue)
{
	keel_list_append(&queue->running, &turn->node);
	queue->running_count++;
	turn->running = true;
	turn->since = now_of(queue);
}

static void leave(struct keel_turn *turn)
{
	keel_list_remove(&turn->node);
	turn->queue->running_count -= turn->running;
	turn->running = false;
	turn->queue = NULL;
}

/* The turn that is to give way to the next waiter, or NULL. */
static struct keel_turn *find_stalled(const struct keel_turn_queue *queue)
{
	bool urgent = !keel_list_empty(&queue->urgent);
	uint64_t now = now_of(queue);
	struct keel_turn *turn;

	if (keel_turn_queue_is_flowing(queue))
		return NULL;
	keel_list_for_each(turn, &queue->running, node) {
		if (now - turn->since >= keel_max(STALL, urgent ? 0 : turn->protected_for))
			return turn;
	}
	return NULL;
}

/* Takes one step for the next waiter. Returns how long it is until the next step. */
static uint64_t step(struct keel_turn_queue *queue)
{
	struct keel_admission *admission = queue->admission;
	struct keel_turn *turn = next_waiter(queue);
	uint64_t excused;

	if (!turn)
		return UINT64_MAX;
	if (queue->running_count >= admission->limit) {
		turn = find_stalled(queue);
		if (!turn)
			return TURN_INTERVAL;
		leave(turn);
		turn->ops->preempted(turn);
		return 0;
	}
	if (!keel_qp_budget_has_room(&admission->budget))
		return ROOM_INTERVAL;
	excused = queue->flow_time - turn->since;
	keel_list_remove(&turn->node);
	run(turn, queue);
	turn->ops->begin(turn, excused);
	return 0;
}

/* Making a QP can take milliseconds, so answers are read between the slices. */
static void admit(struct keel_timer *timer)
{
	struct keel_admission *admission = keel_container_of(timer, struct keel_admission, timer);
	uint64_t slice_end = keel_now() + KEEL_REACTOR_SLICE, delay;

	do {
		delay = step(&admission->accepts);
		delay = keel_min(delay, step(&admission->requests));
	} while (!delay && keel_now() < slice_end);
	if (delay != UINT64_MAX)
		keel_timer_start(timer, admission->budget.reactor, delay);
	keel_poller_run_tasks(admission->poller);
}

static void init_queue(struct keel_turn_queue *queue, struct keel_admission *admission)
{
	*queue = (struct keel_turn_queue){ .admission = admission };
	keel_list_init(&queue->urgent);
	keel_list_init(&queue->ordinary);
	keel_list_init(&queue->running);
}

void keel_admission_init(struct keel_admission *admission, struct keel_poller *poller)
{
	admission->poller = poller;
	keel_qp_budget_init(&admission->budget, poller->nic);
	init_queue(&admission->requests, admission);
	init_queue(&admission->accepts, admission);
	keel_timer_init(&admission->timer, admit);
	admission->limit =
		keel_max(keel_min(admission->budget.cap / 3, MOST_AT_ONCE), FEWEST_AT_ONCE);
}

void keel_admission_put_qp(struct keel_admission *admission, struct keel_qp_user *user)
{
	keel_qp_budget_put(&admission->budget, user);
	wake(admission);
}

bool keel_turn_ask(struct keel_turn *turn, struct keel_turn_queue *queue, bool urgent)
{
	struct keel_admission *admission = queue->admission;
	struct keel_list *list = urgent ? &queue->urgent : &queue->ordinary;

	turn->queue = queue;
	if (!next_waiter(queue) && queue->running_count < admission->limit &&
	    keel_qp_budget_has_room(&admission->budget)) {
		run(turn, queue);
		return true;
	}
	turn->since = queue->flow_time;
	keel_list_append(list, &turn->node);
	if (first_of(list) == turn)
		wake(admission);
	return false;
}

void keel_turn_end(struct keel_turn *turn, bool answered)
{
	struct keel_turn_queue *queue = turn->queue;

	if (!queue)
		return;
	if (answered && turn->running) {
		uint64_t now = now_of(queue);

		queue->flow_time += keel_min(now - queue->last_answer, STALL);
		queue->last_answer = now;
	}
	leave(turn);
	wake(queue->admission);
}
