/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The order between a local peer's two links. Messages and atomics take the peer's own, in shared
 * memory. Writes and reads take its companion, on the adapter. Where one kind has to follow the
 * other, a marker goes in the one pending queue, and an entry that waits for it in the other.
 */
#ifndef KEEL_PROTO_ORDER_H
#define KEEL_PROTO_ORDER_H

#include "proto/op.h"

/*
 * Before an operation with these flags is submitted: queues what its FI_FENCE and the orders
 * between messages and RMA need. `companion` is NULL if there is none. Returns 0 or -FI_ENOMEM.
 */
int keel_order_prepare(struct keel_remote *remote, struct keel_remote *companion, uint64_t flags);
/* For a remote that has had all of its operations on the one link so far. */
void keel_order_begin(struct keel_remote *remote);
/* For a remote whose session has ended. */
void keel_order_forget(struct keel_remote *remote);

#endif
