/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/receive.h"

#include "adapter/dma.h"
#include "adapter/wqe.h"
#include "core/channel.h"
#include "core/queues.h"

static uint16_t count_posted(const struct sim_object *owner, const struct cx_receives *receives)
{
	uint32_t posted;

	if (!receives->ring.count ||
	    !cx_read_record(owner, receives->record, MLX5_RCV_DBR, &posted))
		return 0;
	return posted - receives->fetched;
}

/* An SRQ's WQE begins with the link to the next. The invalid key ends a short scatter list. */
static bool fetch(const struct sim_object *owner, struct cx_receives *receives, bool linked,
		  struct sim_queue *queue)
{
	union {
		struct mlx5_wqe_srq_next_seg link;
		struct mlx5_wqe_data_seg segments[CX_MAX_RECV_WQE / CX_SEGMENT_SIZE];
	} wqe;
	struct sim_recv *recv = sim_queue_slot(queue, queue->posted);
	const struct cx_ring *ring = &receives->ring;
	uint16_t index = linked ? receives->next : receives->fetched;

	if (!cx_dma_read(owner, cx_ring_entry(ring, index), &wqe, ring->stride))
		return false;
	recv->wr_id = index;
	recv->num_sge = 0;
	for (size_t i = linked; i < ring->stride / CX_SEGMENT_SIZE &&
				be32toh(wqe.segments[i].lkey) != MLX5_INVALID_LKEY;
	     i++)
		recv->sge[recv->num_sge++] = cx_sge_of(&wqe.segments[i]);
	if (linked)
		receives->next = be16toh(wqe.link.next_wqe_index) & (ring->count - 1);
	receives->fetched++;
	queue->posted++;
	return true;
}

static bool fetch_shared(struct sim_srq *srq)
{
	struct cx_srq *rings = cx_srq_of(srq->object.ref);
	uint32_t posted = count_posted(&srq->object, &rings->receives);

	if (!posted || !fetch(&srq->object, &rings->receives, true, &srq->queue))
		return false;
	if (posted - 1 < rings->limit) {
		rings->limit = 0;
		sim_raise(SIM_SRQ, &srq->object, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	return true;
}

bool cx_receive_fetch(struct sim_qp *qp)
{
	struct cx_receives *own = &cx_qp_of(qp->object.ref)->receives;
	struct sim_srq *srq = sim_get(SIM_SRQ, qp->srq);
	sim_ref pd;

	if (sim_next_recv(qp, &pd))
		return true;
	if (srq)
		return fetch_shared(srq);
	return count_posted(&qp->object, own) && fetch(&qp->object, own, false, &qp->recvs);
}

void cx_scatter_begin(struct cx_scatter *scatter, struct sim_qp *qp, uint64_t len)
{
	struct sim_span *buffer = &scatter->buffer;
	sim_ref pd;
	const struct sim_recv *recv = sim_next_recv(qp, &pd);

	scatter->len = 0;
	if (!cx_qp_of(qp->object.ref)->scatters || len > cx_cq_of(qp->recv_cq)->ring.stride / 2 ||
	    !sim_span_local(buffer, qp, pd, recv->sge, recv->num_sge, IBV_ACCESS_LOCAL_WRITE) ||
	    buffer->len < len)
		return;
	sim_span_trim(buffer, len);
	if (!sim_gather(scatter->before, buffer))
		scatter->len = len;
}

void cx_scatter_end(const struct cx_scatter *scatter, struct cx_arrival *arrival)
{
	const struct sim_span before = sim_span_own((void *)scatter->before, scatter->len);

	if (!scatter->len || sim_gather(arrival->data, &scatter->buffer))
		return;
	arrival->len = scatter->len;
	sim_copy(&scatter->buffer, &before);
	/* That was no traffic. */
	sim_world->counts.bytes -= scatter->len;
}
