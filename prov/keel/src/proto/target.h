/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The target's part in one-sided operations: carrying out atomics, and reporting writes and reads.
 * An address from the wire is used only once it is found to lie in a region with that key and
 * right.
 */
#ifndef KEEL_PROTO_TARGET_H
#define KEEL_PROTO_TARGET_H

#include "proto/op.h"

keel_packet_handler_fn keel_target_handle_atomic;
keel_packet_handler_fn keel_target_handle_access;
/* For WRITE_DONE and READ_DONE. */
keel_packet_handler_fn keel_target_handle_rma_done;

/* Reports the CQ data that has come while the engine had no CQ, or with none drops it. */
void keel_target_flush_early_data(struct keel_engine *engine);

#endif
