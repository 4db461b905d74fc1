/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The requests that a target's CPU answers: atomics, and checks of access. An address from the
 * wire is used only once it is found to lie in a region with that key and right.
 */
#ifndef KEEL_PROTO_TARGET_H
#define KEEL_PROTO_TARGET_H

#include "proto/op.h"

keel_packet_handler_fn keel_target_handle_atomic;
keel_packet_handler_fn keel_target_handle_access;

#endif
