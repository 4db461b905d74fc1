/* SPDX-License-Identifier: BSD-2-Clause */
#include "machine.h"

#include <infiniband/ib.h>
#include <netinet/in.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "util.h"

/* Returns NULL on failure. The list can grow between two calls, so this retries until it fits. */
static void *read_list(struct fid_fabric *fabric, int name, size_t item_size, size_t *count)
{
	struct fi_keel_list list = { .item_size = item_size, .count = 1 };
	int ret;

	do {
		free(list.items);
		list.items = calloc(list.count, item_size);
		ret = list.items ? fi_get_val(&fabric->fid, name, &list) : -FI_ENOMEM;
	} while (ret == -FI_ETOOSMALL);
	if (ret) {
		say("keel cannot list the devices: %s%s", fi_strerror(-ret),
		    ret == -FI_ENOSYS || ret == -FI_ENOPROTOOPT
			    ? "; the plug-in is older than keelctl"
			    : "");
		free(list.items);
		return NULL;
	}
	*count = list.count;
	return list.items;
}

bool machine_read(struct machine *machine, struct fid_fabric *fabric)
{
	*machine = (struct machine){ 0 };
	machine->devices = read_list(fabric, FI_KEEL_DEVICES, sizeof(*machine->devices),
				     &machine->device_count);
	if (machine->devices)
		machine->ports = read_list(fabric, FI_KEEL_PORTS, sizeof(*machine->ports),
					   &machine->port_count);
	if (machine->ports)
		machine->gids = read_list(fabric, FI_KEEL_GIDS, sizeof(*machine->gids),
					  &machine->gid_count);
	if (machine->gids)
		return true;
	machine_free(machine);
	return false;
}

void machine_free(struct machine *machine)
{
	free(machine->gids);
	free(machine->ports);
	free(machine->devices);
}

bool device_works(const struct fi_keel_device *device)
{
	return !device->error && device->state == FI_KEEL_STATE_UP;
}

bool port_is_of(const struct fi_keel_port *port, const struct fi_keel_device *device)
{
	return !strcmp(port->device, device->name);
}

bool gid_is_of(const struct fi_keel_gid *gid, const struct fi_keel_port *port)
{
	return gid->port == port->port && !strcmp(gid->device, port->device);
}

bool port_is_usable(const struct machine *machine, const struct fi_keel_port *port)
{
	if (port->state != FI_KEEL_STATE_UP || port->address.type == FI_KEEL_GID_NONE)
		return false;
	for (size_t i = 0; i < machine->device_count; i++) {
		if (port_is_of(port, &machine->devices[i]))
			return device_works(&machine->devices[i]);
	}
	return false;
}

bool address_import(struct fi_keel_address *address, const struct sockaddr *from)
{
	*address = (struct fi_keel_address){ .type = FI_KEEL_GID_IP };
	switch (from ? from->sa_family : AF_UNSPEC) {
	case AF_INET:
		memset(&address->raw[10], 0xff, 2);
		memcpy(&address->raw[12], &((const struct sockaddr_in *)from)->sin_addr, 4);
		return true;
	case AF_INET6:
		memcpy(address->raw, &((const struct sockaddr_in6 *)from)->sin6_addr, 16);
		return true;
	case AF_IB:
		memcpy(address->raw, &((const struct sockaddr_ib *)from)->sib_addr, 16);
		return true;
	default:
		return false;
	}
}

bool address_same_host(const struct fi_keel_address *a, const struct fi_keel_address *b)
{
	return !memcmp(a->raw, b->raw, sizeof(a->raw));
}
