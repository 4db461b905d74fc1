/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/cqe.h"

#include <infiniband/mlx5dv.h>
#include <string.h>

#include "adapter/dma.h"
#include "adapter/report.h"
#include "core/channel.h"
#include "core/queues.h"

enum {
	COUNT_MASK = 0xffffff,
	CQE_SOLICITED = 1 << 1,
	CQE_HAS_GRH = 1 << 28,
};

/* A CQE of 128 bytes has room for data in front. One of 64 is only the second half. */
struct wide_cqe {
	uint8_t data[CX_MAX_SCATTER];
	union {
		struct mlx5_cqe64 plain;
		struct mlx5_err_cqe error;
	};
};

static const uint8_t syndromes[] = {
	[IBV_WC_LOC_LEN_ERR] = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
	[IBV_WC_LOC_QP_OP_ERR] = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
	[IBV_WC_LOC_PROT_ERR] = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR,
	[IBV_WC_WR_FLUSH_ERR] = MLX5_CQE_SYNDROME_WR_FLUSH_ERR,
	[IBV_WC_MW_BIND_ERR] = MLX5_CQE_SYNDROME_MW_BIND_ERR,
	[IBV_WC_REM_INV_REQ_ERR] = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
	[IBV_WC_REM_ACCESS_ERR] = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR,
	[IBV_WC_REM_OP_ERR] = MLX5_CQE_SYNDROME_REMOTE_OP_ERR,
	[IBV_WC_RETRY_EXC_ERR] = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR,
	[IBV_WC_RNR_RETRY_EXC_ERR] = MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR,
};

static uint8_t receive_opcode(const struct ibv_wc *wc)
{
	if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM)
		return MLX5_CQE_RESP_WR_IMM;
	if (wc->wc_flags & IBV_WC_WITH_INV)
		return MLX5_CQE_RESP_SEND_INV;
	return wc->wc_flags & IBV_WC_WITH_IMM ? MLX5_CQE_RESP_SEND_IMM : MLX5_CQE_RESP_SEND;
}

static void encode_receive(struct wide_cqe *cqe, const struct ibv_wc *wc)
{
	const struct cx_arrival *arrival = &cx_state()->arrival;

	cqe->plain.op_own = receive_opcode(wc) << 4;
	cqe->plain.slid = htobe16(wc->slid);
	cqe->plain.flags_rqpn = htobe32(wc->src_qp | (wc->wc_flags & IBV_WC_GRH ? CQE_HAS_GRH : 0));
	cqe->plain.imm_inval_pkey =
		wc->wc_flags & IBV_WC_WITH_INV ? htobe32(wc->invalidated_rkey) : wc->imm_data;
	if (arrival->qp != wc->qp_num)
		return;
	if (arrival->solicited)
		cqe->plain.op_own |= CQE_SOLICITED;
	if (arrival->len > CX_MAX_SCATTER / 2) {
		memcpy(cqe->data, arrival->data, arrival->len);
		cqe->plain.op_own |= MLX5_INLINE_SCATTER_64;
	} else if (arrival->len) {
		memcpy(&cqe->plain, arrival->data, arrival->len);
		cqe->plain.op_own |= MLX5_INLINE_SCATTER_32;
	}
}

static void encode(struct wide_cqe *cqe, const struct sim_cqe *entry)
{
	const struct ibv_wc *wc = &entry->wc;

	memset(cqe, 0, sizeof(*cqe));
	cqe->plain.srqn_uidx = htobe32(cx_qp_of(wc->qp_num)->user_index);
	cqe->plain.sop_drop_qpn = htobe32((uint32_t)(wc->wr_id >> 16) << 24 | wc->qp_num);
	cqe->plain.wqe_counter = htobe16((uint16_t)wc->wr_id);
	cqe->plain.byte_cnt = htobe32(wc->byte_len);
	if (wc->status) {
		cqe->error.op_own = (entry->is_send ? MLX5_CQE_REQ_ERR : MLX5_CQE_RESP_ERR) << 4;
		if (wc->status < SIM_COUNT_OF(syndromes))
			cqe->error.syndrome = syndromes[wc->status];
	} else if (!entry->is_send) {
		encode_receive(cqe, wc);
	}
}

/* Verbs promises one entry less than the ring holds. */
static bool has_room(const struct sim_cq *cq, struct cx_cq *rings)
{
	uint32_t polled;

	if (rings->overrun || rings->ignores_overrun)
		return !rings->overrun;
	if (!cx_read_record(&cq->object, rings->record, 0, &polled))
		return false;
	/* The owner is one ahead if this CQE was written by a process that was then killed. */
	if (((cq->head + 1 - polled) & COUNT_MASK) < rings->ring.count)
		return true;
	rings->overrun = true;
	cx_report("CQ %#x of %u entries has overrun", cq->object.ref, rings->ring.count - 1);
	sim_raise(SIM_CQ, &cq->object, IBV_EVENT_CQ_ERR);
	return false;
}

/* The owner bit flips with each lap, and is written last. */
static void write_cqe(const struct sim_cq *cq, const struct cx_ring *ring, struct wide_cqe *cqe)
{
	const uint8_t *start = (const uint8_t *)(cqe + 1) - ring->stride;
	uint64_t address = cx_ring_entry(ring, cq->head);
	uint32_t last = ring->stride - 1;

	if (cq->head & ring->count)
		cqe->plain.op_own |= MLX5_CQE_OWNER_MASK;
	if (cx_dma_write(&cq->object, address, start, last))
		cx_dma_write(&cq->object, address + last, start + last, 1);
}

static void notify(const struct sim_cq *cq, struct cx_cq *rings)
{
	rings->armed = false;
	sim_channel_post(cq->channel,
			 &(struct sim_event){ .kind = SIM_CQ, .about = cq->object.ref });
}

/* The simulator's count of completions taken is the ring's producer index. */
static void publish_one(struct sim_cq *cq, struct cx_cq *rings)
{
	const struct sim_cqe *entries = sim_block_data(&cq->entries);
	const struct sim_cqe *entry = &entries[cq->head & cq->mask];
	bool fits = has_room(cq, rings), solicited;
	struct wide_cqe cqe;
	struct ibv_wc taken;

	encode(&cqe, entry);
	sim_world->counts.send_cqes += entry->is_send;
	if (cqe.plain.op_own & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64))
		sim_world->counts.scattered_cqes++;
	solicited = entry->wc.status || (cqe.plain.op_own & CQE_SOLICITED);
	if (fits)
		write_cqe(cq, &rings->ring, &cqe);
	sim_cq_take(cq, &taken);
	if (solicited)
		rings->solicited_end = cq->head;
	if (fits && rings->armed && (solicited || !rings->solicited_only))
		notify(cq, rings);
}

void cx_cq_publish(sim_ref ref)
{
	struct sim_cq *cq = sim_get(SIM_CQ, ref);

	while (cq && cq->head != cq->tail)
		publish_one(cq, cx_cq_of(ref));
}

void cx_cq_arm(struct sim_cq *cq, uint32_t arming)
{
	struct cx_cq *rings = cx_cq_of(cq->object.ref);
	uint32_t unpolled;

	rings->last_arming = arming;
	rings->solicited_only =
		(arming & MLX5_CQ_DB_REQ_NOT_SOL) && (!rings->armed || rings->solicited_only);
	rings->armed = true;
	/* The arming names what its owner has polled, and a later CQE raises the event at once. */
	unpolled =
		((rings->solicited_only ? rings->solicited_end : cq->head) - arming) & COUNT_MASK;
	if (unpolled && unpolled <= rings->ring.count)
		notify(cq, rings);
}
