/* SPDX-License-Identifier: BSD-2-Clause */
/* What comes in from a link: each message is checked, counted and passed to its handler. */
#ifndef KEEL_PROTO_ARRIVAL_H
#define KEEL_PROTO_ARRIVAL_H

#include "nic/poller.h"

/* The handler of every buffer in a lane's inbox. */
void keel_arrival_handle(struct keel_work *work, const struct ibv_wc *wc);

#endif
