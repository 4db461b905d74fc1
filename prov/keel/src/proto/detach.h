/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Freeing a link's unfinished work from the QP that has gone, and from its adapter. The next QP may
 * be on another, and a peer that is away must hold nothing that the others need.
 */
#ifndef KEEL_PROTO_DETACH_H
#define KEEL_PROTO_DETACH_H

#include "proto/link.h"

/* No work is on a QP. The session may be ended, for lack of memory. */
void keel_detach_work(struct keel_link *link);

/* Only its part about rendezvous: closes this side's windows, and stops reading the peer's. */
void keel_detach_windows(struct keel_link *link);

#endif
