/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of a port's check that concerns its addresses. The kernel changes a GID table one entry
 * at a time, so differences are reported only when such a burst is over.
 */
#ifndef KEEL_NIC_MONITOR_ADDRESSES_H
#define KEEL_NIC_MONITOR_ADDRESSES_H

#include "nic/monitor/port.h"

/* Whether the IP addresses of a port that has no GIDs for them are to be listed at each check. */
bool keel_port_ip_addresses_are_due(const struct keel_port *port);
/*
 * Brings `port->latest` up to date; with no `table`, only those addresses. True if it has changed.
 */
bool keel_port_read_addresses(struct keel_port *port, const struct keel_gids *table,
			      struct keel_check *check);
/* Brings `port->reported` up to date, or asks for a later check. */
void keel_port_compare_addresses(struct keel_port *port, struct keel_check *check);

#endif
