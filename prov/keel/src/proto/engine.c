/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/engine.h"

#include "link/session.h"
#include "nic/self_test.h"
#include "proto/caps.h"
#include "proto/op.h"
#include "proto/recv.h"
#include "proto/stall.h"

/*
 * What one transfer has in flight on a primary channel. That is 20 us of a 400 Gb/s link, several
 * round trips, and it is all that a small message has to wait behind.
 */
#define CHUNK_SIZE KEEL_MIB

/*
 * Up to the default, copying is quicker than a rendezvous (docs/performance.md). That is not worth
 * larger buffers for each peer, nor fewer shared ones.
 */
static size_t choose_eager_size(const struct keel_domain *domain)
{
	const struct keel_settings *settings = &domain->settings;

	if (keel_setting_is_given(settings, &settings->eager_size) ||
	    keel_rx_pool_can_afford(&domain->worker.reg_ctx, settings->eager_size))
		return settings->eager_size;
	return KEEL_INJECT_SIZE;
}

static void run_unpark(struct keel_task *task)
{
	keel_engine_unpark(keel_container_of(task, struct keel_engine, unpark));
}

static void run_pin_waiters(struct keel_task *task)
{
	keel_tasks_run_in_line(
		&keel_container_of(task, struct keel_engine, run_pin_waiters)->pin_waiters);
}

int keel_engine_init(struct keel_engine *engine, struct keel_ep *ep, const struct fi_info *info,
		     bool one_peer)
{
	struct keel_worker *worker = ep->worker;
	size_t eager_size = choose_eager_size(worker->domain);

	if (one_peer)
		eager_size = keel_min(eager_size, KEEL_INJECT_SIZE);
	*engine = (struct keel_engine){
		.ep = ep,
		.queue = &engine->own_queue,
		.rma_follows_sends =
			info->tx_attr && (info->tx_attr->msg_order & (FI_ORDER_RAS | FI_ORDER_WAS)),
		.eager_size = eager_size,
		.rx_eager_size = keel_max(eager_size, KEEL_INJECT_SIZE),
		.inject_size = keel_max(
			info->tx_attr ? keel_min(info->tx_attr->inject_size, KEEL_LARGEST_INJECT)
				      : 0,
			KEEL_INJECT_SIZE),
		.queue_limit = info->tx_attr && info->tx_attr->size ? info->tx_attr->size
								    : KEEL_DEFAULT_TX_SIZE,
	};
	keel_list_init(&engine->unexpected_sources);
	keel_list_init(&engine->claimed);
	keel_list_init(&engine->early_data);
	keel_list_init(&engine->pin_waiters);
	keel_task_init(&engine->run_pin_waiters, run_pin_waiters);
	keel_list_init(&engine->parked);
	keel_task_init(&engine->unpark, run_unpark);
	keel_stalls_init(&engine->stalls);
	keel_link_group_init(&engine->links, &worker->totals, eager_size);
	engine->links.repeats_writes = worker->domain->settings.repeat_writes;
	keel_rc_init(&engine->links.rc, &worker->poller, &worker->reg_ctx,
		     KEEL_MAX_HEADER_SIZE + engine->rx_eager_size, one_peer);
	keel_pool_init(&engine->ops.pool, KEEL_OP_SIZE);
	if (keel_recv_queue_init(&engine->own_queue, ep) || keel_hash_init(&engine->ops.by_id))
		return -FI_ENOMEM;
	return 0;
}

int keel_engine_enable(struct keel_engine *engine, const struct keel_cm_id *bound)
{
	struct keel_nic *nic = &engine->ep->worker->nic;
	int ret = keel_nic_max_message(nic, bound->port, &engine->max_frag);

	if (ret)
		return ret;
	engine->chunk_size = keel_min(engine->max_frag, CHUNK_SIZE);
	if (keel_nic_has_quirk(nic, KEEL_QUIRK_READS_BURST))
		engine->max_frag = engine->chunk_size / 2;
	engine->queue = keel_recv_queue_of(engine->ep);
	if (engine->queue != &engine->own_queue)
		keel_list_append(&engine->queue->sharers, &engine->sharer_node);
	ret = keel_rc_enable(&engine->links.rc);
	if (!ret)
		keel_self_test_run(nic, &bound->local);
	return ret;
}

void keel_engine_trim(struct keel_engine *engine)
{
	keel_rc_signal_idle_channels(&engine->links.rc);
	keel_pool_trim(&engine->links.packets);
	keel_pool_trim(&engine->ops.pool);
	keel_hash_trim(&engine->ops.by_id);
	keel_recv_queue_trim(engine->queue);
	keel_cq_trim(engine->ep->tx.cq);
	keel_cq_trim(engine->ep->rx.cq);
}

void keel_engine_leave_shared_queue(struct keel_engine *engine)
{
	if (engine->queue == &engine->own_queue)
		return;
	keel_list_remove(&engine->sharer_node);
	engine->queue = &engine->own_queue;
}

void keel_engine_disable(struct keel_engine *engine)
{
	keel_engine_leave_shared_queue(engine);
	keel_rc_disable(&engine->links.rc);
}

void keel_engine_lose_devices(struct keel_engine *engine)
{
	const struct keel_engine *sharer;

	engine->no_device = true;
	keel_list_for_each(sharer, &engine->queue->sharers, sharer_node) {
		if (!sharer->no_device)
			return;
	}
	keel_recv_shut_down(engine->queue, KEEL_CAUSE_DEVICE_GONE);
}

void keel_engine_destroy(struct keel_engine *engine)
{
	keel_task_cancel(&engine->run_pin_waiters);
	keel_timer_stop(&engine->stalls.retry);
	keel_engine_disable(engine);
	keel_recv_queue_destroy(&engine->own_queue);
	keel_hash_destroy(&engine->ops.by_id);
	keel_pool_destroy(&engine->ops.pool);
	keel_link_group_destroy(&engine->links);
}
