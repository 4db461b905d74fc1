/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/mlx5/post.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

enum {
	PLAIN_SRQ_SHIFT = 5, /* a WQE has its link and one segment */
	BIND_SEGMENTS = 3 * KEEL_MLX5_BLOCK / KEEL_MLX5_SEGMENT,
};

#define BIND_FIELDS                                                                                \
	(MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY |                     \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN | MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN |                       \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR | MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE | \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ |                                          \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE |                                         \
	 MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC)

static char *ring_end(const struct keel_mlx5_sq *sq)
{
	return sq->ring + ((size_t)sq->mask + 1) * KEEL_MLX5_BLOCK;
}

/* A WQE goes on at the start of the ring. */
static char *wrap(const struct keel_mlx5_sq *sq, char *at)
{
	return unlikely(at == ring_end(sq)) ? sq->ring : at;
}

/* Returns the end of the copy. */
KEEL_INLINE char *copy_inline(const struct keel_mlx5_sq *sq, char *to, const char *from, size_t len)
{
	size_t room = ring_end(sq) - to;

	if (unlikely(len > room)) {
		memcpy(to, from, room);
		to = sq->ring;
		from += room;
		len -= room;
	}
	if (len <= KEEL_MLX5_BLOCK)
		keel_copy_tiny(to, from, len);
	else
		memcpy(to, from, len);
	return to + len;
}

/* A lone WQE is written to the adapter whole, which spares it a read. */
KEEL_INLINE void ring(struct keel_mlx5_qp *qp, const char *last_wqe, bool is_alone)
{
	size_t size = be32toh(((const __be32 *)last_wqe)[1]) % 256 * KEEL_MLX5_SEGMENT;
	bool is_copied = is_alone && size > KEEL_MLX5_SEGMENT && size <= qp->device->blueflame_size;
	const char *start = qp->sq.ring, *end = ring_end(&qp->sq);
	char *buffer = keel_mlx5_begin_doorbell(qp);

	if (is_copied) {
		const char *buffer_end = buffer + size;

		do {
			keel_mlx5_copy_block(buffer, last_wqe);
			buffer += KEEL_MLX5_BLOCK;
			last_wqe += KEEL_MLX5_BLOCK;
			last_wqe = last_wqe == end ? start : last_wqe;
		} while (buffer < buffer_end);
	} else {
		*(volatile uint64_t *)buffer = *(const uint64_t *)last_wqe;
	}
	keel_mlx5_order_doorbell();
}

static KEEL_NOINLINE void copy_any_and_ring(struct keel_mlx5_qp *qp, char *wqe, char *to,
					    const void *data, size_t len)
{
	copy_inline(&qp->sq, to, data, len);
	ring(qp, wqe, true);
}

void keel_mlx5_copy_and_ring(struct keel_mlx5_qp *qp, char *wqe, char *to, const void *data,
			     size_t len)
{
	if (len > KEEL_MLX5_BLOCK || to + len > ring_end(&qp->sq)) {
		copy_any_and_ring(qp, wqe, to, data, len);
		return;
	}
	keel_copy_tiny(to, data, len);
	ring(qp, wqe, true);
}

/* These two return the segments that they have written. */
static uint32_t write_inline(const struct keel_mlx5_sq *sq, char *at, const struct ibv_send_wr *wr)
{
	char *to = at + sizeof(__be32);
	uint32_t len = 0;

	for (int i = 0; i < wr->num_sge; i++) {
		to = copy_inline(sq, to, (const char *)(uintptr_t)wr->sg_list[i].addr,
				 wr->sg_list[i].length);
		len += wr->sg_list[i].length;
	}
	if (!len)
		return 0;
	*(__be32 *)at = htobe32(MLX5_INLINE_SEG | len);
	return keel_mlx5_inline_segments(len);
}

/* To the adapter a length of 0 means 2 GiB, so an empty element is left out. */
static uint32_t write_pointers(const struct keel_mlx5_sq *sq, char *at,
			       const struct ibv_send_wr *wr)
{
	uint32_t segments = 0;

	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		if (!sge->length)
			continue;
		at = keel_mlx5_write_pointer(wrap(sq, at), sge->addr, sge->length, sge->lkey);
		segments++;
	}
	return segments;
}

