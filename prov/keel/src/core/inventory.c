/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/inventory.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/listing.h"
#include "nic/choice.h"
#include "nic/hmem.h"
#include "nic/ifaddr.h"
#include "nic/inline.h"
#include "nic/monitor/device.h"
#include "nic/monitor/monitor.h"
#include "nic/spares.h"
#include "util/log.h"
#include "util/settings.h"

struct listing {
	struct fi_keel_list *list;
	size_t count;
	void (*list_device)(struct listing *listing, const struct keel_device *device);
	const atomic_uint_least64_t *sequence;
};

static void add_item(struct listing *listing, const void *item, size_t size)
{
	keel_listing_put(listing->list, listing->count++, item, size);
}

static void describe_hmem(struct fi_keel_device *item, const struct keel_device *device)
{
	const struct keel_hmem_support support = keel_hmem_probe(device->context, &device->caps);

	snprintf(item->device_memory, sizeof(item->device_memory), "%s%s%s",
		 support.dmabuf ? "dmabuf" : "", support.dmabuf && support.pointers ? "," : "",
		 support.pointers ? "pointer" : "");
	snprintf(item->device_memory_obstacle, sizeof(item->device_memory_obstacle), "%s",
		 support.obstacle ? support.obstacle : "");
}

static void describe_usable(struct fi_keel_device *item, const struct keel_device *device)
{
	const struct keel_nic_caps *caps = &device->caps;
	struct keel_settings settings;

	item->vendor_id = caps->attr.vendor_id;
	item->part_id = caps->attr.vendor_part_id;
	snprintf(item->firmware, sizeof(item->firmware), "%.63s", caps->attr.fw_ver);
	if (device->port_count)
		keel_nic_caps_list_offloads(caps, &device->ports->attr, item->offloads,
					    sizeof(item->offloads));
	keel_nic_caps_list_quirks(caps, item->quirks, sizeof(item->quirks));
	keel_settings_read(&settings);
	if (device->failed)
		item->error = FI_EIO;
	else if (caps->quirks & KEEL_QUIRK_NO_RC)
		item->error = FI_EOPNOTSUPP;
	else
		item->error = -keel_inline_probe(device->context, caps, IBV_QPT_RC,
						 settings.inline_size, &item->inline_size);
	if (!item->error)
		describe_hmem(item, device);
}

static void list_itself(struct listing *listing, const struct keel_device *device)
{
	const struct keel_identity *identity = &device->identity;
	struct fi_keel_device item = {
		.state = device->failed ? FI_KEEL_STATE_FAILED : FI_KEEL_STATE_UP,
		.error = -device->error,
		.ports = device->port_count,
		.numa_node = identity->numa_node,
	};

	memcpy(item.name, device->caps.name, sizeof(item.name));
	memcpy(item.driver, identity->driver, sizeof(item.driver));
	if (identity->on_pci)
		snprintf(item.pci_address, sizeof(item.pci_address), "%04x:%02x:%02x.%x",
			 identity->pci.domain_id, identity->pci.bus_id, identity->pci.device_id,
			 identity->pci.function_id);
	if (device->context)
		describe_usable(&item, device);
	add_item(listing, &item, sizeof(item));
}

/* Addresses rank as in fi_getinfo(). Of two GIDs for one address, rdma_cm's choice wins. */
static bool is_preferred(const struct fi_keel_address *a, const struct fi_keel_address *b)
{
	union keel_addr first = keel_addr_of_gid(a), second = keel_addr_of_gid(b);
	int order;

	if (a->type == FI_KEEL_GID_IB)
		keel_addr_from_gid(&first, a->raw, 0);
	if (b->type == FI_KEEL_GID_IB)
		keel_addr_from_gid(&second, b->raw, 0);
	order = keel_addr_rank(&first) - keel_addr_rank(&second);
	if (!order)
		order = memcmp(a->raw, b->raw, sizeof(a->raw));
	return !b->type || (order ? order < 0 : a->type == FI_KEEL_GID_ROCE_V2);
}

/* A link-local address that is made from the MAC gets no GID of its own: the default one serves. */
static bool is_only_default(const struct keel_gids *gids, const struct keel_gid *gid,
			    const struct keel_ifaddrs *addrs)
{
	return keel_gid_is_default(gids, gid) && !keel_ifaddrs_have(addrs, &gid->address);
}

static void choose_address(struct fi_keel_port *item, const struct keel_port *port)
{
	const struct keel_gids *gids = &port->reported;
	struct keel_ifaddrs addrs = { 0 };

	if (port->link == FI_KEEL_LINK_ROCE)
		keel_ifaddrs_list(&addrs);
	for (const struct keel_gid *gid = gids->gid; gid && gid < gids->gid + gids->count; gid++) {
		bool native = gid->address.type == FI_KEEL_GID_IB;

		if (native && !gid->index)
			item->gid = gid->address;
		if (is_only_default(gids, gid, &addrs) ||
		    (native && (gid->index || port->link == FI_KEEL_LINK_IWARP)))
			continue;
		if (is_preferred(&gid->address, &item->address))
			item->address = gid->address;
	}
	keel_ifaddrs_free(&addrs);
	if (port->link == FI_KEEL_LINK_ROCE)
		item->gid = item->address;
}

