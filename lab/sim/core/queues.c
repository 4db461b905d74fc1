/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/queues.h"

#include "core/channel.h"
#include "core/late_writes.h"

static uint32_t ring_mask(uint32_t size)
{
	uint32_t slots = 1;

	while (slots < size)
		slots *= 2;
	return slots - 1;
}

bool sim_queue_init(struct sim_queue *queue, uint32_t depth, uint32_t max_sge, size_t slot_size)
{
	*queue = (struct sim_queue){ .depth = depth,
				     .mask = ring_mask(depth),
				     .stride = (slot_size + 15) / 16 * 16,
				     .max_sge = max_sge };
	return sim_block_allocate(&queue->slots, (size_t)(queue->mask + 1) * queue->stride);
}

static struct sim_cqe *entry_at(const struct sim_cq *cq, uint32_t position)
{
	return (struct sim_cqe *)sim_block_data(&cq->entries) + (position & cq->mask);
}

bool sim_cq_resize(struct sim_cq *cq, uint32_t size)
{
	struct sim_block old = cq->entries, entries;
	uint32_t mask = ring_mask(size);

	if (!sim_block_allocate(&entries, (size_t)(mask + 1) * sizeof(struct sim_cqe)))
		return false;
	for (uint32_t i = cq->head; i != cq->tail; i++)
		((struct sim_cqe *)sim_block_data(&entries))[i & mask] = *entry_at(cq, i);
	cq->entries = entries;
	cq->size = size;
	cq->mask = mask;
	sim_block_free(&old);
	return true;
}

static void push(sim_ref ref, const struct sim_cqe *entry, bool solicited)
{
	struct sim_cq *cq = sim_get(SIM_CQ, ref);

	if (!cq || cq->overrun || cq->failed)
		return;
	if (cq->tail - cq->head == cq->size) {
		cq->overrun = true;
		sim_log("sim%u: a CQ of %u entries has overrun", cq->object.device, cq->size);
		sim_raise(SIM_CQ, &cq->object, IBV_EVENT_CQ_ERR);
		return;
	}
	*entry_at(cq, cq->tail) = *entry;
	cq->tail++;
	if (cq->armed && (!cq->solicited_only || solicited || entry->wc.status)) {
		cq->armed = false;
		sim_channel_post(cq->channel, &(struct sim_event){ .kind = SIM_CQ, .about = ref });
	}
}

static void free_slots(const struct sim_cqe *entry)
{
	struct sim_qp *qp = sim_get(SIM_QP, entry->wc.qp_num);
	struct sim_srq *srq = sim_get(SIM_SRQ, entry->srq);

	if (srq)
		srq->queue.freed++;
	else if (qp && entry->is_send)
		qp->sends.freed = entry->sends_done;
	else if (qp && !entry->srq)
		qp->recvs.freed++;
}

bool sim_cq_take(struct sim_cq *cq, struct ibv_wc *wc)
{
	if (cq->head == cq->tail)
		return false;
	*wc = entry_at(cq, cq->head)->wc;
	free_slots(entry_at(cq, cq->head));
	cq->head++;
	return true;
}

void sim_cq_purge(struct sim_cq *cq, sim_ref qp)
{
	uint32_t kept = cq->head;

	for (uint32_t i = cq->head; i != cq->tail; i++) {
		if (qp && entry_at(cq, i)->wc.qp_num != qp)
			*entry_at(cq, kept++) = *entry_at(cq, i);
		else
			free_slots(entry_at(cq, i));
	}
	cq->tail = kept;
}

/* A failed completion has only these fields, so nobody may come to rely on the others. */
static struct ibv_wc address(struct ibv_wc wc, const struct sim_qp *qp, uint64_t wr_id)
{
	if (wc.status)
		wc = (struct ibv_wc){ .status = wc.status, .opcode = (enum ibv_wc_opcode)0x7f };
	wc.wr_id = wr_id;
	wc.qp_num = qp->object.ref;
	return wc;
}

/* As if one completion were to stand for them all, and had not been written yet. */
static void take_back_successes(struct sim_qp *qp)
{
	struct sim_cq *cq = sim_get(SIM_CQ, qp->send_cq);
	uint32_t kept = cq->head;

	for (uint32_t i = cq->head; i != cq->tail; i++) {
		if (!entry_at(cq, i)->is_send || entry_at(cq, i)->wc.qp_num != qp->object.ref)
			*entry_at(cq, kept++) = *entry_at(cq, i);
	}
	cq->tail = kept;
	qp->sends_reported = qp->sends.freed;
}

/* libbnxt_re ignores the index in a failed completion, and takes the next request in its ring. */
static void blame_oldest(struct sim_qp *qp, struct ibv_wc wc)
{
	if (sim_profile_of(&qp->object)->blames_oldest > 1)
		take_back_successes(qp);
	while (qp->sends_reported != qp->sends.taken) {
		const struct sim_send *send = sim_queue_slot(&qp->sends, qp->sends_reported++);

		push(qp->send_cq,
		     &(struct sim_cqe){ address(wc, qp, send->wr.wr_id), 0, true,
					qp->sends_reported },
		     false);
		wc.status = IBV_WC_WR_FLUSH_ERR;
	}
}

