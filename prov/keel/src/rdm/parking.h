/* SPDX-License-Identifier: BSD-2-Clause */
/* Which connections give up their QPs. link/park.h has the exchange, and rdm/cm.c ends them. */
#ifndef KEEL_RDM_PARKING_H
#define KEEL_RDM_PARKING_H

#include "core/qp_budget.h"

struct keel_peer;

struct keel_parking {
	struct keel_qp_user qp_user;
	uint64_t activity; /* the link's, when the connection was last looked at */
	bool wanted;	   /* whatever the cap: the peer was removed from the AV */
};

void keel_parking_init(struct keel_peer *peer);
bool keel_parking_is_allowed(const struct keel_peer *peer);
/* Parks the connection as soon as it is idle, or no longer. */
void keel_parking_want(struct keel_peer *peer, bool wanted);
/* Tries again for one that was busy then. */
void keel_parking_retry(struct keel_peer *peer);

#endif
