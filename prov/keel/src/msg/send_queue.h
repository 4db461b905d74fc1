/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A bare MSG endpoint's send queue: a ring with a slot for each work request. A caller makes room,
 * fills in the next slot, accepts it and submits it. Callers hold the worker's lock.
 */
#ifndef KEEL_MSG_SEND_QUEUE_H
#define KEEL_MSG_SEND_QUEUE_H

#include "msg/ep.h"

/* The flags of a slot that is keel's own, or is not the last of its operation. */
#define KEEL_MSG_UNREPORTED 0
#define KEEL_MSG_INJECT_FLAGS (FI_SEND | FI_MSG | FI_INJECT)

/* Call keel_msg_tx_destroy() even if this fails. */
int keel_msg_tx_init(struct keel_msg *msg, uint32_t depth, uint32_t window);
void keel_msg_tx_destroy(struct keel_msg *msg);
/* Work is accepted between these two calls. The first is for struct keel_connection_ops. */
int keel_msg_tx_start(struct keel_ep *ep, const uint8_t *params);
void keel_msg_tx_stop(struct keel_msg *msg);
/* Completes the work that a retired QP has left unfinished. */
void keel_msg_tx_cancel(struct keel_msg *msg);
/* If either side cannot know that its sends have arrived, stops the queue and waits. */
bool keel_msg_tx_linger(struct keel_ep *ep);

/* Polls if fewer than `slots` are free. Returns 0, or the data call's error. */
int keel_msg_make_room(struct keel_msg *msg, uint32_t slots);
/* Makes sure of `count` free bounce buffers. Returns 0 or -FI_ENOMEM. */
int keel_msg_reserve_bounce(struct keel_msg_tx *tx, size_t count);
/* Accepts a read of no bytes, whose completion proves that all earlier work has arrived. */
void keel_msg_accept_empty_read(struct keel_msg *msg, unsigned int send_flags, void *context,
				uint64_t flags);
/* Fails an operation that has a bad key. It takes a slot, because completions are in order. */
void keel_msg_refuse_key(struct keel_msg *msg, void *context, uint64_t flags);
/* Posts the accepted slots: now, or with FI_MORE at the next poll. */
void keel_msg_submit(struct keel_msg *msg, uint64_t flags);
/* Fails the connection. Any of the last `count` work requests may not have reached the adapter. */
void keel_msg_handle_refusal(struct keel_msg *msg, int error, uint32_t count);
/* Sets `fast_until`: checks once for all the injects that fit before the next signalled one. */
void keel_msg_allow_fast_injects(struct keel_msg *msg);

KEEL_INLINE bool keel_msg_has_room(const struct keel_msg_tx *tx, uint32_t slots)
{
	return tx->accepted - tx->finished + (slots - 1) < tx->limit;
}

/* Whether a send's completion proves that the data has arrived. */
KEEL_INLINE bool keel_msg_has_remote_ack(const struct keel_msg *msg)
{
	return !keel_nic_has_quirk(&msg->ep.worker->nic, KEEL_QUIRK_NO_REMOTE_ACK);
}

KEEL_INLINE struct keel_msg_send *keel_msg_next_slot(const struct keel_msg_tx *tx)
{
	return &tx->ring[tx->accepted & tx->mask];
}

/* Points the slot at `len` bytes of a bounce buffer that was reserved, and returns them. */
static inline void *keel_msg_use_bounce(struct keel_msg_tx *tx, struct keel_msg_send *send,
					size_t len)
{
	send->bounce = keel_buffers_get(&tx->bounce);
	send->wr.sg_list[0] = send->bounce->sge;
	send->wr.sg_list[0].length = len;
	send->wr.num_sge = 1;
	return keel_buffer_data(send->bounce);
}

/* The caller has filled in the slot's segments, opcode and immediate data. */
KEEL_INLINE void keel_msg_accept_slot(struct keel_msg *msg, struct keel_msg_send *send,
				      unsigned int send_flags, void *context, uint64_t flags)
{
	struct keel_msg_tx *tx = &msg->tx;
	bool awaited = keel_ep_tx_is_awaited(&msg->ep, flags);

	tx->fast_until = ++tx->accepted;
	if (awaited || send->bounce || send->bad_key)
		tx->cleanup_until = tx->accepted;
	if (awaited || tx->accepted == tx->signal_at) {
		tx->signal_at = tx->accepted + tx->signal_interval;
		send_flags |= IBV_SEND_SIGNALED;
	}
	send->context = context;
	send->flags = flags;
	send->wr.next = NULL;
	send->wr.send_flags = send_flags;
}

/* Takes a slot below `fast_until`, for an inject that the caller posts. Returns its wr_id. */
KEEL_INLINE struct keel_work *keel_msg_accept_fast_inject(struct keel_msg_tx *tx)
{
	struct keel_msg_send *send = keel_msg_next_slot(tx);

	tx->posted = ++tx->accepted;
	send->context = NULL;
	send->flags = KEEL_MSG_INJECT_FLAGS;
	return &send->work;
}

/* Work that the adapter refuses stays accepted, and fails with the connection. */
KEEL_INLINE void keel_msg_post(struct keel_msg *msg, struct ibv_send_wr *first, uint32_t count)
{
	int ret;

	msg->tx.posted += count;
	ret = keel_dp_post_send(&msg->qp, first);
	if (unlikely(ret))
		keel_msg_handle_refusal(msg, ret, count);
}

#endif
