/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The buffers into which an endpoint's messages arrive. They sit in one shared receive queue.
 * Where the device has none, or cannot ask a sender to retry, each QP has a small ring instead,
 * and the sender is paced.
 */
#ifndef KEEL_PROTO_INBOX_H
#define KEEL_PROTO_INBOX_H

#include "mem/buffers.h"
#include "mem/reg.h"

#define KEEL_SRQ_MAX_BUFFERS 512
#define KEEL_RING_MAX_BUFFERS 16

struct keel_inbox {
	/* Buffers that were read, and wait to be posted together. */
	struct ibv_recv_wr *spent;
	struct ibv_recv_wr **spent_end;
	uint32_t next_serial; /* buffers are numbered in the order of posting */
	uint32_t post_at;     /* the serial that completes the batch */
	uint32_t last_taken;
	uint32_t batch;
	struct ibv_srq *srq; /* NULL with rings */

	uint32_t target, limit; /* buffers in circulation, now and at most */
	uint32_t ring_size;	/* 0 with an SRQ */
	struct keel_buffers buffers;
	struct keel_async_sink sink;
	void (*arrived)(struct keel_work *work, const struct ibv_wc *wc);
	void *owner;
};

struct keel_ring {
	struct keel_buffer *buffer[KEEL_RING_MAX_BUFFERS];
};

/* Whether an inbox of such buffers would be an SRQ, with as many as ever. */
bool keel_inbox_can_afford(const struct keel_reg_ctx *reg_ctx, size_t buffer_size);

/* `arrived` gets each completion; its buffer's `owner` is `owner`. */
int keel_inbox_open(struct keel_inbox *inbox, const struct keel_reg_ctx *reg_ctx,
		    size_t buffer_size, bool rings,
		    void (*arrived)(struct keel_work *work, const struct ibv_wc *wc), void *owner);
/* Its QPs must be gone. */
void keel_inbox_close(struct keel_inbox *inbox);

/* For a new QP, and for one that is gone. With an SRQ, `*ring` stays NULL. */
int keel_inbox_attach(struct keel_inbox *inbox, struct ibv_qp *qp, struct keel_ring **ring);
void keel_inbox_detach(struct keel_inbox *inbox, struct keel_ring **ring);

void keel_inbox_post_spent(struct keel_inbox *inbox);

static inline void keel_inbox_add_spent(struct keel_inbox *inbox, struct keel_buffer *buffer)
{
	*inbox->spent_end = &buffer->wr;
	inbox->spent_end = &buffer->wr.next;
	buffer->serial = inbox->next_serial++;
}

/* Gives a buffer back to the SRQ. If true, keel_inbox_post_spent() is due once it has been read. */
static inline bool keel_inbox_spend(struct keel_inbox *inbox, struct keel_buffer *buffer)
{
	inbox->last_taken = buffer->serial;
	keel_inbox_add_spent(inbox, buffer);
	return inbox->next_serial == inbox->post_at;
}

/* Both steps, for one that was read. */
static inline void keel_inbox_recycle(struct keel_inbox *inbox, struct keel_buffer *buffer)
{
	if (unlikely(keel_inbox_spend(inbox, buffer)))
		keel_inbox_post_spent(inbox);
}

/* Gives one back to its QP's ring. */
int keel_inbox_repost(struct ibv_qp *qp, struct keel_buffer *buffer);

#endif
