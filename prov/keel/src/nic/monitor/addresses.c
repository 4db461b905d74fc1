/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/addresses.h"

#include <string.h>

#include "nic/ifaddr.h"
#include "util/clock.h"
#include "util/log.h"

#define BURST_GAP (20 * KEEL_MILLISECOND)
/* The longest wait for a burst to end, or for a GID that ought to come back. */
#define LONGEST_BURST KEEL_SECOND

static uint64_t digest_of(const struct keel_ifaddrs *addrs)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < addrs->count; i++) {
		struct keel_name name = keel_addr_name(&addrs->item[i].addr);

		digest += keel_name_hash(&name);
	}
	return digest;
}

/* Finding an address's port takes an rdma_cm id, so a check with no prompt looks at this first. */
static bool host_addresses_differ(const struct keel_port *port)
{
	struct keel_ifaddrs addrs;
	bool differ = keel_ifaddrs_list(&addrs) || digest_of(&addrs) != port->host_digest;

	keel_ifaddrs_free(&addrs);
	return differ;
}

static int add_bound_addresses(struct keel_gids *gids, struct keel_port *port)
{
	struct keel_ifaddrs addrs;
	int ret = keel_ifaddrs_list(&addrs);

	port->host_digest = digest_of(&addrs);
	if (!ret)
		ret = keel_ifaddrs_find_ports(&addrs);
	for (size_t i = 0; i < addrs.count && !ret; i++) {
		const struct keel_ifaddr *ifaddr = &addrs.item[i];
		struct keel_gid gid = { keel_gid_of_addr(&ifaddr->addr, FI_KEEL_GID_IP),
					port->number, KEEL_NO_INDEX };

		if (ifaddr->port != port->number || strcmp(ifaddr->device, port->caps->name) != 0)
			continue;
		gid.address.ifindex = if_nametoindex(ifaddr->interface);
		ret = keel_gids_add(gids, &gid);
	}
	keel_ifaddrs_free(&addrs);
	return ret;
}

/* Listing IP addresses is slow, so it waits for a prompt if rtnetlink knows the interface. */
bool keel_port_ip_addresses_are_due(const struct keel_port *port)
{
	if (port->link == FI_KEEL_LINK_ROCE)
		return false;
	if (port->addresses_changed)
		return true;
	for (size_t i = 0; i < port->latest.count; i++) {
		const struct fi_keel_address *address = &port->latest.gid[i].address;

		if (address->type == FI_KEEL_GID_IP)
			return !address->ifindex;
	}
	return port->link == FI_KEEL_LINK_IWARP && !port->netdev.ifindex;
}

/* Only on RoCE are the IP addresses in the GID table. */
static void add_ip_addresses(struct keel_gids *gids, struct keel_port *port)
{
	size_t count = gids->count;

	if (!port->started || port->addresses_changed ||
	    (keel_port_ip_addresses_are_due(port) && host_addresses_differ(port))) {
		port->addresses_changed = add_bound_addresses(gids, port);
		if (!port->addresses_changed)
			return;
		gids->count = count;
	}
	for (size_t i = 0; i < port->latest.count; i++) {
		if (port->latest.gid[i].index == KEEL_NO_INDEX)
			keel_gids_add(gids, &port->latest.gid[i]);
	}
}

bool keel_port_read_addresses(struct keel_port *port, const struct keel_gids *table,
			      struct keel_check *check)
{
	struct keel_gids gids = { 0 };
	int ret = 0;

	if (table && port->link == FI_KEEL_LINK_ROCE)
		port->addresses_changed = false;
	if (!table)
		table = &port->latest;
	for (size_t i = 0; i < table->count && !ret; i++) {
		if (table->gid[i].port == port->number && table->gid[i].index != KEEL_NO_INDEX)
			ret = keel_gids_add(&gids, &table->gid[i]);
	}
	if (port->link != FI_KEEL_LINK_ROCE)
		add_ip_addresses(&gids, port);
	if (ret || keel_gids_equal(&gids, &port->latest)) {
		keel_gids_free(&gids);
		return false;
	}
	keel_gids_free(&port->latest);
	port->latest = gids;
	check->gids_moved |= port->started;
	port->burst_moved = check->now;
	if (!port->burst_began) {
		port->burst_began = check->now;
		port->burst_source = port->prompt;
	}
	return true;
}

static bool lacks_default_gid(const struct keel_port *port)
{
	return port->link == FI_KEEL_LINK_ROCE &&
	       (!port->latest.count || port->latest.gid[0].index != 0);
}

