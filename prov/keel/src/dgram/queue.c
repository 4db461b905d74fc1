/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/queue.h"

#include <stdlib.h>

#include "dgram/recv.h"
#include "dgram/send.h"
#include "nic/cause.h"
#include "util/clock.h"
#include "util/log.h"

#define FLUSH_INTERVAL KEEL_MILLISECOND
/* A QP that flushes nothing, or will not start, is tried again this often. */
#define FLUSH_LIMIT (200 * KEEL_MILLISECOND)

static bool is_flushed(const struct keel_dgram *dgram)
{
	return keel_list_empty(&dgram->tx.posted) && keel_list_empty(&dgram->rx.posted);
}

static void restart(struct keel_timer *timer)
{
	struct keel_dgram *dgram = keel_container_of(timer, struct keel_dgram, restart_timer);
	struct keel_domain *domain = dgram->ep.domain;

	keel_poller_drain(&domain->poller);
	if (!is_flushed(dgram) && keel_now() - dgram->halted_at < FLUSH_LIMIT) {
		keel_timer_start(timer, &domain->reactor, FLUSH_INTERVAL);
		return;
	}
	if (keel_qp_restart(&dgram->qp, &dgram->qp_attr)) {
		keel_timer_start(timer, &domain->reactor, FLUSH_LIMIT);
		return;
	}
	/* These may have left, and a datagram is sent once at most. */
	keel_dgram_tx_fail(dgram, &dgram->tx.posted, IBV_WC_WR_FLUSH_ERR);
	keel_list_splice(&dgram->rx.ready, &dgram->rx.posted);
	dgram->send_failed = false;
	dgram->running = true;
	keel_dgram_rx_post(dgram);
	keel_dgram_tx_post(&dgram->doorbell);
}

void keel_dgram_halt(struct keel_dgram *dgram, int cause)
{
	if (!dgram->running)
		return;
	keel_info(EP_DATA, "the QP of %s is started again: %s", keel_addr_text(&dgram->addr).text,
		  keel_cause_text(cause));
	dgram->running = false;
	dgram->halted_at = keel_now();
	keel_qp_halt(&dgram->qp);
	keel_timer_start(&dgram->restart_timer, &dgram->ep.domain->reactor, FLUSH_INTERVAL);
}

static void handle_broken(struct keel_qp *qp, int cause)
{
	keel_dgram_halt(keel_container_of(qp, struct keel_dgram, qp), cause);
}

const struct keel_qp_ops keel_dgram_qp_ops = { .broken = handle_broken };

static void empty_lists(struct keel_dgram_queue *queue)
{
	keel_list_init(&queue->free);
	keel_list_init(&queue->ready);
	keel_list_init(&queue->posted);
}

void keel_dgram_queues_init(struct keel_dgram *dgram)
{
	empty_lists(&dgram->tx);
	empty_lists(&dgram->rx);
	keel_task_init(&dgram->doorbell, keel_dgram_tx_post);
	keel_timer_init(&dgram->restart_timer, restart);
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

void keel_dgram_queue_close(struct keel_dgram_queue *queue)
{
	keel_buffers_destroy(&queue->headers);
	free(queue->operations);
	queue->operations = NULL;
	empty_lists(queue);
}

int keel_dgram_queue_make_room(struct keel_dgram *dgram, struct keel_dgram_queue *queue)
{
	if (unlikely(!dgram->ep.enabled))
		return -FI_EOPBADSTATE;
	if (unlikely(dgram->ep.domain->nic.failed))
		return -FI_ENODEV;
	/* A caller that only injects never polls. */
	if (unlikely(keel_list_empty(&queue->free)))
		keel_domain_progress(dgram->ep.domain);
	return keel_list_empty(&queue->free) ? -FI_EAGAIN : 0;
}
