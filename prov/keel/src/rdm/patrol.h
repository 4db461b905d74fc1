/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A look at all of an endpoint's peers, about once a second, on the control thread. It finds what
 * causes no event by itself: a peer that has lost power, and one that can be forgotten. The data
 * path keeps no account for it.
 */
#ifndef KEEL_RDM_PATROL_H
#define KEEL_RDM_PATROL_H

#include "rdm/ep.h"

/* What the patrol remembers of one peer. */
struct keel_pulse {
	uint64_t activity;
	uint64_t unchanged_since;
};

void keel_patrol_init(struct keel_rdm *rdm);
/* It goes on for as long as there are peers. */
void keel_patrol_start(struct keel_rdm *rdm);

#endif
