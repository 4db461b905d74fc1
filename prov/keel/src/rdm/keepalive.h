/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding a peer that has died with no event, for example by losing power. It samples the link's
 * counters, so the data path keeps no account for it.
 */
#ifndef KEEL_RDM_KEEPALIVE_H
#define KEEL_RDM_KEEPALIVE_H

#include "rdm/ep.h"

struct keel_keepalive {
	uint64_t activity;   /* the sum of the link's counters at the last check */
	uint64_t idle_since; /* 0 if it is not being watched */
};

uint64_t keel_keepalive_interval(const struct keel_rdm *rdm);
/* Once in each interval. `named`: a receive names the peer. `all_awaited`: one counts for all. */
void keel_keepalive_check(struct keel_peer *peer, bool named, bool all_awaited);

#endif
