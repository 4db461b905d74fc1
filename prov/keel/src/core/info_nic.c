/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/info_nic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/unsupported.h"
#include "util/compiler.h"

/* One allocation, so that a copy has only to point at its own parts. */
struct info_nic {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
	char name[IBV_SYSFS_NAME_MAX];
	char device_id[12], device_version[12], vendor_id[12];
	char driver[FI_KEEL_NAME_MAX], firmware[FI_KEEL_NAME_MAX];
	struct keel_addr_text address;
};

static struct fid_nic *duplicate(const struct info_nic *original)
{
	struct info_nic *nic = malloc(sizeof(*nic));

	if (!nic)
		return NULL;
	*nic = *original;
	nic->fid.device_attr = &nic->device;
	nic->fid.bus_attr = &nic->bus;
	nic->fid.link_attr = &nic->link;
	nic->device = (struct fi_device_attr){ nic->name,      nic->device_id, nic->device_version,
					       nic->vendor_id, nic->driver,    nic->firmware };
	nic->link.address = nic->address.text;
	return &nic->fid;
}

static struct info_nic *nic_of(const struct fid *fid)
{
	return keel_container_of(fid, struct info_nic, fid.fid);
}

static int close_nic(struct fid *fid)
{
	free(nic_of(fid));
	return 0;
}

static int control_nic(struct fid *fid, int command, void *arg)
{
	struct fid_nic **copy = arg;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	if (!copy)
		return -FI_EINVAL;
	*copy = duplicate(nic_of(fid));
	return *copy ? 0 : -FI_ENOMEM;
}

/* libfabric passes the text so far, and the room that is left behind it. */
static int print_nic(const struct fid *fid, char *buf, size_t len)
{
	const struct info_nic *nic = nic_of(fid);
	const struct fi_pci_attr *pci = &nic->bus.attr.pci;
	char bus[200] = "FI_BUS_UNKNOWN";

	if (nic->bus.bus_type == FI_BUS_PCI)
		snprintf(bus, sizeof(bus),
			 "FI_BUS_PCI\n"
			 "            fi_pci_attr:\n"
			 "                domain_id: %u\n"
			 "                bus_id: %u\n"
			 "                device_id: %u\n"
			 "                function_id: %u",
			 pci->domain_id, pci->bus_id, pci->device_id, pci->function_id);
	snprintf(buf + strlen(buf), len,
		 "    nic:\n"
		 "        fi_device_attr:\n"
		 "            name: %s\n"
		 "            device_id: %s\n"
		 "            device_version: %s\n"
		 "            vendor_id: %s\n"
		 "            driver: %s\n"
		 "            firmware: %s\n"
		 "        fi_bus_attr:\n"
		 "            bus_type: %s\n"
		 "        fi_link_attr:\n"
		 "            address: %s\n"
		 "            mtu: %zu\n"
		 "            speed: %zu\n"
		 "            state: %s\n"
		 "            network_type: %s\n",
		 nic->name, nic->device_id, nic->device_version, nic->vendor_id, nic->driver,
		 nic->firmware, bus, nic->address.text, nic->link.mtu, nic->link.speed,
		 nic->link.state == FI_LINK_UP ? "FI_LINK_UP" : "FI_LINK_DOWN",
		 nic->link.network_type);
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = close_nic,
	.bind = keel_no_bind,
	.control = control_nic,
	.ops_open = keel_no_ops_open,
	.tostr = print_nic,
	.ops_set = keel_no_ops_set,
};

struct fid_nic *keel_info_nic_create(const struct keel_port_addr *port_addr)
{
	const struct ibv_device_attr *attr = &port_addr->caps.attr;
	const struct ibv_port_attr *port = &port_addr->port_attr;
	bool infiniband = keel_port_link(&port_addr->caps, port) == FI_KEEL_LINK_INFINIBAND;
	struct info_nic nic = {
		.fid.fid = { .fclass = FI_CLASS_NIC, .ops = &fid_ops },
		.bus = { port_addr->identity.on_pci ? FI_BUS_PCI : FI_BUS_UNKNOWN,
			 .attr.pci = port_addr->identity.pci },
		.link.mtu = keel_port_mtu(port),
		.link.speed = keel_port_speed(port),
		.link.state = port->state == IBV_PORT_ACTIVE ? FI_LINK_UP : FI_LINK_DOWN,
		.link.network_type = infiniband ? "InfiniBand" : "Ethernet",
		.address = keel_addr_text(&port_addr->addr),
	};

	memcpy(nic.name, port_addr->caps.name, sizeof(nic.name));
	memcpy(nic.driver, port_addr->identity.driver, sizeof(nic.driver));
	snprintf(nic.firmware, sizeof(nic.firmware), "%.63s", attr->fw_ver);
	snprintf(nic.device_id, sizeof(nic.device_id), "0x%04x", attr->vendor_part_id);
	snprintf(nic.device_version, sizeof(nic.device_version), "%u", attr->hw_ver);
	snprintf(nic.vendor_id, sizeof(nic.vendor_id), "0x%04x", attr->vendor_id);
	return duplicate(&nic);
}
