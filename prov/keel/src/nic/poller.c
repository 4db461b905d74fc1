/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/poller.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "nic/datapath.h"
#include "nic/dp_choice.h"
#include "nic/queues.h"
#include "util/log.h"
#include "util/proc.h"

/* Under a lower limit the QPs that need a large first queue do not fit anyway. */
#define AMPLE_LOCKED_MEMORY (256 * KEEL_MIB)

/* Drivers round up to a power of two, and keep one entry spare. */
enum {
	/* Room for two RDM endpoints, or for one with 800 peers. */
	SMALL_FIRST_QUEUE = 4095,
	/* For one with 6,000 peers, since a further queue would slow every poll. It takes 1 MiB. */
	LARGE_FIRST_QUEUE = 16383,
};

static void request_event(struct keel_hw_cq *hw_cq)
{
	if (hw_cq->kind == KEEL_DP_DIRECT)
		keel_mlx5_arm(&hw_cq->mlx5, hw_cq->poller->solicited_only);
	else
		ibv_req_notify_cq(hw_cq->cq, hw_cq->poller->solicited_only);
}

static int create_queue(struct keel_poller *poller, struct keel_nic *nic, struct keel_hw_cq *hw_cq,
			size_t wanted)
{
	struct epoll_event readable = { .events = EPOLLIN };
	size_t entries = keel_min(wanted, nic->caps.attr.max_cqe);

	if (epoll_ctl(poller->fd, EPOLL_CTL_ADD, nic->channel->fd, &readable) && errno != EEXIST)
		return keel_errno();

	hw_cq->cq = keel_hw_cq_create(nic, entries, nic->channel, poller->cpu);
	if (!hw_cq->cq)
		return keel_errno();
	hw_cq->cq->cq_context = hw_cq;
	hw_cq->poller = poller;
	hw_cq->nic = nic;
	hw_cq->size = entries;
	hw_cq->unreserved = entries;
	poller->capacity += entries;
	/* Somebody may already be asleep on the channel. */
	if (poller->armed)
		request_event(hw_cq);
	return 0;
}

void keel_poller_set_source(struct keel_poller *poller, struct keel_poll_source *source)
{
	static const _Atomic uint64_t never;

	poller->attention = &never;
	poller->source = source;
	if (source && poller->armed)
		source->request_events(source, poller->solicited_only);
}

int keel_poller_open(struct keel_poller *poller, struct keel_nic *nic)
{
	int ret;

	*poller = (struct keel_poller){ .nic = nic, .fd = epoll_create1(EPOLL_CLOEXEC) };
	if (poller->fd < 0)
		return keel_explain_descriptor("completions");
	poller->first_takes_verbs = true;
	poller->cpu = sched_getcpu();
	keel_list_init(&poller->tasks);
	keel_list_init(&poller->foreground_tasks);
	keel_dp_init(&poller->dp);
	keel_poller_set_source(poller, NULL);
	ret = create_queue(poller, nic, &poller->first,
			   keel_memlock_limit() < AMPLE_LOCKED_MEMORY ? SMALL_FIRST_QUEUE
								      : LARGE_FIRST_QUEUE);
	if (ret)
		close(poller->fd);
	return ret;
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
	close(poller->fd);
}

void keel_poller_set_cpu(struct keel_poller *poller, unsigned int cpu)
{
	struct keel_hw_cq *first = &poller->first;
	struct ibv_cq *cq;

	if (cpu == poller->cpu)
		return;
	poller->cpu = cpu;
	if (first->unreserved < first->size || first->kind == KEEL_DP_DIRECT)
		return;
	cq = keel_hw_cq_create(first->nic, first->size, first->nic->channel, cpu);
	if (!cq)
		return;
	if (ibv_destroy_cq(first->cq)) {
		ibv_destroy_cq(cq);
		return;
	}
	first->cq = cq;
	cq->cq_context = first;
	if (poller->armed)
		request_event(first);
}

static int add_queue(struct keel_poller *poller, struct keel_nic *nic, size_t entries,
		     struct keel_hw_cq **hw_cq)
{
	struct keel_hw_cq *queue = calloc(1, sizeof(*queue));
	int ret = queue ? create_queue(poller, nic, queue, keel_next_power_of_two(entries + 1) - 1)
			: -FI_ENOMEM;

	if (ret) {
		free(queue);
		return ret;
	}
	queue->next = poller->first.next;
	poller->first.next = queue;
	*hw_cq = queue;
	return 0;
}

bool keel_poller_extend(struct keel_hw_cq *hw_cq, size_t entries)
{
	if (hw_cq->unreserved < entries)
		return false;
	hw_cq->unreserved -= entries;
	if (hw_cq != &hw_cq->poller->first) {
		hw_cq->poller->extra_entries += entries;
		hw_cq->poller->has_extras = true;
	}
	return true;
}

/* A request for an event that libmlx5 has made on the empty queue holds for the direct path too. */
static int start_using(struct keel_hw_cq *queue, enum keel_dp_kind kind)
{
	int ret = kind == KEEL_DP_DIRECT
			  ? keel_mlx5_adopt_cq(&queue->mlx5, &queue->nic->dp.mlx5, queue->cq)
			  : 0;

	if (ret)
		return ret;
	queue->kind = kind;
	queue->poller->first_takes_verbs = queue->poller->first.kind != KEEL_DP_DIRECT;
	queue->is_used = true;
	return 0;
}

