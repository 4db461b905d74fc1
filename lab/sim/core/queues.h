/* SPDX-License-Identifier: BSD-2-Clause */
/* Work queues and completion queues, and the flush of a QP that has failed. */
#ifndef KEEL_SIM_CORE_QUEUES_H
#define KEEL_SIM_CORE_QUEUES_H

#include "core/memory.h"

bool sim_queue_init(struct sim_queue *queue, uint32_t depth, uint32_t max_sge, size_t slot_size);

static inline void *sim_queue_slot(const struct sim_queue *queue, uint32_t position)
{
	return (char *)sim_block_data(&queue->slots) +
	       (size_t)(position & queue->mask) * queue->stride;
}

/* A slot is free only when its completion, or a later one, has been polled. */
static inline bool sim_queue_is_full(const struct sim_queue *queue)
{
	return queue->posted - queue->freed >= queue->depth;
}

bool sim_cq_resize(struct sim_cq *cq, uint32_t size);
/* False if it is empty. Taking an entry frees the slots that it stands for. */
bool sim_cq_take(struct sim_cq *cq, struct ibv_wc *wc);
/* Removes the entries of one QP, or of all if that is 0. */
void sim_cq_purge(struct sim_cq *cq, sim_ref qp);

/*
 * Ends the oldest request in the QP's `sends` or `reads`. `wc` has its status, opcode and length.
 */
void sim_complete_send(struct sim_qp *qp, struct sim_queue *queue, struct ibv_wc wc);

/* Takes the oldest of the QP's `sends` or `reads`, and keeps its completion for the flush. */
void sim_lose_acknowledgement(struct sim_qp *qp, struct sim_queue *queue);

/* Whether a CQ or the SRQ that it uses has failed. */
bool sim_qp_has_failed_queue(const struct sim_qp *qp);
/* Whether it takes in what comes. NULL does not. */
bool sim_qp_listens(const struct sim_qp *qp);
/* The receive that the next message would take, or NULL; and its protection domain. */
struct sim_recv *sim_next_recv(struct sim_qp *qp, sim_ref *pd);
/*
 * Finds its memory. IBV_WC_RNR_RETRY_EXC_ERR if there is no receive; any other error is one with
 * which the receive has now failed.
 */
enum ibv_wc_status sim_open_recv(struct sim_qp *qp, uint64_t len, struct sim_span *span);
/* Takes that receive for a message that will never end. It completes when the QP is flushed. */
void sim_strand_recv(struct sim_qp *qp);
/* Takes and ends that receive. */
void sim_complete_recv(struct sim_qp *qp, struct ibv_wc wc, bool solicited);

/* Puts the QP in error, if it is not, and flushes all its work. */
void sim_qp_flush(struct sim_qp *qp);

#endif
