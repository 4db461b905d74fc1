/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/wqe.h"

#include <string.h>
#include <sys/param.h>

#include "adapter/dma.h"
#include "adapter/umr.h"
#include "core/memory.h"

enum {
	SEGMENT_COUNT_MASK = 0x3f,
	INLINE_LENGTH_MASK = 0x3ff,
	AV_HAS_GRH = 1 << 30,
};

static const struct operation {
	uint8_t opcode;
	enum ibv_wr_opcode verb;
	bool remote, atomic, fetches;
} operations[] = {
	{ .opcode = MLX5_OPCODE_SEND, .verb = IBV_WR_SEND },
	{ .opcode = MLX5_OPCODE_SEND_IMM, .verb = IBV_WR_SEND_WITH_IMM },
	{ .opcode = MLX5_OPCODE_SEND_INVAL, .verb = IBV_WR_SEND_WITH_INV },
	{ MLX5_OPCODE_RDMA_WRITE, IBV_WR_RDMA_WRITE, .remote = true },
	{ MLX5_OPCODE_RDMA_WRITE_IMM, IBV_WR_RDMA_WRITE_WITH_IMM, .remote = true },
	{ MLX5_OPCODE_RDMA_READ, IBV_WR_RDMA_READ, .remote = true, .fetches = true },
	{ MLX5_OPCODE_ATOMIC_CS, IBV_WR_ATOMIC_CMP_AND_SWP, true, true, true },
	{ MLX5_OPCODE_ATOMIC_FA, IBV_WR_ATOMIC_FETCH_AND_ADD, true, true, true },
};

static bool read_block(struct cx_wqe *wqe, const struct sim_qp *qp, unsigned int block)
{
	const struct cx_ring *ring = &cx_qp_of(qp->object.ref)->send_ring;

	return cx_dma_read(&qp->object, cx_ring_entry(ring, wqe->index + block),
			   wqe->bytes + block * CX_BLOCK_SIZE, CX_BLOCK_SIZE);
}

bool cx_wqe_read(struct cx_wqe *wqe, const struct sim_qp *qp, uint16_t index)
{
	memset(wqe, 0, sizeof(*wqe));
	wqe->index = index;
	if (!cx_qp_of(qp->object.ref)->send_ring.count || !read_block(wqe, qp, 0))
		return false;
	wqe->size = (be32toh(wqe->ctrl.qpn_ds) & SEGMENT_COUNT_MASK) * CX_SEGMENT_SIZE;
	wqe->blocks = MAX(1, howmany(wqe->size, CX_BLOCK_SIZE));
	for (unsigned int block = 1; block < wqe->blocks; block++) {
		if (!read_block(wqe, qp, block))
			return false;
	}
	return true;
}

static const struct operation *find_operation(uint8_t opcode, enum ibv_qp_type type)
{
	if (type == IBV_QPT_UD && opcode != MLX5_OPCODE_SEND && opcode != MLX5_OPCODE_SEND_IMM)
		return NULL;
	for (size_t i = 0; i < SIM_COUNT_OF(operations); i++) {
		if (operations[i].opcode == opcode)
			return &operations[i];
	}
	return NULL;
}

/* These two return the size of the segments that they have read. */
static size_t decode_address(const struct mlx5_wqe_av *av, const struct sim_qp *qp,
			     struct sim_send *send)
{
	bool extended = be32toh(av->dqp_dct) & MLX5_EXTENDED_UD_AV;
	uint32_t route = extended ? be32toh(av->grh_gid_fl) : 0;
	struct ibv_ah_attr *path = &send->ah_attr;

	send->wr.wr.ud.remote_qpn = be32toh(av->dqp_dct) & 0xffffff;
	send->wr.wr.ud.remote_qkey = be32toh(av->key.qkey.qkey);
	send->ah_pd = qp->pd;
	path->dlid = be16toh(av->rlid);
	path->port_num = qp->attr.port_num;
	path->is_global =
		(route & AV_HAS_GRH) || (extended && sim_profile_of(&qp->object)->link == SIM_ROCE);
	if (path->is_global) {
		path->grh.sgid_index = route >> 20;
		path->grh.hop_limit = av->hop_limit;
		path->grh.traffic_class = av->tclass;
		memcpy(&path->grh.dgid, av->rgid, sizeof(av->rgid));
	}
	return extended ? sizeof(*av) : CX_SEGMENT_SIZE;
}

static size_t decode_remote(const struct mlx5_wqe_raddr_seg *remote, bool atomic,
			    struct ibv_send_wr *wr)
{
	const struct mlx5_wqe_atomic_seg *operands = (const void *)(remote + 1);

