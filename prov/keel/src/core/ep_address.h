/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing and binding an active endpoint's own address. Callers are inside the domain's gate. */
#ifndef KEEL_CORE_EP_ADDRESS_H
#define KEEL_CORE_EP_ADDRESS_H

#include "core/ep.h"
#include "nic/cm_id.h"

/* For enabling a connectionless endpoint with this address. */
int keel_ep_check_av(const struct keel_ep *ep, const union keel_addr *addr);

/* The address that a caller means by these bytes: NULL or a wildcard host is the domain's own. */
int keel_ep_choose_address(const struct keel_ep *ep, const void *bytes, size_t len,
			   union keel_addr *addr);

void keel_ep_explain_bind(const struct keel_ep *ep, const union keel_addr *addr, int error);

/* Binds a local address on the domain's adapter; NULL or a wildcard host is the domain's own. */
int keel_ep_bind_address(struct keel_ep *ep, enum keel_service service, const void *bytes,
			 size_t len, struct keel_cm_id **cm_id);

#endif
