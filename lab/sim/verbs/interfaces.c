/* SPDX-License-Identifier: BSD-2-Clause */
/* Providers find a device's addresses through getifaddrs(), so it shows the simulated ones too. */
#include <dlfcn.h>
#include <ifaddrs.h>
#include <stdlib.h>

#include "core/address.h"
#include "core/port.h"

enum {
	MOST_ADDRESSES = SIM_MAX_DEVICES * SIM_MAX_PORTS * SIM_MAX_ADDRESSES
};

struct interface {
	struct ifaddrs entry;
	struct sockaddr_storage addr, netmask;
	char name[IF_NAMESIZE];
};

/* The host's entries are copied in front, so that the whole list is this one allocation's. */
struct list {
	struct ifaddrs *of_host;
	struct interface interfaces[];
};

static void describe(struct interface *interface, const struct sim_port *port,
		     const union ibv_gid *host)
{
	struct sim_address address = { *host, .family = sim_ip_family(host) }, netmask = address;

	/* A /24 or a /64. */
	memset(&netmask.host, 0, sizeof(netmask.host));
	memset(&netmask.host, 0xff, address.family == AF_INET ? 15 : 8);
	sim_address_write(&interface->addr, &address, 0);
	sim_address_write(&interface->netmask, &netmask, 0);
	memcpy(interface->name, port->interface, sizeof(interface->name));
	interface->entry = (struct ifaddrs){
		.ifa_name = interface->name,
		.ifa_flags =
			(port->admin_down ? 0 : IFF_UP) | (sim_port_is_up(port) ? IFF_RUNNING : 0),
		.ifa_addr = (struct sockaddr *)&interface->addr,
		.ifa_netmask = (struct sockaddr *)&interface->netmask,
	};
}

static size_t add_simulated(struct interface *interfaces)
{
	const struct sim_port *port;
	size_t count = 0;

	if (!sim_world_attach())
		return 0;
	sim_lock();
	sim_for_each_port(port) {
		if (port->follows_host || !sim_port_is_present(port))
			continue;
		for (unsigned int i = 0; i < port->address_count; i++)
			describe(&interfaces[count++], port, &port->addresses[i]);
	}
	sim_unlock();
	return count;
}

static void free_hosts(struct ifaddrs *of_host)
{
	((__typeof__(&freeifaddrs))dlsym(RTLD_NEXT, "freeifaddrs"))(of_host);
}

int getifaddrs(struct ifaddrs **ifap)
{
	struct ifaddrs *of_host, *entry;
	struct list *list;
	size_t count = 0;

	if (((__typeof__(&getifaddrs))dlsym(RTLD_NEXT, "getifaddrs"))(&of_host))
		return -1;
	for (entry = of_host; entry; entry = entry->ifa_next)
		count++;
	list = count ? calloc(1,
			      sizeof(*list) + (count + MOST_ADDRESSES) * sizeof(struct interface))
		     : NULL;
	if (!list) {
		free_hosts(of_host);
		*ifap = NULL;
		return count ? -1 : 0;
	}
	list->of_host = of_host;
	count = 0;
	for (entry = of_host; entry; entry = entry->ifa_next)
		list->interfaces[count++].entry = *entry;
	count += add_simulated(list->interfaces + count);
	for (size_t i = 0; i < count; i++)
		list->interfaces[i].entry.ifa_next =
			i + 1 < count ? &list->interfaces[i + 1].entry : NULL;
	*ifap = &list->interfaces[0].entry;
	return 0;
}

void freeifaddrs(struct ifaddrs *ifa)
{
	struct list *list;

	if (!ifa)
		return;
	list = (struct list *)((char *)ifa - offsetof(struct list, interfaces));
	free_hosts(list->of_host);
	free(list);
}
