/* SPDX-License-Identifier: BSD-2-Clause */
#include "machine.h"

#include <netinet/in.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "gsi.h"
#include "plugin.h"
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
		say("keel cannot list the devices: %s", fi_strerror(-ret));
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

void machine_read_choices(struct machine *machine, struct fid_fabric *fabric)
{
	machine->choices = read_list(fabric, FI_KEEL_CHOICES, sizeof(*machine->choices),
				     &machine->choice_count);
}

static void read_data_path(const struct fi_keel_port *port, struct fi_keel_data_path *path)
{
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fi_info *offers;

	if (plugin_get_offers(port->device, &port->address, &offers))
		return;
	if (fi_fabric(offers->fabric_attr, &fabric, NULL))
		goto free_offers;
	if (!fi_domain(fabric, offers, &domain, NULL)) {
		fi_get_val(&domain->fid, FI_KEEL_DATA_PATH, path);
		fi_close(&domain->fid);
	}
	fi_close(&fabric->fid);
free_offers:
	fi_freeinfo(offers);
}

bool machine_read_data_paths(struct machine *machine)
{
	if (!machine->port_count)
		return true;
	machine->data_paths = calloc(machine->port_count, sizeof(*machine->data_paths));
	if (!machine->data_paths) {
		say("out of memory");
		return false;
	}
	for (size_t i = 0; i < machine->port_count; i++) {
		if (port_is_usable(machine, &machine->ports[i]))
			read_data_path(&machine->ports[i], &machine->data_paths[i]);
	}
	return true;
}

void machine_free(struct machine *machine)
{
	free(machine->data_paths);
	free(machine->choices);
	free(machine->gids);
	free(machine->ports);
	free(machine->devices);
	*machine = (struct machine){ 0 };
}

const struct fi_keel_choice *machine_first_choice(const struct machine *machine)
{
	return machine->choice_count && machine->choices->offer == FI_KEEL_OFFERED
		       ? machine->choices
		       : NULL;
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

static const struct fi_keel_device *device_of(const struct machine *machine,
					      const struct fi_keel_port *port)
{
	for (size_t i = 0; i < machine->device_count; i++) {
		if (port_is_of(port, &machine->devices[i]))
			return &machine->devices[i];
	}
	return NULL;
}

bool port_is_usable(const struct machine *machine, const struct fi_keel_port *port)
{
	const struct fi_keel_device *device = device_of(machine, port);

	return port->state == FI_KEEL_STATE_UP && port->address.type != FI_KEEL_GID_NONE &&
	       device && device_works(device);
}

const struct fi_keel_address *port_address(const struct machine *machine,
					   const struct fi_keel_port *port)
{
	for (size_t i = 0; i < machine->choice_count; i++) {
		const struct fi_keel_choice *choice = &machine->choices[i];

		if (choice->offer == FI_KEEL_OFFERED && choice->port == port->port &&
		    !strcmp(choice->device, port->device))
			return &choice->address;
	}
	return &port->address;
}

bool port_has_dead_cm(const struct machine *machine, const struct fi_keel_port *port)
{
	const struct fi_keel_device *device = device_of(machine, port);

	return device && strstr(device->quirks, "cm-needs-route") &&
	       gsi_has_failed(port->device, port->port);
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
	default:
		return false;
	}
}

bool address_same_host(const struct fi_keel_address *a, const struct fi_keel_address *b)
{
	return !memcmp(a->raw, b->raw, sizeof(a->raw));
}
