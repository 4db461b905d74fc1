/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/stall.h"

#include "util/log.h"

#define RETRY_PERIOD (10 * KEEL_MILLISECOND)

static void retry(struct keel_timer *timer)
{
	struct keel_engine *engine = keel_container_of(timer, struct keel_engine, stalls.retry);

	keel_tasks_run_in_line(&engine->stalls.tasks);
	keel_poller_run_tasks(&engine->ep->worker->poller);
}

void keel_stalls_init(struct keel_stalls *stalls)
{
	keel_list_init(&stalls->tasks);
	keel_timer_init(&stalls->retry, retry);
}

static bool has_timed_out(struct keel_engine *engine, uint64_t *since, uint64_t now)
{
	if (!*since)
		*since = now;
	return now - *since >= engine->ep->domain->settings.peer_timeout;
}

int keel_stall(struct keel_engine *engine, struct keel_task *task, uint64_t *since, int result)
{
	struct keel_reactor *reactor = &engine->ep->worker->reactor;

	if (result != -FI_EAGAIN) {
		*since = 0;
		return result;
	}
	if (!*since && !keel_is_stalled(engine))
		keel_warn(EP_DATA, "no adapter can copy device memory, so transfers wait: that "
				   "needs a port that is up, and two free QPs");
	if (has_timed_out(engine, since, keel_reactor_now(reactor)))
		return KEEL_CAUSE_NO_LOOPBACK;
	keel_task_cancel(task);
	keel_list_append(&engine->stalls.tasks, &task->node);
	if (!keel_timer_running(&engine->stalls.retry))
		keel_timer_start(&engine->stalls.retry, reactor, RETRY_PERIOD);
	return -FI_EAGAIN;
}

/* A caller that has not asked for a second has given up, and the next one waits anew. */
int keel_stall_gather(struct keel_engine *engine, void *to, struct keel_described vector,
		      size_t len)
{
	struct keel_stalls *stalls = &engine->stalls;
	int ret = keel_hmem_gather(engine->ep->worker, to, vector, 0, len);
	uint64_t now;

	if (ret != -FI_EAGAIN) {
		stalls->refusing_since = 0;
		return ret ? -keel_cause_errno(ret) : 0;
	}
	now = keel_reactor_now(&engine->ep->worker->reactor);
	if (now - stalls->last_refusal > KEEL_SECOND)
		stalls->refusing_since = 0;
	stalls->last_refusal = now;
	return has_timed_out(engine, &stalls->refusing_since, now) ? -FI_ENETDOWN : -FI_EAGAIN;
}
