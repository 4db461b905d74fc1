/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's listeners, and the dispatch of the connection requests that come to them. */
#ifndef KEEL_RDM_LISTENER_H
#define KEEL_RDM_LISTENER_H

#include "rdm/ep.h"

/* Binds the first, as keel_ep_bind_address() does. That is the endpoint's address. */
int keel_listeners_bind(struct keel_rdm *rdm, const void *addr, size_t len);
/* Listens there, and on each of the domain's other rails that it can. */
int keel_listeners_open(struct keel_rdm *rdm);
void keel_listeners_close(struct keel_rdm *rdm);
/* Ends the connections on ports that are down, if they have another to go to. */
void keel_listeners_leave_down_ports(struct keel_ep *ep);
/* Closes those whose adapter has failed. False if none is left. */
bool keel_listeners_close_dead(struct keel_rdm *rdm);

#endif
