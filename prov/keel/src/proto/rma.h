/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator's side of the application's RMA writes and reads. */
#ifndef KEEL_PROTO_RMA_H
#define KEEL_PROTO_RMA_H

#include "proto/xfer.h"

/* Queues the operation. `flags` has FI_READ or FI_WRITE. */
ssize_t keel_rma_start(struct keel_remote *remote, const struct fi_msg_rma *msg, uint64_t flags);

keel_packet_handler_fn keel_rma_handle_access_rsp;

#endif
