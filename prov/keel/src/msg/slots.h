/* SPDX-License-Identifier: BSD-2-Clause */
/* Filling a MSG endpoint's send ring, inside the gate, for the files that make work requests. */
#ifndef KEEL_MSG_SLOTS_H
#define KEEL_MSG_SLOTS_H

#include "msg/ep.h"

/* The flags of a slot that stands for no operation of the application's, or not for its end. */
#define KEEL_MSG_UNREPORTED 0

/* Makes progress if that is needed for so many slots. Returns 0, or the data call's error. */
int keel_msg_make_room(struct keel_msg *msg, uint32_t slots);
/* Makes sure of so many free bounce buffers. Returns 0 or -FI_ENOMEM. */
int keel_msg_reserve_bounce(struct keel_msg_tx *tx, size_t count);
/* Fails an operation in its turn, as completions are in order. The caller has made room. */
void keel_msg_refuse_key(struct keel_msg *msg, void *context, uint64_t flags);
/* Posts what was accepted, unless the operation's flags say that more is coming. */
void keel_msg_submit(struct keel_msg *msg, uint64_t flags);

static inline struct keel_msg_send *keel_msg_slot(const struct keel_msg_tx *tx, uint32_t position)
{
	return &tx->ring[position & tx->mask];
}

/* Points the slot at `len` bytes of a bounce buffer that was reserved, and returns them. */
static inline void *keel_msg_use_bounce(struct keel_msg_tx *tx, struct keel_msg_send *send,
					size_t len)
{
	send->bounce = keel_buffers_get(&tx->bounce);
	send->sge[0] = send->bounce->sge;
	send->sge[0].length = len;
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

#endif
