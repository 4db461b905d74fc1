/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Looking for a better path to a peer: any other while it is not connected, and the first while it
 * is on a spare one. A scout knocks, which disturbs neither side's connection or attempt, and gives
 * the first path that answers to keel_connect_take_path().
 */
#ifndef KEEL_RDM_SCOUT_H
#define KEEL_RDM_SCOUT_H

#include "rdm/path.h"

struct keel_scout {
	struct keel_timer timer; /* starts the next round */
	struct keel_list knocks;
	unsigned int rounds;
	size_t next_path;
};

void keel_scout_init(struct keel_scout *scout);
/* Does nothing if it is already out, or failover is off. */
void keel_scout_start(struct keel_peer *peer, uint64_t delay);
void keel_scout_stop(struct keel_scout *scout);

#endif
