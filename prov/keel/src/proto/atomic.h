/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The initiator's side of atomics. Each is one packet, which makes it ordered and exactly-once, and
 * each has a response, which carries its results or its refusal.
 */
#ifndef KEEL_PROTO_ATOMIC_H
#define KEEL_PROTO_ATOMIC_H

#include "core/atomic_calls.h"
#include "proto/op.h"

keel_atomic_count_fn keel_atomic_count;

/* Queues the operation. Its operands are copied. */
ssize_t keel_atomic_start(struct keel_remote *remote, const struct keel_atomic_call *call,
			  uint64_t flags);

keel_packet_handler_fn keel_atomic_handle_response;

#endif
