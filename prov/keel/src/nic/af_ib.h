/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a GID does not say of an AF_IB address, found out through rdma_cm. These calls may wait for
 * the subnet administrator, so their answers are kept. A probe with no clear answer counts as yes.
 */
#ifndef KEEL_NIC_AF_IB_H
#define KEEL_NIC_AF_IB_H

#include "nic/port_addr.h"

/* Linux looks for AF_IB listeners only in the first network namespace. */
bool keel_af_ib_can_listen(const struct keel_port_addr *port_addr);

bool keel_af_ib_has_route(const struct keel_port_addr *port_addr, const union keel_addr *dest);

/*
 * Separate subnets usually all keep the prefix fe80::/64. This numbers those of each prefix, in the
 * order of their first active ports. Returns whether any prefix has several.
 */
bool keel_af_ib_number_subnets(struct keel_port_addrs *port_addrs);

#endif
