/* SPDX-License-Identifier: BSD-2-Clause */
/* The end of a write or read at its target, which flushes device memory before it reports one. */
#ifndef KEEL_PROTO_RMA_DONE_H
#define KEEL_PROTO_RMA_DONE_H

#include "proto/op.h"

/* For WRITE_DONE and READ_DONE. */
keel_packet_handler_fn keel_rma_done_handle;

/* Takes an empty ACCESS_REQ if flushes have stalled, and answers it after them. */
bool keel_rma_done_delay_answer(struct keel_remote *remote, const struct keel_header *header);

#endif
