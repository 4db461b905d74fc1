/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/ifaddr.h"

#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>

#include "nic/gids.h"
#include "util/log.h"

static unsigned int count_prefix_bits(const struct ifaddrs *interface)
{
	union keel_addr mask;
	struct keel_name name;
	unsigned int bits = 0;

	if (!keel_addr_import(&mask, interface->ifa_netmask, sizeof(mask)))
		return 0;
	name = keel_addr_name(&mask);
	for (size_t i = 0; i < sizeof(name.host); i++)
		bits += __builtin_popcount(name.host[i]);
	return bits;
}

static bool describe(struct keel_ifaddr *ifaddr, const struct ifaddrs *interface)
{
	if ((interface->ifa_flags & IFF_LOOPBACK) ||
	    !keel_addr_import(&ifaddr->addr, interface->ifa_addr, sizeof(ifaddr->addr)))
		return false;
	ifaddr->prefix_bits = count_prefix_bits(interface);
	ifaddr->enabled = interface->ifa_flags & IFF_UP;
	ifaddr->running = ifaddr->enabled && (interface->ifa_flags & IFF_RUNNING);
	snprintf(ifaddr->interface, sizeof(ifaddr->interface), "%s", interface->ifa_name);
	return true;
}

int keel_ifaddrs_list(struct keel_ifaddrs *addrs)
{
	struct ifaddrs *interfaces, *interface;
	size_t room = 1;

	*addrs = (struct keel_ifaddrs){ 0 };
	if (getifaddrs(&interfaces))
		return keel_errno();
	for (interface = interfaces; interface; interface = interface->ifa_next)
		room++;
	addrs->item = calloc(room, sizeof(*addrs->item));
	for (interface = interfaces; interface && addrs->item; interface = interface->ifa_next)
		addrs->count += describe(&addrs->item[addrs->count], interface);
	freeifaddrs(interfaces);
	return addrs->item ? 0 : -FI_ENOMEM;
}

/* Only rdma_cm knows the port behind a bond, a VLAN, IPoIB or iWARP. Binding an id reveals it. */
static int find_port(struct keel_ifaddr *ifaddr, struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;
	int ret = 0;

	if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
		return keel_errno();
	if (rdma_bind_addr(id, &ifaddr->addr.sa)) {
		ret = errno == ENOMEM ? -FI_ENOMEM : 0;
	} else if (id->verbs) {
		ifaddr->port = id->port_num;
		snprintf(ifaddr->device, sizeof(ifaddr->device), "%s",
			 ibv_get_device_name(id->verbs->device));
	}
	rdma_destroy_id(id);
	return ret;
}

int keel_ifaddrs_find_ports(struct keel_ifaddrs *addrs)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	int ret = 0;

	if (!channel)
		return keel_errno();
	for (size_t i = 0; i < addrs->count && !ret; i++)
		ret = find_port(&addrs->item[i], channel);
	rdma_destroy_event_channel(channel);
	return ret;
}

bool keel_ifaddrs_have(const struct keel_ifaddrs *addrs, const struct fi_keel_address *address)
{
	union keel_addr addr = keel_addr_of_gid(address);

	for (size_t i = 0; i < addrs->count; i++) {
		const struct keel_ifaddr *ifaddr = &addrs->item[i];
		unsigned int ifindex;

		if (!keel_addr_same_host(&ifaddr->addr, &addr))
			continue;
		/* An alias, such as eth0:1, has no number of its own. */
		ifindex = if_nametoindex(ifaddr->interface);
		if (!ifindex || ifindex == address->ifindex)
			return true;
	}
	return false;
}

void keel_ifaddrs_free(struct keel_ifaddrs *addrs)
{
	free(addrs->item);
	*addrs = (struct keel_ifaddrs){ 0 };
}

int keel_ifaddr_gid_indexes(struct rdma_event_channel *channel, union keel_addr addr,
			    uint64_t *indexes)
{
	struct keel_gids gids;
	struct rdma_cm_id *id;
	int ret = 0;

	*indexes = 0;
	if (addr.sa.sa_family == AF_IB || keel_addr_is_wildcard(&addr))
		return 0;
	if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
		return keel_errno();
	keel_addr_set_port(&addr, 0);
	if (!rdma_bind_addr(id, &addr.sa) && id->verbs) {
		ret = keel_gids_read(&gids, id->verbs);
		*indexes = keel_gids_indexes(&gids, id->port_num, &addr);
		keel_gids_free(&gids);
	}
	rdma_destroy_id(id);
	return ret;
}
