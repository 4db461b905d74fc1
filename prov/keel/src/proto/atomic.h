/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The initiator's side of atomics. Each is one message, which makes it ordered and exactly-once,
 * and each has an answer, which carries its results or its refusal. Answers come in order.
 */
#ifndef KEEL_PROTO_ATOMIC_H
#define KEEL_PROTO_ATOMIC_H

#include "core/atomic_calls.h"
#include "proto/link.h"

struct keel_atomic {
	struct keel_list node; /* in its link's list */
	uint64_t id;
	uint32_t generation;
	struct keel_vector results;
	size_t result_len;
	void *context;
	uint64_t flags;
};

keel_atomic_count_fn keel_atomic_count;

/* Queues the operation. Its operands are copied. */
ssize_t keel_atomic_start(struct keel_link *link, const struct keel_atomic_call *call,
			  uint64_t flags);

/* False if the answer breaks the protocol. */
bool keel_atomic_handle_result(struct keel_link *link, const struct keel_header *header,
			       size_t len);

/* Makes the operation of an unsent message belong to the link's new session. */
void keel_atomic_carry_over(struct keel_link *link, const struct keel_header *message);
/* Fails the operations of sessions that have ended. */
void keel_atomic_end_session(struct keel_link *link, int cause);

#endif
