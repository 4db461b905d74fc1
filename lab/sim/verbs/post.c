/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting work. What a driver checks is checked here; what an adapter checks, later. */
#include <errno.h>
#include <string.h>

#include "core/offload.h"
#include "core/operation.h"
#include "core/queues.h"
#include "core/transport.h"
#include "verbs/handles.h"

static bool opcode_is_supported(const struct sim_qp *qp, const struct ibv_send_wr *wr)
{
	const struct sim_profile *profile = sim_profile_of(&qp->object);
	bool connected = qp->type == IBV_QPT_RC;

	switch (wr->opcode) {
	case IBV_WR_SEND:
		return true;
	case IBV_WR_SEND_WITH_IMM:
		return !profile->no_send_imm && qp->type != IBV_QPT_RAW_PACKET;
	case IBV_WR_RDMA_WRITE:
		return connected;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return connected && !profile->no_write_imm;
	case IBV_WR_RDMA_READ:
		return connected && (uint32_t)wr->num_sge <= profile->max_sge_rd &&
		       !(wr->send_flags & IBV_SEND_INLINE) &&
		       !((wr->send_flags & IBV_SEND_FENCE) && profile->no_fenced_read);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return connected && !profile->no_atomics && !(wr->send_flags & IBV_SEND_INLINE);
	case IBV_WR_BIND_MW:
		return connected && wr->bind_mw.mw;
	case IBV_WR_LOCAL_INV:
	case IBV_WR_SEND_WITH_INV:
		return connected && !profile->no_windows;
	default:
		return false;
	}
}

static bool treats_posts_as(const struct sim_qp *qp, enum sim_late_post outcome)
{
	return qp->attr.qp_state == IBV_QPS_ERR &&
	       sim_profile_of(&qp->object)->late_posts == outcome;
}

static int check_send(const struct sim_qp *qp, const struct ibv_send_wr *wr, uint64_t *len)
{
	if ((qp->attr.qp_state != IBV_QPS_RTS && qp->attr.qp_state != IBV_QPS_ERR) ||
	    (uint32_t)wr->num_sge > qp->sends.max_sge || !opcode_is_supported(qp, wr) ||
	    treats_posts_as(qp, SIM_LATE_REFUSED) || (qp->type == IBV_QPT_UD && !wr->wr.ud.ah) ||
	    ((wr->send_flags & IBV_SEND_IP_CSUM) && sim_offload_is_refused(qp)))
		return EINVAL;
	if (sim_profile_of(&qp->object)->posts_need_rts && !qp->was_in_rts)
		return ENOMEM;
	*len = 0;
	for (int i = 0; i < wr->num_sge; i++)
		*len += wr->sg_list[i].length;
	if ((wr->send_flags & IBV_SEND_INLINE) && *len > qp->attr.cap.max_inline_data)
		return (int)sim_profile_of(&qp->object)->inline_post_errno;
	if (sim_profile_of(&qp->object)->frees_slots_early)
		return qp->sends.posted - qp->sends.taken >= qp->sends.depth ? ENOMEM : 0;
	return sim_queue_is_full(&qp->sends) ? ENOMEM : 0;
}

static int queue_send(struct sim_qp *qp, const struct ibv_send_wr *wr)
{
	struct sim_send *send = sim_queue_slot(&qp->sends, qp->sends.posted);
	uint64_t len, copied = 0;
	int error = check_send(qp, wr, &len);

	if (error || treats_posts_as(qp, SIM_LATE_IGNORED))
		return error;
	send->wr = *wr;
	send->len = len;
	send->moved = 0;
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (!(wr->send_flags & IBV_SEND_INLINE))
			send->sge[i] = *sge;
		else if (sge->length)
			memcpy((char *)send->sge + copied, (void *)(uintptr_t)sge->addr,
			       sge->length);
		copied += sge->length;
	}
	if (qp->type == IBV_QPT_UD) {
		const struct sim_ah *ah = sim_object_of(SIM_AH, wr->wr.ud.ah);

		send->ah_pd = ah->pd;
		send->ah_attr = ah->attr;
	}
	if (wr->opcode == IBV_WR_BIND_MW) {
		send->window = wr->bind_mw.mw->handle;
		send->region = wr->bind_mw.bind_info.mr ? wr->bind_mw.bind_info.mr->handle : 0;
	}
	qp->sends.posted++;
	sim_world->counts.posts++;
	return 0;
}

int sim_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct sim_qp *qp = sim_object_of(SIM_QP, verbs);
	int error = sim_begin_on(verbs->context);
	const struct ibv_send_wr *first = wr;

	while (wr && !error) {
		struct ibv_send_wr seen = *wr;

		if (sim_profile_of(&qp->object)->ignores_inline)
			seen.send_flags &= ~IBV_SEND_INLINE;
		error = queue_send(qp, &seen);
		if (!error)
			wr = wr->next;
	}
	if (error)
		*bad = wr;
	if (wr != first) {
		sim_world->counts.doorbells++;
		sim_transport_kick(qp);
	}
	sim_end_call(error);
	return sim_profile_of(&qp->object)->negative_post_errno ? -error : error;
}

int sim_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info },
	};
	int error = sim_post_send(qp, &wr, &bad);

	if (!error)
		mw->rkey = wr.bind_mw.rkey;
	return error;
}

static int queue_recvs(const struct sim_object *owner, struct sim_queue *queue,
		       struct ibv_recv_wr **wr)
{
	if (queue->starved)
		sim_transport_retry();
	queue->starved = false;
	for (; *wr; *wr = (*wr)->next) {
		struct sim_recv *recv = sim_queue_slot(queue, queue->posted);

		if ((uint32_t)(*wr)->num_sge > queue->max_sge ||
		    (!(*wr)->num_sge && sim_profile_of(owner)->no_empty_recv))
			return EINVAL;
		if (sim_queue_is_full(queue))
			return ENOMEM;
		recv->wr_id = (*wr)->wr_id;
		recv->num_sge = (*wr)->num_sge;
		for (uint32_t i = 0; i < recv->num_sge; i++)
			recv->sge[i] = (*wr)->sg_list[i];
		queue->posted++;
	}
	return 0;
}

int sim_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct sim_qp *qp = sim_object_of(SIM_QP, verbs);
	int error = sim_begin_on(verbs->context);

	if (!error && (qp->srq || qp->attr.qp_state == IBV_QPS_RESET ||
		       treats_posts_as(qp, SIM_LATE_REFUSED)))
		error = EINVAL;
	if (!error && !treats_posts_as(qp, SIM_LATE_IGNORED))
		error = queue_recvs(&qp->object, &qp->recvs, &wr);
	if (error)
		*bad = wr;
	if (qp->attr.qp_state == IBV_QPS_ERR)
		sim_qp_flush(qp);
	return sim_end_call(error);
}

int sim_post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct sim_srq *srq = sim_object_of(SIM_SRQ, verbs);
	int error = sim_begin_on(verbs->context);

	if (!error)
		error = queue_recvs(&srq->object, &srq->queue, &wr);
	if (error)
		*bad = wr;
	return sim_end_call(error);
}
