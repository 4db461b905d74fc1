/* SPDX-License-Identifier: BSD-2-Clause */
/* A MSG endpoint's send queue: messages and RMA. */
#ifndef KEEL_MSG_SEND_H
#define KEEL_MSG_SEND_H

#include "msg/ep.h"

/* Success or not, keel_msg_tx_destroy() is due. */
int keel_msg_tx_init(struct keel_msg *msg);
void keel_msg_tx_destroy(struct keel_msg *msg);

/* Ends what a retired QP has left unfinished. */
void keel_msg_tx_cancel(struct keel_msg *msg);

/* True if the application cannot know that its sends have arrived. The queue will then empty. */
bool keel_msg_tx_flush(struct keel_msg *msg);

/* From now on no work is accepted. */
static inline void keel_msg_tx_stop(struct keel_msg *msg)
{
	msg->tx.limit = 0;
	msg->tx.fast_until = msg->tx.accepted;
}

static inline bool keel_msg_tx_is_empty(const struct keel_msg *msg)
{
	return msg->tx.accepted == msg->tx.finished;
}

/* The general forms, for struct keel_ep_class. */
ssize_t keel_msg_send(struct keel_ep *ep, const struct fi_msg_tagged *message, uint64_t flags);
ssize_t keel_msg_rma(struct keel_ep *ep, const struct fi_msg_rma *rma, uint64_t flags);

ssize_t keel_msg_send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     fi_addr_t dest, void *context);

ssize_t keel_msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest);

#endif
