/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A bare MSG endpoint's receive queue. The data calls take the worker's lock; other callers hold
 * it.
 */
#ifndef KEEL_MSG_RECV_H
#define KEEL_MSG_RECV_H

#include "msg/ep.h"

int keel_msg_rx_init(struct keel_msg *msg, uint32_t depth);
/* Fails the receives that a retired QP has left unfinished. */
void keel_msg_rx_cancel(struct keel_msg *msg);

/* Reports a completed receive. A failed receive also fails the connection. */
void keel_msg_rx_finish(struct keel_msg *msg, struct keel_msg_recv recv, const struct ibv_wc *wc);

/* The general form, for struct keel_ep_class. */
ssize_t keel_msg_recv(struct keel_ep *ep, const struct fi_msg_tagged *message, uint64_t flags);

ssize_t keel_msg_recv_buffer(struct fid_ep *fid, void *buf, size_t len, void *desc,
			     fi_addr_t source, void *context);

#endif
