/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomics on a MSG endpoint: the adapter's own, on one aligned 64-bit integer. */
#ifndef KEEL_MSG_ATOMIC_H
#define KEEL_MSG_ATOMIC_H

#include "core/atomic_calls.h"
#include "msg/ep.h"

keel_atomic_count_fn keel_msg_atomic_count;

/* The general form, for struct keel_ep_class. */
ssize_t keel_msg_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags);

#endif
