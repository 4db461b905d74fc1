/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A bare MSG endpoint's transmit calls: messages, RMA, and the adapter's own atomics on one aligned
 * 64-bit integer. Each takes the worker's lock.
 */
#ifndef KEEL_MSG_SEND_H
#define KEEL_MSG_SEND_H

#include "core/atomic_calls.h"
#include "msg/ep.h"

/* The general forms, for struct keel_ep_class. */
ssize_t keel_msg_send(struct keel_ep *ep, const struct fi_msg_tagged *message, uint64_t flags);
ssize_t keel_msg_rma(struct keel_ep *ep, const struct fi_msg_rma *rma, uint64_t flags);
ssize_t keel_msg_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags);
keel_atomic_count_fn keel_msg_atomic_count;

/* fi_send() and fi_inject(), which try a fast path first. */
ssize_t keel_msg_send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     fi_addr_t dest, void *context);
ssize_t keel_msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest);

#endif