static char *write_atomic(char *at, const struct ibv_send_wr *wr)
{
	struct mlx5_wqe_atomic_seg *operands =
		(void *)keel_mlx5_write_remote(at, wr->wr.atomic.remote_addr, wr->wr.atomic.rkey);

	if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		operands->swap_add = htobe64(wr->wr.atomic.swap);
		operands->compare = htobe64(wr->wr.atomic.compare_add);
	} else {
		operands->swap_add = htobe64(wr->wr.atomic.compare_add);
	}
	return (char *)(operands + 1);
}

/* Three blocks: what is to change, the window's new context, and its one range of the region. */
static void write_bind(const struct keel_mlx5_qp *qp, char *wqe, const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *bind = &wr->bind_mw.bind_info;
	struct mlx5_wqe_mkey_context_seg *context = (void *)wrap(&qp->sq, wqe + KEEL_MLX5_BLOCK);
	char *range = wrap(&qp->sq, (char *)(context + 1));

	*(struct mlx5_wqe_umr_ctrl_seg *)(wqe + KEEL_MLX5_SEGMENT) = (struct mlx5_wqe_umr_ctrl_seg){
		.flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE | MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE |
			 MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET,
		.klm_octowords = htobe16(KEEL_MLX5_BLOCK / KEEL_MLX5_SEGMENT),
		.mkey_mask = htobe64(BIND_FIELDS),
	};
	context->free = 0;
	context->access_flags = MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ;
	context->qpn_mkey = htobe32(qp->number << 8 | (uint8_t)wr->bind_mw.rkey);
	context->start_addr = htobe64(bind->addr);
	context->len = htobe64(bind->length);
	range = keel_mlx5_write_pointer(range, bind->addr, bind->length, bind->mr->lkey);
	memset(range, 0, KEEL_MLX5_BLOCK - KEEL_MLX5_SEGMENT);
}

/* False, with nothing posted, for an opcode that keel does not use. */
static bool write_wqe(struct keel_mlx5_qp *qp, char *wqe, const struct ibv_send_wr *wr)
{
	const struct keel_dp_request control = { .work = (struct keel_work *)(uintptr_t)wr->wr_id,
						 .opcode = wr->opcode,
						 .signaled = wr->send_flags & IBV_SEND_SIGNALED,
						 .solicited = wr->send_flags & IBV_SEND_SOLICITED,
						 .fenced = wr->send_flags & IBV_SEND_FENCE };
	char *at = wqe + KEEL_MLX5_SEGMENT;
	__be32 immediate = 0;
	uint32_t segments;

	switch (wr->opcode) {
	case IBV_WR_SEND:
		break;
	case IBV_WR_SEND_WITH_IMM:
		immediate = wr->imm_data;
		break;
	case IBV_WR_SEND_WITH_INV:
		immediate = htobe32(wr->invalidate_rkey);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		immediate = wr->imm_data;
		__attribute__((fallthrough));
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_READ:
		at = keel_mlx5_write_remote(at, wr->wr.rdma.remote_addr, wr->wr.rdma.rkey);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		at = write_atomic(at, wr);
		break;
	case IBV_WR_BIND_MW:
		write_bind(qp, wqe, wr);
		keel_mlx5_write_control(qp, wqe, &control, htobe32(wr->bind_mw.mw->rkey),
					BIND_SEGMENTS, keel_mlx5_blocks(BIND_SEGMENTS));
		qp->sq.fence = MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE;
		return true;
	default:
		return false;
	}
	segments = wr->send_flags & IBV_SEND_INLINE ? write_inline(&qp->sq, at, wr)
						    : write_pointers(&qp->sq, at, wr);
	segments += (size_t)(at - wqe) / KEEL_MLX5_SEGMENT;
	keel_mlx5_write_control(qp, wqe, &control, immediate, segments, keel_mlx5_blocks(segments));
	return true;
}

