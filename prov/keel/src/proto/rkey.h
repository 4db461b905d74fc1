/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The application's keys, while the target is on a spare adapter. A key holds the rkey of the
 * target's own adapter, so the initiator asks, once on each connection, for the rkey on the spare.
 */
#ifndef KEEL_PROTO_RKEY_H
#define KEEL_PROTO_RKEY_H

#include "proto/op.h"

/* Returns 0; -FI_EAGAIN until the link is woken with the answer; or the cause of a refusal. */
int keel_rkey_translate(struct keel_remote *remote, uint64_t key, uint32_t *rkey);
/* For a connection that has ended. */
void keel_rkey_forget(struct keel_remote *remote);

keel_packet_handler_fn keel_rkey_handle_request;
keel_packet_handler_fn keel_rkey_handle_response;

#endif
