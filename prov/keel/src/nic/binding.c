/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/binding.h"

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

static bool describe(struct keel_binding *binding, const struct ifaddrs *interface)
{
	if ((interface->ifa_flags & IFF_LOOPBACK) ||
	    !keel_addr_import(&binding->addr, interface->ifa_addr, sizeof(binding->addr)))
		return false;
	binding->prefix_bits = count_prefix_bits(interface);
	binding->enabled = interface->ifa_flags & IFF_UP;
	snprintf(binding->interface, sizeof(binding->interface), "%s", interface->ifa_name);
	return true;
}

int keel_bindings_list(struct keel_bindings *bindings)
{
	struct ifaddrs *interfaces, *interface;
	size_t room = 1;

	*bindings = (struct keel_bindings){ 0 };
	if (getifaddrs(&interfaces))
		return keel_errno();
	for (interface = interfaces; interface; interface = interface->ifa_next)
		room++;
	bindings->binding = calloc(room, sizeof(*bindings->binding));
	for (interface = interfaces; interface && bindings->binding;
	     interface = interface->ifa_next)
		bindings->count += describe(&bindings->binding[bindings->count], interface);
	freeifaddrs(interfaces);
	return bindings->binding ? 0 : -FI_ENOMEM;
}

/* Only rdma_cm knows the port behind a bond, a VLAN, IPoIB or iWARP, and it tells by binding. */
static int place(struct keel_binding *binding, struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;
	int ret = 0;

	if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
		return keel_errno();
	if (rdma_bind_addr(id, &binding->addr.sa)) {
		ret = errno == ENOMEM ? -FI_ENOMEM : 0;
	} else if (id->verbs) {
		binding->port = id->port_num;
		snprintf(binding->device, sizeof(binding->device), "%s",
			 ibv_get_device_name(id->verbs->device));
	}
	rdma_destroy_id(id);
	return ret;
}

int keel_bindings_place(struct keel_bindings *bindings)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	int ret = 0;

	if (!channel)
		return keel_errno();
	for (size_t i = 0; i < bindings->count && !ret; i++)
		ret = place(&bindings->binding[i], channel);
	rdma_destroy_event_channel(channel);
	return ret;
}

bool keel_bindings_have(const struct keel_bindings *bindings, const struct fi_keel_address *address)
{
	union keel_addr addr = keel_addr_of_gid(address);

	for (size_t i = 0; i < bindings->count; i++) {
		const struct keel_binding *binding = &bindings->binding[i];
		unsigned int ifindex;

		if (!keel_addr_same_host(&binding->addr, &addr))
			continue;
		/* An alias, such as eth0:1, has no number of its own. */
		ifindex = if_nametoindex(binding->interface);
		if (!ifindex || ifindex == address->ifindex)
			return true;
	}
	return false;
}

void keel_bindings_free(struct keel_bindings *bindings)
{
	free(bindings->binding);
	*bindings = (struct keel_bindings){ 0 };
}

int keel_binding_gid_places(struct rdma_event_channel *channel, union keel_addr addr,
			    uint64_t *places)
{
	struct keel_gids gids;
	struct rdma_cm_id *id;
	int ret = 0;

	*places = 0;
	if (addr.sa.sa_family == AF_IB || keel_addr_is_wildcard(&addr))
		return 0;
	if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
		return keel_errno();
	keel_addr_set_port(&addr, 0);
	if (!rdma_bind_addr(id, &addr.sa) && id->verbs) {
		ret = keel_gids_read(&gids, id->verbs);
		*places = keel_gids_places(&gids, id->port_num, &addr);
		keel_gids_free(&gids);
	}
	rdma_destroy_id(id);
	return ret;
}