int keel_mlx5_post_send(struct keel_mlx5_qp *qp, const struct ibv_send_wr *wr)
{
	char *last_wqe = NULL;
	size_t count = 0;

	for (; wr; wr = wr->next, count++) {
		char *wqe = keel_mlx5_next_wqe(&qp->sq);

		if (unlikely(!write_wqe(qp, wqe, wr)))
			break;
		last_wqe = wqe;
	}
	if (last_wqe)
		ring(qp, last_wqe, count == 1);
	return wr ? EINVAL : 0;
}

/* A list that does not fill its WQE ends with an invalid key. */
KEEL_INLINE void write_receive(char *at, const char *end, const struct ibv_recv_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;

	for (int left = wr->num_sge; left; left--, sge++) {
		if (likely(sge->length))
			at = keel_mlx5_write_pointer(at, sge->addr, sge->length, sge->lkey);
	}
	if (at < end)
		keel_mlx5_write_pointer(at, 0, 0, MLX5_INVALID_LKEY);
}

void keel_mlx5_post_recv(struct keel_mlx5_qp *qp, const struct ibv_recv_wr *wr)
{
	struct keel_mlx5_rq *rq = &qp->rq;

	for (; wr; wr = wr->next) {
		size_t index = rq->posted++ & rq->mask;

		rq->work[index] = (struct keel_work *)(uintptr_t)wr->wr_id;
		write_receive(rq->ring + (index << rq->shift),
			      rq->ring + ((index + 1) << rq->shift), wr);
	}
	keel_mlx5_order_memory();
	qp->record[MLX5_RCV_DBR] = htobe32(rq->posted);
}

/*
 * False, with nothing written, if the segment is empty. Its length and key move as one word, which
 * has the length in its low half on this little-endian CPU.
 */
KEEL_INLINE bool write_plain_receive(__be64 *at, const struct ibv_sge *sge)
{
	uint64_t both;

	static_assert(offsetof(struct ibv_sge, lkey) == offsetof(struct ibv_sge, length) + 4,
		      "the key follows the length");
	memcpy(&both, (const char *)sge + offsetof(struct ibv_sge, length), sizeof(both));
	if (unlikely(!(uint32_t)both))
		return false;
	at[0] = htobe64(both << 32 | both >> 32);
	at[1] = htobe64(sge->addr);
	return true;
}

/*
 * Returns the first that it has not posted. A plain receive has one segment, which fills its WQE.
 */
KEEL_INLINE struct ibv_recv_wr *write_srq_wqes(struct keel_mlx5_srq *srq, struct ibv_recv_wr *wr,
					       bool only_plain)
{
	/* These stay in registers across the stores to the ring. */
	const unsigned int shift = only_plain ? PLAIN_SRQ_SHIFT : srq->shift;
	const size_t tail = srq->tail;
	struct keel_work **work = srq->work;
	size_t head = srq->head, posted = srq->posted;
	char *ring = srq->ring;

	for (; wr && head != tail; wr = wr->next, posted++) {
		struct mlx5_wqe_srq_next_seg *wqe = (void *)(ring + (head << shift));

		if (!only_plain)
			write_receive((char *)(wqe + 1), (char *)wqe + ((size_t)1 << shift), wr);
		else if (unlikely(!wr->num_sge ||
				  !write_plain_receive((__be64 *)(wqe + 1), wr->sg_list)))
			break;
		work[head] = (struct keel_work *)(uintptr_t)wr->wr_id;
		head = be16toh(wqe->next_wqe_index);
	}
	srq->head = head;
	srq->posted = posted;
	return wr;
}

int keel_mlx5_post_srq_recv(struct keel_mlx5_srq *srq, struct ibv_recv_wr *wr,
			    struct ibv_recv_wr **bad_wr)
{
	if (srq->shift == PLAIN_SRQ_SHIFT)
		wr = write_srq_wqes(srq, wr, true);
	if (wr)
		wr = write_srq_wqes(srq, wr, false);
	keel_mlx5_order_memory();
	*srq->record = htobe32(srq->posted);
	*bad_wr = wr;
	return wr ? ENOMEM : 0;
}
