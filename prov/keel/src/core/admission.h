/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bounds a domain's attempts to connect, so that slow connecting does not add to its own load. An
 * attempt waits for a turn, and for room in the QP budget. Requests and accepts have a queue each,
 * so neither waits for the other. Callers hold the worker's lock.
 *
 * Attempts to peers that are dead or stopped could hold every turn. So while no attempt gets an
 * answer, old ones give way to those that wait.
 */
#ifndef KEEL_CORE_ADMISSION_H
#define KEEL_CORE_ADMISSION_H

#include "core/qp_budget.h"
#include "nic/poller.h"

struct keel_turn;

struct keel_turn_ops {
	/* `excused` is the part of the wait in which other attempts were being answered. */
	void (*begin)(struct keel_turn *turn, uint64_t excused);
	/* The turn has been taken away. */
	void (*preempted)(struct keel_turn *turn);
};

struct keel_turn {
	struct keel_list node;
	struct keel_turn_queue *queue; /* NULL unless it waits or runs */
	const struct keel_turn_ops *ops;
	bool running;
	uint64_t since;		/* when it began; while it waits, the queue's `flow_time` */
	uint64_t protected_for; /* the owner's: how long it gives way only to urgent turns */
};

struct keel_turn_queue {
	struct keel_admission *admission;
	struct keel_list urgent, ordinary, running; /* each oldest first */
	size_t running_count;
	uint64_t last_answer;
	uint64_t flow_time; /* in which answers have kept coming */
};

struct keel_admission {
	struct keel_qp_budget budget;
	struct keel_turn_queue requests, accepts;
	struct keel_poller *poller;
	struct keel_timer timer;
	size_t limit;  /* of each queue's running turns, and of probes */
	size_t probes; /* rdm/path_probe.c counts them */
};

/* It needs no teardown once every turn has ended. */
void keel_admission_init(struct keel_admission *admission, struct keel_poller *poller);
/* Gives a QP back to the budget, and lets the next attempt have it. */
void keel_admission_put_qp(struct keel_admission *admission, struct keel_qp_user *user);

/* True if the turn begins at once. Otherwise `begin` is called later. The turn must have ended. */
bool keel_turn_ask(struct keel_turn *turn, struct keel_turn_queue *queue, bool urgent);
/* Whether it waits or runs. Does nothing if it has ended. */
void keel_turn_end(struct keel_turn *turn, bool answered);

/* Whether an attempt was answered just now. */
bool keel_turn_queue_is_flowing(const struct keel_turn_queue *queue);

static inline bool keel_turn_is_waiting(const struct keel_turn *turn)
{
	return turn->queue && !turn->running;
}

#endif