/* Adds the GIDs of `known` that left the table although their IP addresses remain. */
static void add_lost(struct keel_gids *lost, const struct keel_gids *known,
		     const struct keel_port *port)
{
	struct keel_ifaddrs addrs;

	if (port->link != FI_KEEL_LINK_ROCE || !known->count)
		return;
	keel_ifaddrs_list(&addrs);
	for (size_t i = 0; i < known->count; i++) {
		const struct keel_gid *gid = &known->gid[i];

		if (!keel_gids_find(&port->latest, &gid->address) &&
		    keel_ifaddrs_have(&addrs, &gid->address))
			keel_gids_add(lost, gid);
	}
	keel_ifaddrs_free(&addrs);
}

/* Takes `lost`, and adds the GIDs that were lost earlier and still are. */
static void flag_lost(struct keel_port *port, struct keel_gids *lost)
{
	add_lost(lost, &port->lost, port);
	keel_gids_free(&port->lost);
	port->lost = *lost;
	port->flags = lacks_default_gid(port) || port->lost.count ? FI_KEEL_PORT_GID_MISSING : 0;
}

/* A GID that is derived from the port's MAC or GUID. It can be replaced, but never added. */
static bool is_native(const struct keel_gids *gids, const struct keel_gid *gid)
{
	return keel_gid_is_default(gids, gid) ||
	       (gid->address.type == FI_KEEL_GID_IB && gid->index == 0);
}

/* The native GID in `to` that stands where the native `gid` does in `from`. */
static const struct keel_gid *find_counterpart(const struct keel_gids *from,
					       const struct keel_gid *gid,
					       const struct keel_gids *to)
{
	for (size_t i = 0; i < to->count && is_native(from, gid); i++) {
		const struct keel_gid *other = &to->gid[i];

		if (other->index == gid->index && is_native(to, other))
			return other;
	}
	return NULL;
}

/*
 * An interface keeps the link-local address that it made from an earlier MAC, and that is the old
 * default GID at another index. So a native GID is unchanged only if its index is the same too.
 */
static bool is_shared(const struct keel_gids *from, const struct keel_gid *gid,
		      const struct keel_gids *to)
{
	for (size_t i = 0; i < to->count; i++) {
		const struct keel_gid *other = &to->gid[i];

		if (!memcmp(&other->address, &gid->address, sizeof(gid->address)) &&
		    (other->index == gid->index || !is_native(from, gid)))
			return true;
	}
	return false;
}

static void report(const struct keel_port *port, const struct keel_check *check,
		   const struct keel_gid *went, const struct keel_gid *came)
{
	struct keel_change change = keel_port_change(port, FI_KEEL_ADDR_CHANGE, port->burst_source);

	if (went)
		change.entry.old_address = went->address;
	if (came)
		change.entry.new_address = came->address;
	check->report(&change);
}

static void report_differences(const struct keel_port *port, const struct keel_check *check)
{
	const struct keel_gids *before = &port->reported, *after = &port->latest;

	for (size_t i = 0; i < before->count; i++) {
		const struct keel_gid *gid = &before->gid[i];

		if (!is_shared(before, gid, after))
			report(port, check, gid, find_counterpart(before, gid, after));
	}
	for (size_t i = 0; i < after->count; i++) {
		const struct keel_gid *gid = &after->gid[i];

		if (!is_shared(after, gid, before) && !find_counterpart(after, gid, before))
			report(port, check, NULL, gid);
	}
}

static void adopt_latest(struct keel_port *port)
{
	keel_gids_free(&port->reported);
	for (size_t i = 0; i < port->latest.count; i++)
		keel_gids_add(&port->reported, &port->latest.gid[i]);
	port->burst_began = 0;
}

void keel_port_compare_addresses(struct keel_port *port, struct keel_check *check)
{
	uint64_t deadline = port->burst_began + LONGEST_BURST;
	bool waits = port->started && check->now < deadline;
	struct keel_gids lost = { 0 };

	if (!port->burst_began) {
		/* An address that has no GID goes without a change to the table. */
		if (port->lost.count)
			flag_lost(port, &lost);
		return;
	}
	if (waits && check->now < port->burst_moved + BURST_GAP) {
		keel_check_again(check, port->burst_moved + BURST_GAP);
		return;
	}
	add_lost(&lost, &port->reported, port);
	if (waits && (lacks_default_gid(port) || lost.count)) {
		keel_gids_free(&lost);
		keel_check_again(check, deadline);
		return;
	}
	flag_lost(port, &lost);
	if (port->started)
		report_differences(port, check);
	else if (lacks_default_gid(port))
		keel_warn(FABRIC,
			  "%s port %u lacks the GID of its MAC: the kernel could not add it again; "
			  "changing the MAC or setting the interface down and up restores it",
			  port->caps->name, port->number);
	adopt_latest(port);
}
