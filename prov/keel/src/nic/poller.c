/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/poller.h"

#include <stdlib.h>

#include "util/log.h"

/* Room for two RDM endpoints. Drivers round up to a power of two, and keep one entry spare. */
enum {
	FIRST_QUEUE_ENTRIES = 4095
};

static int create_queue(struct keel_poller *poller, struct keel_hw_cq *hw_cq, size_t wanted)
{
	struct keel_nic *nic = poller->nic;
	size_t entries = keel_min(wanted, nic->traits.attr.max_cqe);
	int ret;

	hw_cq->cq = ibv_create_cq(nic->context, (int)entries, NULL, nic->channel, 0);
	if (!hw_cq->cq) {
		ret = keel_errno();
		keel_warn(CQ,
			  "%s: cannot create a completion queue of %zu entries: %s; check "
			  "`ulimit -l`",
			  nic->traits.name, entries, fi_strerror(-ret));
		return ret;
	}
	hw_cq->unreserved = entries;
	poller->capacity += entries;
	/* Somebody may already be asleep on the channel. */
	if (poller->armed)
		ibv_req_notify_cq(hw_cq->cq, 0);
	return 0;
}

int keel_poller_open(struct keel_poller *poller, struct keel_nic *nic)
{
	*poller = (struct keel_poller){ .nic = nic };
	keel_list_init(&poller->tasks);
	return create_queue(poller, &poller->first, FIRST_QUEUE_ENTRIES);
}

void keel_poller_close(struct keel_poller *poller)
{
	while (poller->first.next) {
		struct keel_hw_cq *hw_cq = poller->first.next;

		poller->first.next = hw_cq->next;
		ibv_destroy_cq(hw_cq->cq);
		free(hw_cq);
	}
	ibv_destroy_cq(poller->first.cq);
}

int keel_poller_reserve(struct keel_poller *poller, size_t entries, struct keel_hw_cq **hw_cq)
{
	struct keel_hw_cq *queue = &poller->first;
	int ret;

	if (entries > (size_t)poller->nic->traits.attr.max_cqe)
		return -FI_EINVAL;
	while (queue && queue->unreserved < entries)
		queue = queue->next;
	if (!queue) {
		queue = calloc(1, sizeof(*queue));
		if (!queue)
			return -FI_ENOMEM;
		ret = create_queue(poller, queue,
				   keel_next_power_of_two(poller->capacity + entries + 1) - 1);
		if (ret) {
			free(queue);
			return ret;
		}
		queue->next = poller->first.next;
		poller->first.next = queue;
		poller->has_extras = true;
	}
	queue->unreserved -= entries;
	*hw_cq = queue;
	return 0;
}

void keel_task_init(struct keel_task *task, void (*run)(struct keel_task *task))
{
	keel_list_init(&task->node);
	task->run = run;
}

void keel_task_schedule(struct keel_task *task, struct keel_poller *poller)
{
	if (keel_list_empty(&task->node))
		keel_list_append(&poller->tasks, &task->node);
	poller->has_extras = true;
}

static int poll_queue(struct keel_poller *poller, const struct keel_hw_cq *hw_cq)
{
	int fetched = ibv_poll_cq(hw_cq->cq, KEEL_POLL_BATCH, poller->batch);

	keel_poller_dispatch(poller, fetched);
	return fetched > 0 ? fetched : 0;
}

void keel_poller_schedule_all(struct keel_poller *poller, struct keel_list *tasks)
{
	keel_list_splice(&poller->tasks, tasks);
	poller->has_extras = true;
}

void keel_poller_run_tasks(struct keel_poller *poller)
{
	while (!keel_list_empty(&poller->tasks)) {
		struct keel_task *task =
			keel_container_of(keel_list_pop(&poller->tasks), struct keel_task, node);

		task->run(task);
	}
	poller->has_extras = poller->first.next;
}

int keel_poller_run_extras(struct keel_poller *poller)
{
	int handled = 0;

	for (struct keel_hw_cq *hw_cq = poller->first.next; hw_cq; hw_cq = hw_cq->next)
		handled += poll_queue(poller, hw_cq);
	keel_poller_run_tasks(poller);
	return handled;
}

int keel_poller_poll(struct keel_poller *poller)
{
	int handled = poll_queue(poller, &poller->first);

	return poller->has_extras ? handled + keel_poller_run_extras(poller) : handled;
}

bool keel_poller_drain(struct keel_poller *poller)
{
	for (size_t round = 0; round <= poller->capacity / KEEL_POLL_BATCH; round++) {
		if (!keel_poller_poll(poller))
			return true;
	}
	return false;
}

bool keel_poller_arm(struct keel_poller *poller)
{
	struct ibv_cq *cq;
	void *unused;
	bool works;

	/* Whoever takes an event asks for the next, on behalf of all who sleep on the channel. */
	while (!ibv_get_cq_event(poller->nic->channel, &cq, &unused))
		ibv_ack_cq_events(cq, 1);
	works = errno == EAGAIN;
	for (struct keel_hw_cq *hw_cq = &poller->first; hw_cq; hw_cq = hw_cq->next)
		ibv_req_notify_cq(hw_cq->cq, 0);
	poller->armed = true;
	/* What the drain leaves came after the request, and has raised an event. */
	keel_poller_drain(poller);
	return works;
}
