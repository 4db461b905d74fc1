/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Writing WQEs and ringing doorbells. Callers keep within the depth, the segments and the inline
 * size that the QP was created with, and send only once it has been in RTS.
 */
#ifndef KEEL_NIC_MLX5_POST_H
#define KEEL_NIC_MLX5_POST_H

#include "nic/mlx5/layout.h"
#include "util/iov.h"

/* As the verbs of the same names. A bind is of a type 2 window, for remote reads. */
int keel_mlx5_post_send(struct keel_mlx5_qp *qp, const struct ibv_send_wr *wr);
void keel_mlx5_post_recv(struct keel_mlx5_qp *qp, const struct ibv_recv_wr *wr);
int keel_mlx5_post_srq_recv(struct keel_mlx5_srq *srq, struct ibv_recv_wr *wr,
			    struct ibv_recv_wr **bad_wr);

/* The end of keel_mlx5_post(), for inline data that runs past the WQE's first block. */
void keel_mlx5_copy_and_ring(struct keel_mlx5_qp *qp, char *wqe, char *to, const void *data,
			     size_t len);

static inline char *keel_mlx5_next_wqe(const struct keel_mlx5_sq *sq)
{
	return sq->ring + (size_t)(sq->posted & sq->mask) * KEEL_MLX5_BLOCK;
}

static inline uint8_t keel_mlx5_opcode(enum ibv_wr_opcode opcode)
{
	static const uint8_t opcodes[] = {
		[IBV_WR_SEND] = MLX5_OPCODE_SEND,
		[IBV_WR_SEND_WITH_IMM] = MLX5_OPCODE_SEND_IMM,
		[IBV_WR_SEND_WITH_INV] = MLX5_OPCODE_SEND_INVAL,
		[IBV_WR_RDMA_WRITE] = MLX5_OPCODE_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = MLX5_OPCODE_RDMA_WRITE_IMM,
		[IBV_WR_RDMA_READ] = MLX5_OPCODE_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = MLX5_OPCODE_ATOMIC_CS,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = MLX5_OPCODE_ATOMIC_FA,
		[IBV_WR_BIND_MW] = MLX5_OPCODE_UMR,
	};

	return opcodes[opcode];
}

static inline uint32_t keel_mlx5_blocks(uint32_t segments)
{
	return (segments * KEEL_MLX5_SEGMENT + KEEL_MLX5_BLOCK - 1) / KEEL_MLX5_BLOCK;
}

/* Writes the control segment of the next WQE, which has `segments` in all, and takes its blocks. */
KEEL_INLINE void keel_mlx5_write_control(struct keel_mlx5_qp *qp, char *wqe,
					 const struct keel_dp_request *request, __be32 immediate,
					 uint32_t segments, uint32_t blocks)
{
	struct keel_mlx5_sq *sq = &qp->sq;
	uint32_t index = sq->posted;
	uint32_t flags = (request->fenced ? MLX5_WQE_CTRL_FENCE : sq->fence) |
			 (request->signaled ? MLX5_WQE_CTRL_CQ_UPDATE : 0) |
			 (request->solicited ? MLX5_WQE_CTRL_SOLICITED : 0);
	__be32 *words = (void *)wqe;

	sq->work[index & sq->mask] = request->work;
	sq->posted = index + blocks;
	sq->fence = 0;
	words[0] = htobe32(index << 8 | keel_mlx5_opcode(request->opcode));
	/* x86-64 has the last byte of a word at its top. */
	words[1] = qp->control_word | segments << 24;
	words[2] = flags << 24;
	words[3] = immediate;
}

/* These two return the next segment. */
static inline char *keel_mlx5_write_remote(char *at, uint64_t addr, uint32_t rkey)
{
	uint64_t *words = (void *)at;

	words[0] = htobe64(addr);
	words[1] = htobe32(rkey);
	return at + KEEL_MLX5_SEGMENT;
}

static inline char *keel_mlx5_write_pointer(char *at, uint64_t addr, uint32_t len, uint32_t lkey)
{
	mlx5dv_set_data_seg((void *)at, len, lkey, addr);
	return at + KEEL_MLX5_SEGMENT;
}

/* Those that `len` bytes of inline data take, with their count in front. */
static inline uint32_t keel_mlx5_inline_segments(uint32_t len)
{
	return (sizeof(__be32) + len + KEEL_MLX5_SEGMENT - 1) / KEEL_MLX5_SEGMENT;
}

/* Publishes the WQEs so far. Returns the BlueFlame buffer, which the caller then writes to. */
KEEL_INLINE char *keel_mlx5_begin_doorbell(struct keel_mlx5_qp *qp)
{
	struct keel_mlx5_device *device = qp->device;
	uintptr_t buffer = device->blueflame;

	device->blueflame = buffer ^ device->blueflame_size;
	keel_mlx5_order_memory();
	qp->record[MLX5_SND_DBR] = htobe32(qp->sq.posted);
	keel_mlx5_order_doorbell();
	return (char *)buffer;
}

/* In order of address, which memcpy() would not keep to. */
static inline void keel_mlx5_copy_block(char *buffer, const char *block)
{
	typedef char segment __attribute__((vector_size(KEEL_MLX5_SEGMENT), may_alias));
	volatile segment *to = (void *)buffer;
	const segment *from = (const void *)block;

	to[0] = from[0];
	to[1] = from[1];
	to[2] = from[2];
	to[3] = from[3];
}

/* It makes no call if the WQE fits one block. */
KEEL_INLINE void keel_mlx5_post(struct keel_mlx5_qp *qp, const struct keel_dp_request *request)
{
	const uint32_t heads = 1 + keel_dp_is_rdma(request);
	const uint32_t segments =
		heads + (request->is_inline ? keel_mlx5_inline_segments(request->len) : 1);
	const bool is_long =
		request->is_inline &&
		request->len > KEEL_MLX5_BLOCK - heads * KEEL_MLX5_SEGMENT - sizeof(__be32);
	char *wqe = keel_mlx5_next_wqe(&qp->sq), *at = wqe + KEEL_MLX5_SEGMENT;

	keel_mlx5_write_control(qp, wqe, request,
				request->opcode == IBV_WR_SEND_WITH_INV ? htobe32(request->rkey)
									: 0,
				segments, is_long ? keel_mlx5_blocks(segments) : 1);
	if (keel_dp_is_rdma(request))
		at = keel_mlx5_write_remote(at, request->remote_addr, request->rkey);
	if (request->is_inline) {
		*(__be32 *)at = htobe32(MLX5_INLINE_SEG | request->len);
		at += sizeof(__be32);
		if (is_long) {
			keel_mlx5_copy_and_ring(qp, wqe, at, request->data, request->len);
			return;
		}
		keel_copy_tiny(at, request->data, request->len);
	} else {
		keel_mlx5_write_pointer(at, (uintptr_t)request->data, request->len, request->lkey);
	}
	keel_mlx5_copy_block(keel_mlx5_begin_doorbell(qp), wqe);
	keel_mlx5_order_doorbell();
}

#endif