static void list_ports(struct listing *listing, const struct keel_device *device)
{
	for (size_t i = 0; i < device->port_count; i++) {
		const struct keel_port *port = &device->ports[i];
		struct fi_keel_port item = {
			.port = port->number,
			.state = device->failed ? FI_KEEL_STATE_FAILED : keel_port_state(port),
			.link = port->link,
			.flags = port->flags,
			.mtu = keel_port_mtu(&port->attr),
			.lid = port->lid,
			.sm_lid = port->sm_lid,
		};
		struct ibv_port_attr attr;

		/* The monitor's copy of the attributes ends before the newer speeds. */
		if (device->context)
			keel_port_query(device->context, port->number, &attr, &item.speed);
		memcpy(item.device, device->caps.name, sizeof(item.device));
		choose_address(&item, port);
		if (!if_indextoname(item.address.ifindex, item.interface))
			memcpy(item.interface, port->netdev.name, sizeof(item.interface));
		add_item(listing, &item, sizeof(item));
	}
}

static void list_gids(struct listing *listing, const struct keel_device *device)
{
	for (size_t i = 0; i < device->port_count; i++) {
		const struct keel_gids *gids = &device->ports[i].reported;

		for (size_t j = 0; j < gids->count; j++) {
			const struct keel_gid *gid = &gids->gid[j];
			struct fi_keel_gid item = { "", gid->port, gid->index, gid->address };

			memcpy(item.device, device->caps.name, sizeof(item.device));
			add_item(listing, &item, sizeof(item));
		}
	}
}

/* The first by name after `last`, so that the order does not depend on which was watched first. */
static const struct keel_device *next_device(struct keel_list *devices, const char *last)
{
	const struct keel_device *device, *next = NULL;

	keel_list_for_each(device, devices, node) {
		if (strverscmp(device->caps.name, last) > 0 &&
		    (!next || strverscmp(device->caps.name, next->caps.name) < 0))
			next = device;
	}
	return next;
}

static int finish_list(const struct listing *listing)
{
	return keel_listing_finish(listing->list, listing->count,
				   listing->sequence ? atomic_load(listing->sequence) : 0);
}

static int fill_list(struct keel_list *devices, void *argument)
{
	struct listing *listing = argument;

	for (const struct keel_device *device = next_device(devices, ""); device;
	     device = next_device(devices, device->caps.name))
		listing->list_device(listing, device);
	return finish_list(listing);
}

static void list_choice(struct listing *listing, const struct keel_port_addr *port_addr,
			const struct keel_spares *spares)
{
	bool native = keel_port_addr_is_native(port_addr);
	struct fi_keel_choice item = {
		.port = port_addr->port,
		.offer = port_addr->offer,
		.link = keel_port_addr_link(port_addr),
		.speed = port_addr->speed,
		.distance = port_addr->distance,
		.pkey = native ? be16toh(port_addr->addr.ib.sib_pkey) : 0,
		.address = keel_gid_of_addr(&port_addr->addr,
					    native ? FI_KEEL_GID_IB : FI_KEEL_GID_IP),
	};

	for (size_t i = 0; i < spares->count && listing->count; i++) {
		if (keel_port_addr_same_port(spares->rail[i], port_addr))
			item.flags |= FI_KEEL_CHOICE_SPARE;
	}
	memcpy(item.device, port_addr->caps.name, sizeof(item.device));
	memcpy(item.interface, port_addr->interface, sizeof(item.interface));
	memcpy(item.fabric, port_addr->network, sizeof(item.fabric));
	add_item(listing, &item, sizeof(item));
}

static int list_chosen(struct listing *listing, struct keel_port_addrs *port_addrs,
		       const struct keel_choice *choice, const struct keel_settings *settings)
{
	const struct keel_port_addr *port_addr = choice->offered[0];
	struct keel_spares spares = { 0 };

	if (choice->count && settings->failover &&
	    keel_spares_choose(&spares, port_addrs, port_addr->caps.name, &port_addr->addr,
			       settings))
		return -FI_ENOMEM;
	for (size_t i = 0; i < choice->count; i++) {
		if (choice->offered[i] == keel_choice_of_port(port_addrs, choice->offered[i]))
			list_choice(listing, choice->offered[i], &spares);
	}
	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (port_addr->offer != FI_KEEL_OFFERED &&
		    port_addr == keel_choice_of_port(port_addrs, port_addr))
			list_choice(listing, port_addr, &spares);
	}
	return finish_list(listing);
}

static int list_choices(struct listing *listing)
{
	struct keel_port_addrs port_addrs;
	struct keel_settings settings;
	struct keel_choice choice;
	int ret;

	keel_settings_read(&settings);
	ret = keel_port_addrs_survey(&port_addrs, &settings);
	if (ret)
		return ret;
	keel_choice_begin(&port_addrs, &settings);
	ret = keel_choice_make(&choice, &port_addrs, &settings, &(struct keel_wishes){ 0 });
	if (!ret)
		ret = list_chosen(listing, &port_addrs, &choice, &settings);
	free(choice.offered);
	keel_port_addrs_free(&port_addrs);
	return ret;
}

int keel_inventory_get(const struct fi_fid_var *var, const atomic_uint_least64_t *sequence)
{
	struct listing listing = { .sequence = sequence };

	if (!var)
		return -FI_EINVAL;
	if (var->name == FI_KEEL_DEVICES)
		listing.list_device = list_itself;
	else if (var->name == FI_KEEL_PORTS)
		listing.list_device = list_ports;
	else if (var->name == FI_KEEL_GIDS)
		listing.list_device = list_gids;
	else if (var->name != FI_KEEL_CHOICES)
		return -FI_ENOPROTOOPT;
	listing.list = var->val;
	if (!keel_listing_is_valid(listing.list))
		return -FI_EINVAL;
	return listing.list_device ? keel_monitor_inspect(fill_list, &listing)
				   : list_choices(&listing);
}
