/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/info_nic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/unsupported.h"
#include "util/compiler.h"

/*
 * Each part and each string is an allocation of its own. ofi_rxm copies a fid_nic that way, and the
 * copy keeps these operations.
 */
static struct fid_nic *nic_of(const struct fid *fid)
{
	return keel_container_of(fid, struct fid_nic, fid);
}

static int close_nic(struct fid *fid)
{
	struct fid_nic *nic = nic_of(fid);

	if (nic->device_attr) {
		free(nic->device_attr->name);
		free(nic->device_attr->device_id);
		free(nic->device_attr->device_version);
		free(nic->device_attr->vendor_id);
		free(nic->device_attr->driver);
		free(nic->device_attr->firmware);
	}
	if (nic->link_attr) {
		free(nic->link_attr->address);
		free(nic->link_attr->network_type);
	}
	free(nic->device_attr);
	free(nic->bus_attr);
	free(nic->link_attr);
	free(nic);
	return 0;
}

/* Returns a copy, or NULL with `*failed` set. */
static void *copy_part(const void *part, size_t size, bool *failed)
{
	void *copy = malloc(size);

	*failed |= !copy;
	return copy ? memcpy(copy, part, size) : NULL;
}

static void copy_strings(char **const *strings, size_t count, bool *failed)
{
	for (size_t i = 0; i < count; i++)
		*strings[i] = copy_part(*strings[i], strlen(*strings[i]) + 1, failed);
}

static struct fid_nic *duplicate(const struct fid_nic *original)
{
	bool failed = false;
	struct fid_nic *nic = copy_part(original, sizeof(*nic), &failed);
	struct fi_device_attr *device;
	struct fi_link_attr *link;

	if (!nic)
		return NULL;
	nic->device_attr = device = copy_part(original->device_attr, sizeof(*device), &failed);
	nic->link_attr = link = copy_part(original->link_attr, sizeof(*link), &failed);
	nic->bus_attr = copy_part(original->bus_attr, sizeof(*nic->bus_attr), &failed);
	if (device)
		copy_strings((char **[]){ &device->name, &device->device_id,
					  &device->device_version, &device->vendor_id,
					  &device->driver, &device->firmware },
			     6, &failed);
	if (link)
		copy_strings((char **[]){ &link->address, &link->network_type }, 2, &failed);
	if (failed)
		close_nic(&nic->fid);
	return failed ? NULL : nic;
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
	const struct fid_nic *nic = nic_of(fid);
	const struct fi_device_attr *device = nic->device_attr;
	const struct fi_link_attr *link = nic->link_attr;
	const struct fi_pci_attr *pci = &nic->bus_attr->attr.pci;
	char bus[200] = "FI_BUS_UNKNOWN";

	if (nic->bus_attr->bus_type == FI_BUS_PCI)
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
		 device->name, device->device_id, device->device_version, device->vendor_id,
		 device->driver, device->firmware, bus, link->address, link->mtu, link->speed,
		 link->state == FI_LINK_UP ? "FI_LINK_UP" : "FI_LINK_DOWN", link->network_type);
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
	struct keel_addr_text address = keel_addr_text(&port_addr->addr);
	char device_id[12], version[12], vendor_id[12], firmware[sizeof(attr->fw_ver)];
	const struct fid_nic nic = {
		.fid = { .fclass = FI_CLASS_NIC, .ops = &fid_ops },
		.device_attr =
			&(struct fi_device_attr){ (char *)port_addr->caps.name, device_id, version,
						  vendor_id, (char *)port_addr->identity.driver,
						  firmware },
		.bus_attr = &(struct fi_bus_attr){ port_addr->identity.on_pci ? FI_BUS_PCI
									      : FI_BUS_UNKNOWN,
						   .attr.pci = port_addr->identity.pci },
		.link_attr =
			&(struct fi_link_attr){ address.text, keel_port_mtu(port), port_addr->speed,
						port->state == IBV_PORT_ACTIVE ? FI_LINK_UP
									       : FI_LINK_DOWN,
						infiniband ? "InfiniBand" : "Ethernet" },
	};

	snprintf(firmware, sizeof(firmware), "%.63s", attr->fw_ver);
	snprintf(device_id, sizeof(device_id), "0x%04x", attr->vendor_part_id);
	snprintf(version, sizeof(version), "%u", attr->hw_ver);
	snprintf(vendor_id, sizeof(vendor_id), "0x%04x", attr->vendor_id);
	return duplicate(&nic);
}
