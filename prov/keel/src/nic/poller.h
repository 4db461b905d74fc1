/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A domain's hardware completion queues. Endpoints share them, so a poll costs the same for any
 * number of endpoints, and progresses them all. Each user reserves the entries that it can have
 * outstanding, so a queue cannot overrun; when one is fully reserved, a larger one is added. The
 * queues of spare adapters are polled with the rest, while anything is reserved in them. Callers
 * hold the worker's lock. Completion handlers and tasks must not poll.
 */
#ifndef KEEL_NIC_POLLER_H
#define KEEL_NIC_POLLER_H

#include <stdalign.h>

#include "nic/nic.h"

#define KEEL_POLL_BATCH 16
/* Half of a send queue, so that the adapter works on one batch while the next is made. */
#define KEEL_POST_BATCH 32

/* Work that is deferred to the end of the next poll, so that many requests for it cause one run. */
struct keel_task {
	struct keel_list node;
	void (*run)(struct keel_task *task);
};

struct keel_hw_cq {
	enum keel_dp_kind kind;
	bool is_used; /* it has had a reservation, which has fixed its kind */
	struct keel_mlx5_cq mlx5;
	struct ibv_cq *cq;
	struct keel_poller *poller;
	struct keel_nic *nic;
	size_t size, unreserved;
	struct keel_hw_cq *next;
};

/* Work requests on their way to the driver. nic/datapath.h owns it. */
struct keel_dp {
	struct ibv_send_wr lone_wr; /* filled in once, but for a few fields */
	struct ibv_sge lone_sge;
	/* For the driver to write to. On the stack it would cost each post a frame. */
	union {
		struct ibv_send_wr *send;
		struct ibv_recv_wr *recv;
	} bad_wr;
	size_t batch_len;
	struct {
		struct ibv_send_wr wr;
		struct ibv_sge sge;
	} batch[KEEL_POST_BATCH + 1];
};

/* What a poll asks besides the hardware queues. It adds its own descriptors to the poller's. */
struct keel_poll_source {
	/* Handles one batch, and returns how much that was. */
	int (*poll)(struct keel_poll_source *source);
	void (*request_events)(struct keel_poll_source *source, bool solicited_only);
};

struct keel_poller {
	struct keel_hw_cq first;
	/* The source is polled while this word is not 0. The source may point it elsewhere. */
	const _Atomic uint64_t *attention;
	struct keel_poll_source *source; /* or NULL */
	size_t qps;	     /* nic/qp.c counts them; with none, the queues stay empty */
	bool skipped_queues; /* in the last poll that asked the source first */
	/* A poll must also handle other queues than the first, or tasks. */
	alignas(uint16_t) bool has_extras;
	bool first_takes_verbs; /* beside it, so that one load tests both */
	bool armed;		/* notification has been requested, so new queues need it too */
	bool solicited_only;	/* the last request was for solicited completions and errors */
	size_t capacity;	/* of all queues */
	struct keel_list tasks;
	struct keel_list foreground_tasks;
	struct keel_nic *nic; /* the domain's own */
	size_t extra_entries; /* reserved in other queues than the first */
	int fd;		      /* readable when a queue that is armed has a completion */
	unsigned int cpu;     /* chooses the interrupt vector of new queues */
	struct ibv_wc batch[KEEL_POLL_BATCH];
	struct keel_dp dp;
};

int keel_poller_open(struct keel_poller *poller, struct keel_nic *nic);
void keel_poller_close(struct keel_poller *poller);

/* Takes NULL. */
void keel_poller_set_source(struct keel_poller *poller, struct keel_poll_source *source);

static inline bool keel_poller_source_is_ready(const struct keel_poller *poller)
{
	return atomic_load(poller->attention);
}

/* Polls a source that is ready. False if the queues can wait, for at most one poll. */
static inline bool keel_poller_poll_source(struct keel_poller *poller)
{
	bool skips = poller->source->poll(poller->source) && !poller->skipped_queues;

	poller->skipped_queues = skips;
	return !skips && poller->qps;
}

/* For later queues, and for the first if nothing uses it yet: a queue cannot change its vector. */
void keel_poller_set_cpu(struct keel_poller *poller, unsigned int cpu);

/* For RC QPs. The adapter is open, and stays so until the poller is closed. */
int keel_poller_reserve(struct keel_poller *poller, struct keel_nic *nic, size_t entries,
			struct keel_hw_cq **hw_cq);
/* The same on the domain's own adapter, in a queue that is not direct. */
int keel_poller_reserve_for_datagrams(struct keel_poller *poller, size_t entries,
				      struct keel_hw_cq **hw_cq);
/* Reserves more in that very queue. False if it lacks the room. */
bool keel_poller_extend(struct keel_hw_cq *hw_cq, size_t entries);
void keel_poller_release(struct keel_hw_cq *hw_cq, size_t entries);

void keel_task_init(struct keel_task *task, void (*run)(struct keel_task *task));
/* Scheduling a task that is already waiting does nothing. */
void keel_task_schedule(struct keel_task *task, struct keel_poller *poller);

/* The same, but it runs only in a data call of the application's, such as a poll. */
void keel_task_schedule_foreground(struct keel_task *task, struct keel_poller *poller);

static inline void keel_task_cancel(struct keel_task *task)
{
	keel_list_detach(&task->node);
}

/* Schedules every task on a list, and empties the list. */
void keel_poller_schedule_all(struct keel_poller *poller, struct keel_list *tasks);
/*
 * Runs the tasks of a list in order. It stops at the first that appends itself again, and puts that
 * back at the front.
 */
void keel_tasks_run_in_line(struct keel_list *tasks);
/* Runs the tasks now, for a caller that has scheduled some outside a poll. */
void keel_poller_run_tasks(struct keel_poller *poller);

/* Polls the other queues, and runs the tasks. Returns the completions that it handled. */
int keel_poller_run_extras(struct keel_poller *poller);

/* Handles one batch from the first queue, and returns how many that was. */
int keel_poller_poll_first(struct keel_poller *poller);

/* Handles one batch from each queue, then the tasks. Returns the completions that it handled. */
int keel_poller_poll(struct keel_poller *poller);

/* Handles at least all that was in the queues at the call. False if more keeps coming. */
bool keel_poller_drain(struct keel_poller *poller);

/* Has the next completion of that kind make `poller->fd` readable. A poll must follow. */
void keel_poller_request_events(struct keel_poller *poller, bool solicited_only);
/* Whether `poller->fd` is readable. */
bool keel_poller_has_event(const struct keel_poller *poller);
/* Drains, and has the next completion make `poller->fd` readable. */
void keel_poller_arm(struct keel_poller *poller);

#endif
