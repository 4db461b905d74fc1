/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_FENCE. A fence is an entry of the pending queue's ordered class. It leaves the head when all
 * earlier operations have completed, and the peer has acknowledged every earlier message.
 */
#ifndef KEEL_PROTO_FENCE_H
#define KEEL_PROTO_FENCE_H

#include "proto/op.h"

/* Puts a fence in front of what is submitted next. Returns 0 or -FI_ENOMEM. */
int keel_fence_start(struct keel_remote *remote);

#endif