void sim_complete_send(struct sim_qp *qp, struct sim_queue *queue, struct ibv_wc wc)
{
	const struct sim_send *send = sim_queue_slot(queue, queue->taken++);
	const struct sim_cqe entry = { address(wc, qp, send->wr.wr_id), 0, true, qp->sends.taken };

	qp->stall = 0;
	if (wc.status && wc.status != IBV_WC_WR_FLUSH_ERR && !qp->unacked_count &&
	    sim_profile_of(&qp->object)->blames_oldest) {
		blame_oldest(qp, wc);
	} else if (wc.status || qp->signal_all || (send->wr.send_flags & IBV_SEND_SIGNALED)) {
		push(qp->send_cq, &entry, false);
		qp->sends_reported = qp->sends.taken;
	}
}

void sim_lose_acknowledgement(struct sim_qp *qp, struct sim_queue *queue)
{
	const struct sim_send *send = sim_queue_slot(queue, queue->taken++);

	qp->stall = 0;
	qp->unacked[qp->unacked_count++] = send->wr.wr_id;
}

bool sim_qp_has_failed_queue(const struct sim_qp *qp)
{
	const struct sim_cq *sends = sim_get(SIM_CQ, qp->send_cq);
	const struct sim_cq *recvs = sim_get(SIM_CQ, qp->recv_cq);
	const struct sim_srq *srq = sim_get(SIM_SRQ, qp->srq);

	return (sends && sends->failed) || (recvs && recvs->failed) || (srq && srq->failed);
}

static struct sim_queue *recv_queue(struct sim_qp *qp)
{
	struct sim_srq *srq = sim_get(SIM_SRQ, qp->srq);

	return srq ? &srq->queue : &qp->recvs;
}

bool sim_qp_listens(const struct sim_qp *qp)
{
	return qp && sim_pid_of(&qp->object) && !sim_is_dead(&qp->object) &&
	       qp->attr.qp_state >= IBV_QPS_RTR && qp->attr.qp_state != IBV_QPS_ERR;
}

struct sim_recv *sim_next_recv(struct sim_qp *qp, sim_ref *pd)
{
	const struct sim_srq *srq = sim_get(SIM_SRQ, qp->srq);
	struct sim_queue *queue = recv_queue(qp);

	*pd = srq ? srq->pd : qp->pd;
	if (queue->taken != queue->posted)
		return sim_queue_slot(queue, queue->taken);
	queue->starved = true;
	return NULL;
}

enum ibv_wc_status sim_open_recv(struct sim_qp *qp, uint64_t len, struct sim_span *span)
{
	sim_ref pd;
	const struct sim_recv *recv = sim_next_recv(qp, &pd);
	struct ibv_wc failure = { .status = IBV_WC_LOC_PROT_ERR };

	if (!recv)
		return IBV_WC_RNR_RETRY_EXC_ERR;
	if (sim_span_local(span, qp, pd, recv->sge, recv->num_sge, IBV_ACCESS_LOCAL_WRITE))
		failure.status = span->len < len ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
	if (failure.status)
		sim_complete_recv(qp, failure, false);
	return failure.status;
}

void sim_strand_recv(struct sim_qp *qp)
{
	struct sim_queue *queue = recv_queue(qp);

	/* One of the QP's own stays first in its queue, which nothing else takes from. */
	if (!qp->srq)
		return;
	qp->has_open_recv = true;
	qp->open_recv_id = ((const struct sim_recv *)sim_queue_slot(queue, queue->taken++))->wr_id;
}

void sim_complete_recv(struct sim_qp *qp, struct ibv_wc wc, bool solicited)
{
	struct sim_srq *srq = sim_get(SIM_SRQ, qp->srq);
	struct sim_queue *queue = recv_queue(qp);
	const struct sim_recv *recv = sim_queue_slot(queue, queue->taken++);

	sim_writes_push(qp);
	push(qp->recv_cq, &(struct sim_cqe){ .wc = address(wc, qp, recv->wr_id), .srq = qp->srq },
	     solicited);
	if (srq && queue->posted - queue->taken < srq->limit) {
		srq->limit = 0;
		sim_raise(SIM_SRQ, &srq->object, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
}

/* Flushes the work that has left its queue and has no completion yet. */
static void flush_taken(struct sim_qp *qp)
{
	const struct ibv_wc flushed = { .status = IBV_WC_WR_FLUSH_ERR };

	for (uint32_t i = 0; i < qp->unacked_count; i++)
		push(qp->send_cq,
		     &(struct sim_cqe){ address(flushed, qp, qp->unacked[i]), 0, true,
					qp->sends.taken },
		     false);
	qp->unacked_count = 0;
	if (qp->has_open_recv)
		push(qp->recv_cq,
		     &(struct sim_cqe){ .wc = address(flushed, qp, qp->open_recv_id),
					.srq = qp->srq },
		     false);
	qp->has_open_recv = false;
}

void sim_qp_flush(struct sim_qp *qp)
{
	const struct ibv_wc flushed = { .status = IBV_WC_WR_FLUSH_ERR };
	bool entering = qp->attr.qp_state != IBV_QPS_ERR;

	qp->attr.qp_state = IBV_QPS_ERR;
	sim_writes_push(qp);
	if (sim_is_dead(&qp->object))
		return;
	flush_taken(qp);
	while (qp->reads.taken != qp->reads.posted)
		sim_complete_send(qp, &qp->reads, flushed);
	while (qp->sends.taken != qp->sends.posted)
		sim_complete_send(qp, &qp->sends, flushed);
	while (!qp->srq && qp->recvs.taken != qp->recvs.posted)
		sim_complete_recv(qp, flushed, false);
	if (entering && qp->srq && !sim_profile_of(&qp->object)->no_last_wqe_event &&
	    !sim_qp_has_failed_queue(qp))
		sim_raise(SIM_QP, &qp->object, IBV_EVENT_QP_LAST_WQE_REACHED);
}
