/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an endpoint does for its peers about once a second: it checks that those which something
 * waits for are alive, and frees what the others no longer need.
 */
#ifndef KEEL_RDM_SWEEP_H
#define KEEL_RDM_SWEEP_H

#include "rdm/ep.h"

/* The callback of the peer table's timer. */
void keel_sweep(struct keel_timer *timer);
/* For an endpoint that closes: makes the parked peers again, since they are owed CLOSE. */
void keel_sweep_wake_parked(struct keel_rdm *rdm);

#endif
