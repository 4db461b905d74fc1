/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Lets a proxy's commonest calls of one direction jump straight to its target's fast paths. The two
 * must have the same default flags for that direction.
 */
#ifndef KEEL_CORE_FORWARD_H
#define KEEL_CORE_FORWARD_H

#include "core/proxy.h"

void keel_forward_transmits(struct keel_proxy *proxy);
void keel_forward_receives(struct keel_proxy *proxy);

#endif
