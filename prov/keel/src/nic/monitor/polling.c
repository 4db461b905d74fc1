/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/polling.h"

#include "nic/monitor/addresses.h"

/*
 * On InfiniBand the firmware raises the events. On Ethernet each driver derives them from its
 * interface, and may not: mlx5 drops the first port-down, and irdma every loss of carrier.
 */
static bool lacks_events(const struct keel_port *port)
{
	return port->link != FI_KEEL_LINK_INFINIBAND && !port->netdev.ifindex;
}

bool keel_polling_is_needed(const struct keel_port *port)
{
	return lacks_events(port) || port->lost.count || keel_port_ip_addresses_are_due(port);
}

/* The kernel raises an event for any other change to the table. */
bool keel_polling_needs_gids(const struct keel_port *port)
{
	return port->link == FI_KEEL_LINK_IWARP && lacks_events(port);
}

static bool has_address(const struct keel_port *port, const union keel_addr *addr)
{
	for (size_t i = 0; i < port->latest.count; i++) {
		union keel_addr own = keel_addr_of_gid(&port->latest.gid[i].address);

		if (keel_addr_same_host(&own, addr))
			return true;
	}
	return false;
}

/* An interface with one of the port's addresses, such as a container's, has the port's carrier. */
void keel_polling_look(struct keel_port *port, struct keel_check *check)
{
	bool found = false, running = false;

	if (!lacks_events(port) || !check->wants_changes || port->prompt)
		return;
	if (!check->interfaces.item)
		keel_ifaddrs_list(&check->interfaces);
	for (size_t i = 0; i < check->interfaces.count; i++) {
		const struct keel_ifaddr *ifaddr = &check->interfaces.item[i];

		if (has_address(port, &ifaddr->addr)) {
			found = true;
			running |= ifaddr->running;
		}
	}
	if (!found || running != keel_flaps_up(&port->flaps))
		port->prompt = FI_KEEL_SOURCE_TIMER;
}
