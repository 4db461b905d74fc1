/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's listeners, and the sorting of the requests that come to them. */
#ifndef KEEL_RDM_DOORS_H
#define KEEL_RDM_DOORS_H

#include "rdm/ep.h"

/* The first door is bound. Listens there, and on each of the domain's other rails that it can. */
int keel_doors_open(struct keel_rdm *rdm);
void keel_doors_close(struct keel_rdm *rdm);
/* Ends the connections on ports that are down, if they have another to go to. */
void keel_doors_leave_dead_ports(struct keel_ep *ep);
/* Closes those whose adapter has failed. False if none is left. */
bool keel_doors_close_dead(struct keel_rdm *rdm);

#endif
