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
	struct keel_domain *domain = dgram->ep.domain;

	keel_poller_drain(&domain->poller);
	if ((!keel_list_empty(&dgram->tx.posted) || !keel_list_empty(&dgram->rx.posted)) &&
	    keel_now() - dgram->hw.halted_at < FLUSH_LIMIT) {
		keel_timer_start(timer, &domain->reactor, FLUSH_INTERVAL);
		return;
	}
	if (keel_qp_restart(&dgram->hw.qp, &dgram->hw.attr)) {
		keel_timer_start(timer, &domain->reactor, FLUSH_LIMIT);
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
	keel_timer_start(&dgram->hw.restart_timer, &dgram->ep.domain->reactor, FLUSH_INTERVAL);
}

static void handle_broken(struct keel_qp *qp, int cause)
{
	keel_dgram_halt(keel_container_of(qp, struct keel_dgram, hw.qp), cause);
}

static size_t cq_entries(const struct keel_dgram *dgram)
{
	return dgram->tx.depth + dgram->rx.depth;
}

int keel_dgram_create_qp(struct keel_dgram *dgram)
{
	static const struct keel_qp_ops ops = { .broken = handle_broken };
	struct keel_domain *domain = dgram->ep.domain;
	struct keel_dgram_hw *hw = &dgram->hw;
	int ret = keel_poller_reserve_for_datagrams(&domain->poller, cq_entries(dgram), &hw->cq);

	if (ret)
		return ret;
	hw->attr = (struct keel_qp_attr){
		.type = dgram->transport->qp_type,
		.cq = hw->cq,
		.send_depth = dgram->tx.depth,
		.recv_depth = dgram->rx.depth,
		.max_sge = keel_min(dgram->iov_limit + KEEL_DGRAM_OWN_SEGMENTS,
				    domain->nic.caps.attr.max_sge),
		.inline_size = domain->settings.inline_size,
		.port = dgram->local.port,
		.pkey_index = dgram->local.pkey_index,
		.qkey = dgram->local.qkey,
	};
	ret = keel_qp_create(&hw->qp, &hw->attr, &ops);
	hw->running = !ret;
	return ret;
}

void keel_dgram_destroy_qp(struct keel_dgram *dgram)
{
	dgram->hw.running = false;
	keel_qp_destroy(&dgram->hw.qp);
	keel_timer_stop(&dgram->hw.restart_timer);
	if (dgram->hw.cq)
		keel_poller_release(dgram->hw.cq, cq_entries(dgram));
	dgram->hw.cq = NULL;
}

static void empty_lists(struct keel_dgram_queue *queue)
{
	keel_list_init(&queue->free);
	keel_list_init(&queue->ready);
	keel_list_init(&queue->posted);
}

void keel_dgram_queues_init(struct keel_dgram *dgram, void (*restarted)(struct keel_dgram *))
{
	empty_lists(&dgram->tx);
	empty_lists(&dgram->rx);
	dgram->hw.restarted = restarted;
	keel_timer_init(&dgram->hw.restart_timer, restart);
}

int keel_dgram_queue_open(struct keel_dgram *dgram, struct keel_dgram_queue *queue, size_t size,
			  size_t header_size,
			  void (*done)(struct keel_work *, const struct ibv_wc *))
{
	keel_buffers_init(&queue->headers, &dgram->ep.domain->nic, header_size);
	queue->operations = calloc(queue->depth, size);
	if (!queue->operations || keel_buffers_grow(&queue->headers, queue->depth))
		return -FI_ENOMEM;
	for (size_t i = 0; i < queue->depth; i++) {
		struct keel_dgram_op *op = (void *)((char *)queue->operations + i * size);

		op->work.done = done;
		op->dgram = dgram;
		op->header = keel_buffers_get(&queue->headers);
		keel_list_append(&queue->free, &op->node);
	}
	return 0;
}

static void close_queue(struct keel_dgram_queue *queue)
{
	keel_buffers_destroy(&queue->headers);
	free(queue->operations);
	queue->operations = NULL;
	empty_lists(queue);
}

void keel_dgram_queues_close(struct keel_dgram *dgram)
{
	close_queue(&dgram->tx);
	close_queue(&dgram->rx);
	keel_buffers_destroy(&dgram->spill);
}

int keel_dgram_queue_make_room(struct keel_dgram *dgram, struct keel_dgram_queue *queue)
{
	if (unlikely(!dgram->ep.enabled))
		return -FI_EOPBADSTATE;
	if (unlikely(dgram->ep.domain->nic.failed))
		return -FI_ENODEV;
	/* A caller that only injects never polls, so poll here. */
	if (unlikely(keel_list_empty(&queue->free)))
		keel_domain_make_room(dgram->ep.domain);
	return keel_list_empty(&queue->free) ? -FI_EAGAIN : 0;
}
