/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator's side of the application's RMA writes and reads. */
#ifndef KEEL_PROTO_RMA_H
#define KEEL_PROTO_RMA_H

#include "proto/xfer.h"

/* The completion levels that wait until the target's CPU can see a write. */
#define KEEL_DELIVERED (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* Queues the operation. `flags` has FI_READ or FI_WRITE. */
ssize_t keel_rma_start(struct keel_remote *remote, const struct fi_msg_rma *msg, uint64_t flags);

/*
 * Goes on with a submitted transfer of one buffer, which a lost connection has cut off after
 * `landed` bytes or left in doubt. `serial` is as in struct keel_xfer. False without memory.
 */
bool keel_rma_take_over(struct keel_remote *remote, const struct fi_msg_rma *msg, uint64_t flags,
			size_t landed, uint32_t serial, bool in_doubt);

keel_packet_handler_fn keel_rma_handle_access_rsp;

#endif
