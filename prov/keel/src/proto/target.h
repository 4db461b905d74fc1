/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The target's part in one-sided operations: carrying out atomics, and reporting writes and reads.
 * An address from the wire is used only once it is found to lie in a region with that key and
 * right. These are packet handlers, as proto/remote.c calls them.
 */
#ifndef KEEL_PROTO_TARGET_H
#define KEEL_PROTO_TARGET_H

#include "proto/op.h"

bool keel_target_handle_atomic(struct keel_remote *remote, const struct keel_header *header,
			       size_t len);
/* For WRITE_DONE and READ_DONE. */
bool keel_target_handle_rma_done(struct keel_remote *remote, const struct keel_header *header,
				 size_t len);

#endif
