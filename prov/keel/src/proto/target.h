/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The target's part in one-sided operations: carrying out atomics, and reporting writes and reads.
 * An address from the wire is used only once it is found to lie in a region with that key and
 * right. The handlers return false if the message breaks the protocol.
 */
#ifndef KEEL_PROTO_TARGET_H
#define KEEL_PROTO_TARGET_H

#include "proto/link.h"

bool keel_target_handle_atomic(struct keel_link *link, const struct keel_header *header,
			       size_t len);
/* For WRITTEN and WAS_READ. */
bool keel_target_handle_notice(struct keel_link *link, const struct keel_header *header,
			       size_t len);

#endif
