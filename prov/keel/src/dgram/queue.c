/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/queue.h"

#include <stdlib.h>

#include "nic/cause.h"
#include "util/clock.h"
#include "util/log.h"

#define FLUSH_INTERVAL KEEL_MILLISECOND
/* The longest wait for a flush, and the interval between attempts to restart. */
#define FLUSH_LIMIT (200 * KEEL_MILLISECOND)

static void restart(struct keel_timer *timer)
{
	struct keel_dgram *dgram = keel_container_of(timer, struct keel_dgram, hw.restart_timer);
	struct keel_worker *worker = dgram->ep.worker;

	keel_poller_drain(&worker->poller);
	if ((!keel_list_empty(&dgram->tx.posted) || !keel_list_empty(&dgram->rx.queue.posted)) &&
	    keel_now() - dgram->hw.halted_at < FLUSH_LIMIT) {
		keel_timer_start(timer, &worker->reactor, FLUSH_INTERVAL);
		return;
	}
	if (keel_qp_restart(&dgram->hw.qp, &dgram->hw.attr)) {
		keel_timer_start(timer, &worker->reactor, FLUSH_LIMIT);
		return;
	}
	dgram->hw.running = true;
	dgram->hw.restarted(dgram);
}

void keel_dgram_halt(struct keel_dgram *dgram, int cause)
{
	if (!dgram->hw.running)
		return;
	keel_info(EP_DATA, "the QP of %s is started again: %s",
		  keel_addr_text(&dgram->local.addr).text, keel_cause_text(cause));
	dgram->hw.running = false;
	dgram->hw.halted_at = keel_now();
	keel_qp_halt(&dgram->hw.qp);
	keel_timer_start(&dgram->hw.restart_timer, &dgram->ep.worker->reactor, FLUSH_INTERVAL);
}

static void handle_broken(struct keel_qp *qp, int cause)
{
	keel_dgram_halt(keel_container_of(qp, struct keel_dgram, hw.qp), cause);
}

static size_t cq_entries(const struct keel_dgram *dgram)
{
	return dgram->window + (dgram->shared_rx ? 0 : dgram->rx.queue.depth);
}

int keel_dgram_create_qp(struct keel_dgram *dgram)
{
	static const struct keel_qp_ops ops = { .broken = handle_broken };
	struct keel_worker *worker = dgram->ep.worker;
	struct keel_dgram_hw *hw = &dgram->hw;
	int ret = keel_poller_reserve_for_datagrams(&worker->poller, cq_entries(dgram), &hw->cq);

	if (ret)
		return ret;
	hw->attr = (struct keel_qp_attr){
		.type = dgram->transport->qp_type,
		.cq = hw->cq,
		.recv_cq = dgram->shared_rx ? dgram->shared_rx->cq : NULL,
		.srq = dgram->shared_rx ? dgram->shared_rx->srq : NULL,
		.send_depth = dgram->window,
		.recv_depth = dgram->rx.queue.depth,
		.max_sge = keel_min(dgram->limits.tx_iov + 1, worker->nic.caps.attr.max_sge),
		.max_recv_sge = dgram->rx.max_sge,
		.inline_size = worker->domain->settings.inline_size,
		.port = dgram->local.port,
		.pkey_index = dgram->local.pkey_index,
		.qkey = dgram->local.qkey,
	};
	ret = keel_qp_create(&hw->qp, &hw->attr, &ops);
	hw->running = !ret;
	if (!ret && dgram->shared_rx)
		keel_hash_insert(&dgram->shared_rx->endpoints, &dgram->by_qp_num,
				 hw->qp.verbs->qp_num);
	return ret;
}

void keel_dgram_destroy_qp(struct keel_dgram *dgram)
{
	dgram->hw.running = false;
	keel_qp_destroy(&dgram->hw.qp);
	if (dgram->by_qp_num.key)
		keel_hash_remove(&dgram->shared_rx->endpoints, &dgram->by_qp_num);
	dgram->by_qp_num.key = 0;
	keel_timer_stop(&dgram->hw.restart_timer);
	if (dgram->hw.cq)
		keel_poller_release(dgram->hw.cq, cq_entries(dgram));
	dgram->hw.cq = NULL;
}

void keel_dgram_queue_init(struct keel_dgram_queue *queue)
{
	keel_list_init(&queue->free);
	keel_list_init(&queue->ready);
	keel_list_init(&queue->posted);
}

void keel_dgram_queues_init(struct keel_dgram *dgram, void (*restarted)(struct keel_dgram *))
{
	keel_dgram_queue_init(&dgram->tx);
	keel_dgram_queue_init(&dgram->rx.queue);
	dgram->hw.restarted = restarted;
	keel_timer_init(&dgram->hw.restart_timer, restart);
}

int keel_dgram_queue_open(struct keel_nic *nic, struct keel_dgram_queue *queue, size_t size,
			  size_t header_size,
			  void (*done)(struct keel_work *, const struct ibv_wc *))
{
	keel_buffers_init(&queue->headers, nic, header_size);
	queue->operations = calloc(queue->depth, size);
	if (!queue->operations || keel_buffers_grow(&queue->headers, queue->depth))
		return -FI_ENOMEM;
	for (size_t i = 0; i < queue->depth; i++) {
		struct keel_dgram_op *op = (void *)((char *)queue->operations + i * size);

		op->work.done = done;
		op->header = keel_buffers_get(&queue->headers);
		keel_list_append(&queue->free, &op->node);
	}
	return 0;
}

void keel_dgram_queue_close(struct keel_dgram_queue *queue)
{
	keel_buffers_destroy(&queue->headers);
	free(queue->operations);
	queue->operations = NULL;
	keel_dgram_queue_init(queue);
}

int keel_dgram_queue_make_room(struct keel_worker *worker, struct keel_dgram_queue *queue)
{
	if (unlikely(!queue->operations))
		return -FI_EOPBADSTATE;
	if (unlikely(worker->nic.failed))
		return -FI_ENODEV;
	/* A caller that only injects never polls, so poll here. */
	if (unlikely(keel_list_empty(&queue->free)))
		keel_worker_make_room(worker);
	return keel_list_empty(&queue->free) ? -FI_EAGAIN : 0;
}
