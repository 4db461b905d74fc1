/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing and binding an active endpoint's own address. Callers hold the domain's lock. */
#ifndef KEEL_CORE_EP_ADDRESS_H
#define KEEL_CORE_EP_ADDRESS_H

#include "core/ep.h"
#include "nic/cm_id.h"

/* Checks that an AV of the family of `addr` is bound, before a connectionless endpoint starts. */
int keel_ep_check_av(const struct keel_ep *ep, const union keel_addr *addr);

/* Parses a caller's address. NULL or a wildcard host means the domain's address. */
int keel_ep_choose_address(const struct keel_ep *ep, const void *bytes, size_t len,
			   union keel_addr *addr);

void keel_ep_explain_bind(const struct keel_ep *ep, const union keel_addr *addr, int error);

/* Binds a local address on the domain's adapter; NULL or a wildcard host is the domain's own. */
int keel_ep_bind_address(struct keel_ep *ep, enum keel_service service, const void *bytes,
			 size_t len, struct keel_cm_id **cm_id);

#endif
