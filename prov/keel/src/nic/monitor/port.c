/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/port.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "nic/identity.h"
#include "nic/monitor/addresses.h"
#include "util/clock.h"
#include "util/compiler.h"
#include "util/log.h"

#define SHORTEST_RECHECK (2 * KEEL_MILLISECOND)
#define PARTITION_BITS 0x7fff

void keel_port_destroy(struct keel_port *port)
{
	keel_gids_free(&port->reported);
	keel_gids_free(&port->latest);
	keel_gids_free(&port->lost);
	free(port->pkeys);
}

static void note_prompt(struct keel_port *port, enum fi_keel_source source)
{
	if (!port->prompt)
		port->prompt = source;
}

void keel_port_note_driver_event(struct keel_port *port, enum ibv_event_type type)
{
	note_prompt(port, FI_KEEL_SOURCE_VERBS);
	port->pkeys_changed |= type == IBV_EVENT_PKEY_CHANGE;
	if (type == IBV_EVENT_PKEY_CHANGE && !port->pkeys)
		keel_warn(FABRIC, "%s port %u has changed its partition keys", port->caps->name,
			  port->number);
	if (type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR)
		keel_flaps_note_event(&port->flaps, KEEL_EVENT_SOURCE_DRIVER,
				      type == IBV_EVENT_PORT_ACTIVE, keel_now());
}

static bool netdev_is_up(const struct keel_netdev *netdev)
{
	return netdev->enabled && netdev->carrier;
}

/*
 * A queued message can be older than the last query. It then counts fewer carrier losses, or
 * reports a loss that is known to be over. Before Linux 4.16 the count is always 0.
 */
static bool is_older(const struct keel_netdev *message, const struct keel_netdev *known)
{
	int32_t losses = (int32_t)(message->carrier_losses - known->carrier_losses);

	if (losses)
		return losses < 0;
	return message->carrier_losses && message->enabled && !message->carrier &&
	       netdev_is_up(known);
}

bool keel_port_note_netdev(struct keel_port *port, const struct keel_netdev *netdev)
{
	int32_t losses = (int32_t)(netdev->carrier_losses - port->netdev.carrier_losses);
	uint64_t now = keel_now();

	if (netdev->ifindex != port->netdev.ifindex || is_older(netdev, &port->netdev))
		return false;
	/* Drivers may drop the carrier while an interface is brought up or down. */
	if (!port->netdev.enabled || !netdev->enabled)
		losses = 0;
	for (; losses > 0; losses--) {
		keel_flaps_note_event(&port->flaps, KEEL_EVENT_SOURCE_NETLINK, true, now);
		keel_flaps_note_event(&port->flaps, KEEL_EVENT_SOURCE_NETLINK, false, now);
	}
	keel_flaps_note_event(&port->flaps, KEEL_EVENT_SOURCE_NETLINK, netdev_is_up(netdev), now);
	port->netdev = *netdev;
	note_prompt(port, FI_KEEL_SOURCE_NETLINK);
	return true;
}

/* A GID's interface number may be one of another network namespace, and then the MACs differ. */
static bool stands_for(const struct keel_port *port, const struct keel_gid *gid,
		       const struct keel_netdev *netdev)
{
	const size_t half = ETH_ALEN / 2;

	if (port->link == FI_KEEL_LINK_IWARP)
		return gid->address.type == FI_KEEL_GID_IP ||
		       !memcmp(gid->address.raw, netdev->mac, ETH_ALEN);
	return !memcmp(gid->address.raw + sizeof(gid->address.raw) - half, netdev->mac + half,
		       half);
}

/* IPoIB's carrier is not the port's, so only Ethernet has an interface to go by. */
static void find_netdev(struct keel_port *port)
{
	struct keel_netdev netdev = { 0 };

	if (port->link == FI_KEEL_LINK_INFINIBAND)
		return;
	for (size_t i = 0; i < port->latest.count; i++) {
		const struct keel_gid *gid = &port->latest.gid[i];

		if (!gid->address.ifindex)
			continue;
		if (gid->address.ifindex == port->netdev.ifindex)
			return;
		if (keel_netdev_query(&netdev, gid->address.ifindex) &&
		    stands_for(port, gid, &netdev)) {
			port->netdev = netdev;
			keel_flaps_start_source(&port->flaps, KEEL_EVENT_SOURCE_NETLINK,
						netdev_is_up(&netdev));
			return;
		}
	}
}

/* rxe calls a port active when its interface is switched on, even with no carrier. */
static bool is_up(const struct keel_port *port)
{
	return port->attr.state == IBV_PORT_ACTIVE &&
	       (!port->netdev.ifindex || netdev_is_up(&port->netdev));
}