static int reserve(struct keel_poller *poller, struct keel_nic *nic, enum keel_dp_kind kind,
		   size_t entries, struct keel_hw_cq **hw_cq)
{
	struct keel_hw_cq *queue;
	size_t booked_up = 0;
	int ret;

	if (entries > (size_t)nic->caps.attr.max_cqe)
		return -FI_EINVAL;
	for (queue = &poller->first; queue; queue = queue->next) {
		if (queue->nic != nic || (queue->is_used && queue->kind != kind))
			continue;
		if (queue->unreserved >= entries)
			break;
		booked_up += queue->size;
	}
	ret = queue ? 0 : add_queue(poller, nic, booked_up + entries, &queue);
	if (!ret && !queue->is_used)
		ret = start_using(queue, kind);
	if (ret)
		return ret;
	keel_poller_extend(queue, entries);
	*hw_cq = queue;
	return 0;
}

int keel_poller_reserve(struct keel_poller *poller, struct keel_nic *nic, size_t entries,
			struct keel_hw_cq **hw_cq)
{
	return reserve(poller, nic, keel_dp_choose(nic), entries, hw_cq);
}

int keel_poller_reserve_for_datagrams(struct keel_poller *poller, size_t entries,
				      struct keel_hw_cq **hw_cq)
{
	return reserve(poller, poller->nic, KEEL_DP_VERBS, entries, hw_cq);
}

void keel_poller_release(struct keel_hw_cq *hw_cq, size_t entries)
{
	hw_cq->unreserved += entries;
	if (hw_cq != &hw_cq->poller->first)
		hw_cq->poller->extra_entries -= entries;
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

void keel_task_schedule_foreground(struct keel_task *task, struct keel_poller *poller)
{
	if (keel_list_empty(&task->node))
		keel_list_append(&poller->foreground_tasks, &task->node);
	poller->has_extras = true;
}

static int poll_queue(struct keel_hw_cq *hw_cq)
{
	static const size_t always_room = 1;
	int fetched;

	if (hw_cq->kind == KEEL_DP_DIRECT)
		return keel_dp_poll_direct(hw_cq, &always_room);
	fetched = keel_dp_fetch(hw_cq->poller, hw_cq);
	keel_dp_dispatch(hw_cq->poller, fetched);
	return fetched > 0 ? fetched : 0;
}

int keel_poller_poll_first(struct keel_poller *poller)
{
	return poll_queue(&poller->first);
}

void keel_tasks_run_in_line(struct keel_list *tasks)
{
	while (!keel_list_empty(tasks)) {
		struct keel_task *task =
			keel_container_of(keel_list_pop(tasks), struct keel_task, node);

		task->run(task);
		if (tasks->prev == &task->node) {
			keel_list_remove(&task->node);
			keel_list_append(tasks->next, &task->node);
			return;
		}
	}
}

void keel_poller_schedule_all(struct keel_poller *poller, struct keel_list *tasks)
{
	keel_list_splice(&poller->tasks, tasks);
	poller->has_extras = true;
}

void keel_poller_run_tasks(struct keel_poller *poller)
{
	if (unlikely(!keel_list_empty(&poller->foreground_tasks)) &&
	    !poller->nic->reactor->lock.slow_held)
		keel_list_splice(&poller->tasks, &poller->foreground_tasks);
	while (!keel_list_empty(&poller->tasks)) {
		struct keel_task *task =
			keel_container_of(keel_list_pop(&poller->tasks), struct keel_task, node);

		task->run(task);
	}
	poller->has_extras = poller->extra_entries || !keel_list_empty(&poller->foreground_tasks);
}

int keel_poller_run_extras(struct keel_poller *poller)
{
	int handled = 0;

	for (struct keel_hw_cq *hw_cq = poller->first.next; hw_cq; hw_cq = hw_cq->next) {
		if (hw_cq->unreserved < hw_cq->size)
			handled += poll_queue(hw_cq);
	}
	keel_poller_run_tasks(poller);
	return handled;
}

int keel_poller_poll(struct keel_poller *poller)
{
	int handled = poll_queue(&poller->first);

	if (keel_poller_source_is_ready(poller))
		handled += poller->source->poll(poller->source);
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

static void read_events(const struct keel_hw_cq *hw_cq)
{
	struct ibv_comp_channel *channel = hw_cq->nic->channel;
	struct ibv_cq *cq;
	void *context;

	while (!ibv_get_cq_event(channel, &cq, &context)) {
		ibv_ack_cq_events(cq, 1);
		((struct keel_hw_cq *)cq->cq_context)->mlx5.events++;
	}
	/* The channel of a removed device stays readable, which would make sleepers spin. */
	if (errno != EAGAIN && errno != EINTR)
		epoll_ctl(hw_cq->poller->fd, EPOLL_CTL_DEL, channel->fd, NULL);
}

void keel_poller_request_events(struct keel_poller *poller, bool solicited_only)
{
	poller->solicited_only = solicited_only;
	for (struct keel_hw_cq *hw_cq = &poller->first; hw_cq; hw_cq = hw_cq->next)
		read_events(hw_cq);
	/* Only now, since queues share a channel, and one that is not empty may raise at once. */
	for (struct keel_hw_cq *hw_cq = &poller->first; hw_cq; hw_cq = hw_cq->next)
		request_event(hw_cq);
	if (poller->source)
		poller->source->request_events(poller->source, solicited_only);
	poller->armed = true;
}

bool keel_poller_has_event(const struct keel_poller *poller)
{
	return poll(&(struct pollfd){ .fd = poller->fd, .events = POLLIN }, 1, 0) > 0;
}

void keel_poller_arm(struct keel_poller *poller)
{
	keel_poller_request_events(poller, false);
	/* Any completion that the drain leaves came after the rearming, and has raised an event. */
	keel_poller_drain(poller);
}
