/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The receive buffers of an iface. They sit in one SRQ, which grows with the number of QPs, and
 * when it runs low. Where the device has none, or has no RNR retry, each QP has a small ring of
 * them instead, and its peer is limited by credits.
 */
#ifndef KEEL_TRANSPORT_RC_RX_POOL_H
#define KEEL_TRANSPORT_RC_RX_POOL_H

#include "mem/buffers.h"
#include "mem/reg.h"
#include "nic/qp.h"

/* What the owner of an SRQ reserves in its CQ. The pool reserves any more by itself. */
#define KEEL_SRQ_CQ_ENTRIES 512
#define KEEL_RING_MAX_BUFFERS 16

struct keel_rx_pool {
	struct ibv_recv_wr *to_repost; /* buffers that wait to be posted together */
	struct ibv_recv_wr **to_repost_end;
	uint32_t next_serial; /* buffers are numbered in the order of posting */
	uint32_t post_at;     /* the serial of the buffer that completes the batch */
	uint32_t last_filled; /* the serial of the newest buffer that has completed */
	uint32_t batch;
	struct keel_hw_srq *srq; /* NULL with rings */

	uint32_t target, limit; /* buffers in circulation, now and at most */
	uint32_t for_peers; /* the least that the most QPs so far call for; 0 before the first */
	struct keel_hw_cq *hw_cq; /* of the SRQ's QPs; the owner sets it */
	uint32_t cq_entries;	  /* that the pool has reserved there */
	uint32_t ring_size;	  /* 0 with an SRQ */
	struct keel_buffers buffers;
	struct keel_async_sink sink;
	struct keel_timer rearm; /* the limit of an SRQ that can grow no more */
	bool urgent;		 /* until then */
	struct keel_work work;	 /* these two are copied to each buffer */
	void *owner;
};

struct keel_rx_ring {
	struct keel_buffer *buffer[KEEL_RING_MAX_BUFFERS];
};

/* Whether a pool of such buffers would be an SRQ of the usual depth. */
bool keel_rx_pool_can_afford(const struct keel_reg_ctx *reg_ctx, size_t buffer_size);

int keel_rx_pool_open(struct keel_rx_pool *pool, const struct keel_reg_ctx *reg_ctx,
		      size_t buffer_size, bool rings, struct keel_work work, void *owner);
/* Its QPs must be gone. */
void keel_rx_pool_close(struct keel_rx_pool *pool);

/* For a new QP, which makes `qps`, and for one that is gone. With an SRQ, `*ring` stays NULL. */
int keel_rx_pool_attach(struct keel_rx_pool *pool, struct keel_qp *qp, size_t qps,
			struct keel_rx_ring **ring);
void keel_rx_pool_detach(struct keel_rx_pool *pool, struct keel_rx_ring **ring);

/* Gives a buffer that has been read back to the SRQ, or to its QP's ring. */
void keel_rx_pool_recycle(struct keel_rx_pool *pool, struct keel_buffer *buffer);
int keel_rx_ring_repost(struct keel_qp *qp, struct keel_buffer *buffer);

static inline void keel_rx_pool_add(struct keel_rx_pool *pool, struct keel_buffer *buffer)
{
	*pool->to_repost_end = &buffer->wr;
	pool->to_repost_end = &buffer->wr.next;
	buffer->serial = pool->next_serial++;
}

/* Recycles a buffer before it is read. False, with nothing done, if that would post the batch. */
static inline bool keel_rx_pool_try_recycle(struct keel_rx_pool *pool, struct keel_buffer *buffer)
{
	if (unlikely(pool->next_serial == pool->post_at))
		return false;
	pool->last_filled = buffer->serial;
	keel_rx_pool_add(pool, buffer);
	return true;
}

#endif