static void compare_state(struct keel_port *port, struct keel_check *check)
{
	bool up = keel_flaps_up(&port->flaps);
	uint64_t changes = keel_flaps_settle(&port->flaps, is_up(port), check->now);

	for (; changes; changes--) {
		struct keel_change change = keel_port_change(
			port, up ? FI_KEEL_PORT_DOWN : FI_KEEL_PORT_UP, port->prompt);

		change.entry.old_state = up ? FI_KEEL_STATE_UP : FI_KEEL_STATE_DOWN;
		change.entry.new_state = up ? FI_KEEL_STATE_DOWN : FI_KEEL_STATE_UP;
		check->report(&change);
		up = !up;
		port->pkeys_changed = true;
	}
}

static void report_value(const struct keel_port *port, const struct keel_check *check,
			 uint32_t event, uint16_t old_value, uint16_t new_value)
{
	struct keel_change change;

	if (old_value == new_value || !port->started)
		return;
	change = keel_port_change(port, event, port->prompt);
	change.entry.old_value = old_value;
	change.entry.new_value = new_value;
	check->report(&change);
}

/* The next key from `*index` on that `others` lacks, or 0. */
static uint16_t next_unshared(const uint16_t *keys, const uint16_t *others, size_t count,
			      size_t *index)
{
	while (*index < count) {
		uint16_t key = keys[(*index)++];
		size_t i = 0;

		while (i < count && others[i] != key)
			i++;
		if (key && i == count)
			return key;
	}
	return 0;
}

/* Each key is a command for the firmware, so with no event the table is read to its first gap. */
static bool read_pkeys(const struct keel_port *port, uint16_t *keys)
{
	for (size_t i = 0; i < port->pkey_count; i++) {
		__be16 key;

		if (!port->pkeys_changed && i && !keys[i - 1] && !port->pkeys[i])
			continue;
		if (ibv_query_pkey(port->context, port->number, (int)i, &key))
			return false;
		keys[i] = be16toh(key) & PARTITION_BITS ? be16toh(key) : 0;
	}
	return true;
}

static void compare_pkeys(struct keel_port *port, const struct keel_check *check)
{
	size_t count = port->pkey_count, old_index = 0, new_index = 0;
	uint16_t *keys = count ? calloc(count, sizeof(*keys)) : NULL;

	if (!keys || !read_pkeys(port, keys)) {
		free(keys);
		return;
	}
	while (port->pkeys && (old_index < count || new_index < count)) {
		uint16_t went = next_unshared(port->pkeys, keys, count, &old_index);
		uint16_t came = next_unshared(keys, port->pkeys, count, &new_index);

		report_value(port, check, FI_KEEL_PKEY_CHANGE, went, came);
	}
	free(port->pkeys);
	port->pkeys = keys;
	port->pkeys_changed = false;
}

static void compare_subnet(struct keel_port *port, const struct keel_check *check)
{
	report_value(port, check, FI_KEEL_LID_CHANGE, port->lid, port->attr.lid);
	report_value(port, check, FI_KEEL_SM_CHANGE, port->sm_lid, port->attr.sm_lid);
	port->lid = port->attr.lid;
	port->sm_lid = port->attr.sm_lid;
}

static void follow_pkeys(struct keel_port *port, const struct keel_check *check)
{
	if (!check->wants_pkeys) {
		free(port->pkeys);
		port->pkeys = NULL;
		return;
	}
	port->pkeys_changed |= !port->pkeys;
	if (!port->pkeys || (is_up(port) && (port->pkeys_changed || check->thorough)))
		compare_pkeys(port, check);
}

static void start(struct keel_port *port)
{
	port->pkey_count = port->attr.pkey_tbl_len;
	keel_flaps_init(&port->flaps, is_up(port));
	if (port->netdev.ifindex)
		keel_flaps_start_source(&port->flaps, KEEL_EVENT_SOURCE_NETLINK,
					netdev_is_up(&port->netdev));
}

static int query(struct keel_port *port)
{
	struct ibv_port_attr attr;
	int ret = -abs(ibv_query_port(port->context, port->number, &attr));

	if (ret)
		return ret;
	port->attr = attr;
	port->link = keel_port_link(port->caps, &attr);
	return 0;
}

int keel_port_check(struct keel_port *port, const struct keel_gids *table, struct keel_check *check)
{
	int ret = port->prompt || check->thorough ? query(port) : 0;

	if (ret)
		return ret;
	note_prompt(port, check->source);
	if (keel_port_read_addresses(port, table, check))
		find_netdev(port);
	if (!port->started)
		start(port);

	compare_state(port, check);
	if (port->link == FI_KEEL_LINK_INFINIBAND && (is_up(port) || !port->started))
		compare_subnet(port, check);
	if (port->link == FI_KEEL_LINK_INFINIBAND)
		follow_pkeys(port, check);
	keel_port_compare_addresses(port, check);
	port->started = true;

	if (keel_flaps_in_doubt(&port->flaps))
		keel_check_again(check,
				 check->now + keel_max((check->now - port->flaps.last_change) / 2,
						       SHORTEST_RECHECK));
	else
		port->prompt = 0;
	return 0;
}