	if (!atomic) {
		wr->wr.rdma.remote_addr = be64toh(remote->raddr);
		wr->wr.rdma.rkey = be32toh(remote->rkey);
		return sizeof(*remote);
	}
	wr->wr.atomic.remote_addr = be64toh(remote->raddr);
	wr->wr.atomic.rkey = be32toh(remote->rkey);
	wr->wr.atomic.swap = be64toh(operands->swap_add);
	wr->wr.atomic.compare_add = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP
					    ? be64toh(operands->compare)
					    : be64toh(operands->swap_add);
	return sizeof(*remote) + sizeof(*operands);
}

static bool add_sge(struct sim_send *send, struct ibv_sge sge)
{
	if (send->wr.num_sge == SIM_MAX_SGE)
		return false;
	send->sge[send->wr.num_sge++] = sge;
	send->len += sge.length;
	return true;
}

/* A WQE may mix inline data with pointers, so inline data becomes pointers into the ring. */
static bool add_inline(struct sim_send *send, const struct cx_qp *rings, uint32_t offset,
		       uint32_t len)
{
	const struct cx_ring *ring = &rings->send_ring;
	uint32_t size = ring->count * ring->stride, start = offset % size;
	uint32_t first = MIN(len, size - start);
	uint32_t key = sim_key_of(sim_get(SIM_MR, rings->ring_mr));

	return add_sge(send, (struct ibv_sge){ ring->address + start, first, key }) &&
	       (first == len || add_sge(send, (struct ibv_sge){ ring->address, len - first, key }));
}

static const char *decode_data(const struct cx_wqe *wqe, size_t at, const struct sim_qp *qp,
			       bool fetches, struct sim_send *send)
{
	bool fits = true;

	while (fits && at < wqe->size) {
		const struct mlx5_wqe_data_seg *segment = (const void *)(wqe->bytes + at);
		uint32_t count = be32toh(segment->byte_count), len = count & INLINE_LENGTH_MASK;

		if (!(count & MLX5_INLINE_SEG)) {
			fits = add_sge(send, cx_sge_of(segment));
			at += sizeof(*segment);
			continue;
		}
		if (fetches)
			return "a read or an atomic has inline data";
		at += sizeof(struct mlx5_wqe_inl_data_seg);
		fits = add_inline(send, cx_qp_of(qp->object.ref), wqe->index * CX_BLOCK_SIZE + at,
				  len);
		at = roundup(at + len, CX_SEGMENT_SIZE);
	}
	if (!fits)
		return "it has too many data segments";
	return at > wqe->size ? "its segments run past its size" : NULL;
}

static const char *decode_transfer(const struct cx_wqe *wqe, const struct sim_qp *qp,
				   struct sim_send *send)
{
	const struct operation *operation = find_operation(cx_ctrl_opcode(&wqe->ctrl), qp->type);
	size_t at = sizeof(wqe->ctrl);

	if (!operation)
		return "this type of QP has no such opcode";
	send->wr.opcode = operation->verb;
	if (operation->verb == IBV_WR_SEND_WITH_INV)
		send->wr.invalidate_rkey = be32toh(wqe->ctrl.imm);
	else
		send->wr.imm_data = wqe->ctrl.imm;
	if (qp->type == IBV_QPT_UD)
		at += decode_address((const void *)(wqe->bytes + at), qp, send);
	else if (operation->remote)
		at += decode_remote((const void *)(wqe->bytes + at), operation->atomic, &send->wr);
	return decode_data(wqe, at, qp, operation->fetches, send);
}

const char *cx_wqe_decode(const struct cx_wqe *wqe, const struct sim_qp *qp, struct sim_send *send)
{
	uint8_t opcode = cx_ctrl_opcode(&wqe->ctrl);

	memset(send, 0, sizeof(*send));
	send->wr.wr_id = (uint32_t)opcode << 16 | wqe->index;
	if (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
		send->wr.send_flags |= IBV_SEND_SIGNALED;
	if (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_SOLICITED)
		send->wr.send_flags |= IBV_SEND_SOLICITED;
	if (!wqe->size)
		return "its size is 0";
	if (cx_ctrl_qp(&wqe->ctrl) != qp->object.ref)
		return "it names another QP";
	if (cx_ctrl_index(&wqe->ctrl) != wqe->index)
		return "it has another index";
	if (opcode == MLX5_OPCODE_NOP)
		return NULL;
	if (opcode == MLX5_OPCODE_UMR && qp->type == IBV_QPT_RC)
		return cx_umr_decode(wqe->bytes, wqe->size, send);
	return decode_transfer(wqe, qp, send);
}
