/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Translating the application's keys. One of keel's holds the rkey of the target's own adapter, and
 * usually needs none. But if the target is on a spare adapter, chooses its keys or takes offsets,
 * the initiator asks about each key, once on each connection, and keeps the answer until the target
 * takes it back.
 */
#ifndef KEEL_PROTO_RKEY_H
#define KEEL_PROTO_RKEY_H

#include "proto/op.h"

/* Where a write or a read goes, as the adapter takes it. */
struct keel_rdma_target {
	uint64_t addr;
	uint32_t rkey;
	uint32_t serial; /* of the region, if the key was translated */
	bool is_on_device;
};

/* Returns 0; -FI_EAGAIN until the link is woken with the answer; or the cause of a refusal. */
int keel_rkey_translate(struct keel_remote *remote, const struct fi_rma_iov *range, bool read,
			struct keel_rdma_target *target);

/* The same from what is known. False, with nothing done, if it would wait or fail. */
bool keel_rkey_try_translate(const struct keel_remote *remote, const struct fi_rma_iov *range,
			     bool read, struct keel_rdma_target *target);

/* For a connection that has ended. */
void keel_rkey_forget(struct keel_remote *remote);

keel_packet_handler_fn keel_rkey_handle_request;
keel_packet_handler_fn keel_rkey_handle_response;
keel_packet_handler_fn keel_rkey_handle_invalidation;

#endif
