/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/port.h"

#include <errno.h>
#include <net/ethernet.h>
#include <stdio.h>
#include <string.h>

#include "core/address.h"
#include "core/channel.h"

/* The one slot that the GID made from the MAC may use. */
enum {
	DEFAULT_SLOT = 0,
	FIRST_IFINDEX = 4200
};

struct sim_port *sim_port_get(unsigned int device, unsigned int number)
{
	if (device >= sim_world->device_count || !number ||
	    number > sim_world->devices[device].profile.ports)
		return NULL;
	return &sim_world->devices[device].ports[number - 1];
}

struct sim_port *sim_port_next(const struct sim_port *port)
{
	struct sim_port *next = port ? sim_port_get(port->device, port->number + 1) : NULL;

	return next ? next : sim_port_get(port ? port->device + 1 : 0, 1);
}

struct sim_device *sim_device_named(const char *name)
{
	if (strlen(name) != 4 || strncmp(name, "sim", 3) != 0 || !sim_port_get(name[3] - '0', 1))
		return NULL;
	return &sim_world->devices[name[3] - '0'];
}

struct sim_port *sim_port_named(const char *name)
{
	if (strlen(name) != 6 || strncmp(name, "sim", 3) != 0 || name[4] != ':')
		return NULL;
	return sim_port_get(name[3] - '0', name[5] - '0');
}

bool sim_port_is_up(const struct sim_port *port)
{
	return port && !port->no_carrier && !port->admin_down &&
	       !sim_world->devices[port->device].failed;
}

int sim_port_find_gid(const struct sim_port *port, const union ibv_gid *gid)
{
	for (int slot = 0; slot < SIM_GID_SLOTS; slot++) {
		if (port->gids[slot].valid && sim_gid_equal(&port->gids[slot].gid, gid))
			return slot;
	}
	return -1;
}

static int find_address(const struct sim_port *port, const union ibv_gid *address)
{
	for (unsigned int i = 0; i < port->address_count; i++) {
		if (sim_gid_equal(&port->addresses[i], address))
			return (int)i;
	}
	return -1;
}

bool sim_port_has_address(const struct sim_port *port, const union ibv_gid *address)
{
	return find_address(port, address) >= 0;
}

static uint32_t subnet_of(const struct sim_port *port)
{
	return sim_port_link(port) == SIM_INFINIBAND
		       ? sim_world->devices[port->device].profile.subnet
		       : 0;
}

int sim_port_find_pkey(const struct sim_port *port, uint16_t pkey)
{
	int limited = -1;

	if (!pkey || sim_port_link(port) != SIM_INFINIBAND)
		return 0;
	for (int slot = 0; slot < SIM_PKEY_SLOTS; slot++) {
		if (port->pkeys[slot] == (pkey | SIM_FULL_MEMBER))
			return slot;
		if (port->pkeys[slot] && port->pkeys[slot] == (pkey & ~SIM_FULL_MEMBER))
			limited = slot;
	}
	return limited;
}

bool sim_port_pkeys_match(const struct sim_port *one, int slot, const struct sim_port *other,
			  int other_slot)
{
	if (!one || !other || sim_port_link(one) != SIM_INFINIBAND)
		return true;
	return slot >= 0 && other_slot >= 0 &&
	       !((one->pkeys[slot] ^ other->pkeys[other_slot]) & ~SIM_FULL_MEMBER) &&
	       ((one->pkeys[slot] | other->pkeys[other_slot]) & SIM_FULL_MEMBER);
}

bool sim_port_reaches(const struct sim_port *from, const struct sim_port *to)
{
	return sim_port_is_up(from) && sim_port_is_up(to) && subnet_of(from) == subnet_of(to) &&
	       sim_port_link(from) == sim_port_link(to) &&
	       !from->cut_from[to->device][to->number - 1];
}

void sim_port_set_path(struct sim_port *one, struct sim_port *other, bool up)
{
	one->cut_from[other->device][other->number - 1] = !up;
	other->cut_from[one->device][one->number - 1] = !up;
}

bool sim_port_is_named_by(const struct sim_port *port, const struct ibv_ah_attr *path)
{
	if (sim_port_link(port) == SIM_INFINIBAND)
		return port->lid == path->dlid;
	return sim_port_find_gid(port, &path->grh.dgid) >= 0;
}

struct sim_port *sim_port_reached(const struct sim_port *from, const struct ibv_ah_attr *path)
{
	struct sim_port *port;

	if (!sim_port_is_up(from) || !sim_path_is_valid(from->device, path))
		return NULL;
	sim_for_each_port(port) {
		if (sim_port_reaches(from, port) && sim_port_is_named_by(port, path))
			return port;
	}
	return NULL;
}

bool sim_path_is_valid(unsigned int device, const struct ibv_ah_attr *path)
{
	const struct sim_port *port = sim_port_get(device, path->port_num);

	if (!port || !path->is_global)
		return port && sim_port_link(port) != SIM_ROCE;
	return path->grh.sgid_index < SIM_GID_SLOTS && port->gids[path->grh.sgid_index].valid;
}

static void raise_port_event(const struct sim_port *port, enum ibv_event_type type)
{
	struct sim_faults *faults = &sim_world->faults;

	if (faults->lose_events) {
		faults->lose_events--;
		return;
	}
	sim_raise_on_device(port->device, port->number, type);
	if (faults->repeat_events) {
		faults->repeat_events--;
		sim_raise_on_device(port->device, port->number, type);
	}
}

static bool path_holds(const struct sim_object *holder, const struct ibv_ah_attr *path,
		       const struct sim_port *port, int slot)
{
	return !holder->cut_off && holder->device == port->device &&
	       path->port_num == port->number && path->is_global && path->grh.sgid_index == slot;
}

/* A deleted GID keeps its slot until the last QP, address handle and id that used it is gone. */
static bool slot_is_taken(const struct sim_port *port, int slot)
{
	const struct sim_qp *qp;
	const struct sim_ah *ah;
	const struct sim_id *id;
	bool taken = port->gids[slot].valid;

	sim_for_each(SIM_QP, qp)
		taken |= qp->has_path && path_holds(&qp->object, &qp->attr.ah_attr, port, slot);
	sim_for_each(SIM_AH, ah)
		taken |= path_holds(&ah->object, &ah->attr, port, slot);
	sim_for_each(SIM_ID, id)
		taken |= !id->object.cut_off && id->object.device == port->device &&
			 id->port == port->number && id->gid_index == slot;
	return taken;
}

unsigned int sim_port_count_held_gids(const struct sim_port *port)
{
	unsigned int count = 0;

	for (int slot = 0; slot < SIM_GID_SLOTS; slot++)
		count += !port->gids[slot].valid && slot_is_taken(port, slot);
	return count;
}

static void add_gid(struct sim_port *port, const union ibv_gid *gid, int first, int last)
{
	if (sim_port_link(port) != SIM_ROCE || sim_port_find_gid(port, gid) >= 0)
		return;
	for (int slot = first; slot <= last; slot++) {
		if (!slot_is_taken(port, slot)) {
			port->gids[slot].gid = *gid;
			port->gids[slot].valid = true;
			raise_port_event(port, IBV_EVENT_GID_CHANGE);
			return;
		}
	}
	sim_log("sim%u: port %u: cannot add a GID: error -%d", port->device, port->number, ENOSPC);
}

static void delete_gid(struct sim_port *port, int slot)
{
	if (sim_port_link(port) != SIM_ROCE || slot < 0 || !port->gids[slot].valid)
		return;
	port->gids[slot].valid = false;
	raise_port_event(port, IBV_EVENT_GID_CHANGE);
}

static union ibv_gid default_gid(const struct sim_port *port)
{
	const uint8_t *mac = port->mac;

	if (sim_port_link(port) == SIM_IWARP)
		return (union ibv_gid){ .raw = { mac[0], mac[1], mac[2], mac[3], mac[4], mac[5] } };
	return (union ibv_gid){ .raw = { 0xfe, 0x80, [8] = mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe,
					 mac[3], mac[4], mac[5] } };
}

static void add_missing_gids(struct sim_port *port)
{
	union ibv_gid gid = default_gid(port);

	add_gid(port, &gid, DEFAULT_SLOT, DEFAULT_SLOT);
	for (unsigned int i = 0; i < port->address_count; i++)
		add_gid(port, &port->addresses[i], DEFAULT_SLOT + 1, SIM_GID_SLOTS - 1);
}

static void set_state(struct sim_port *port, bool *cause, bool up, bool driver_notices)
{
	const struct sim_profile *profile = &sim_world->devices[port->device].profile;
	bool was_up = sim_port_is_up(port), first_down = !up && !port->was_down;

	*cause = !up;
	if (sim_port_is_up(port) == was_up)
		return;
	port->was_down = true;
	if (driver_notices && !profile->no_port_events &&
	    !(first_down && profile->loses_first_down))
		raise_port_event(port, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	if (up)
		add_missing_gids(port);
}

void sim_port_set_carrier(struct sim_port *port, bool up)
{
	set_state(port, &port->no_carrier, up,
		  !sim_world->devices[port->device].profile.no_carrier_events);
}

void sim_port_set_admin(struct sim_port *port, bool up)
{
	set_state(port, &port->admin_down, up, true);
}

void sim_port_set_mac(struct sim_port *port, const uint8_t mac[6])
{
	if (!memcmp(port->mac, mac, sizeof(port->mac)))
		return;
	memcpy(port->mac, mac, sizeof(port->mac));
	for (int slot = 0; slot < SIM_GID_SLOTS; slot++)
		delete_gid(port, slot);
	add_missing_gids(port);
	if (sim_port_link(port) == SIM_IWARP)
		port->gids[DEFAULT_SLOT].gid = default_gid(port);
}

void sim_port_restart(struct sim_port *port)
{
	memset(port->gids, 0, sizeof(port->gids));
	port->gids[DEFAULT_SLOT].gid = default_gid(port);
	port->gids[DEFAULT_SLOT].valid = true;
	port->was_down = false;
	add_missing_gids(port);
}

static void set_value(struct sim_port *port, uint16_t *field, uint16_t value,
		      enum ibv_event_type type)
{
	if (*field == value)
		return;
	*field = value;
	raise_port_event(port, type);
}

void sim_port_set_lid(struct sim_port *port, uint16_t lid)
{
	set_value(port, &port->lid, lid, IBV_EVENT_LID_CHANGE);
}

void sim_port_set_sm_lid(struct sim_port *port, uint16_t lid)
{
	set_value(port, &port->sm_lid, lid, IBV_EVENT_SM_CHANGE);
}

static uint16_t *find_pkey(struct sim_port *port, uint16_t pkey)
{
	for (int slot = 0; slot < SIM_PKEY_SLOTS; slot++) {
		if (port->pkeys[slot] == pkey)
			return &port->pkeys[slot];
	}
	return NULL;
}

int sim_port_add_pkey(struct sim_port *port, uint16_t pkey)
{
	uint16_t *slot = find_pkey(port, 0);

	if (find_pkey(port, pkey))
		return -EEXIST;
	if (!slot)
		return -ENOSPC;
	set_value(port, slot, pkey, IBV_EVENT_PKEY_CHANGE);
	return 0;
}

int sim_port_delete_pkey(struct sim_port *port, uint16_t pkey)
{
	uint16_t *slot = find_pkey(port, pkey);

	if (!slot)
		return -ENOENT;
	/* IPoIB is in that partition. */
	if (slot == port->pkeys)
		return -EBUSY;
	set_value(port, slot, 0, IBV_EVENT_PKEY_CHANGE);
	return 0;
}

int sim_port_add_address(struct sim_port *port, const union ibv_gid *address)
{
	if (sim_port_has_address(port, address))
		return -EEXIST;
	if (port->address_count == SIM_MAX_ADDRESSES)
		return -ENOSPC;
	port->addresses[port->address_count++] = *address;
	add_gid(port, address, DEFAULT_SLOT + 1, SIM_GID_SLOTS - 1);
	return 0;
}

int sim_port_delete_address(struct sim_port *port, const union ibv_gid *address)
{
	int index = find_address(port, address), slot = sim_port_find_gid(port, address);

	if (index < 0)
		return -ENOENT;
	port->addresses[index] = port->addresses[--port->address_count];
	if (slot != DEFAULT_SLOT)
		delete_gid(port, slot);
	return 0;
}

void sim_port_address_itself(struct sim_port *port)
{
	const uint8_t nth = port->lid;
	const union ibv_gid ipv4 = { .raw = { [10] = 0xff, 0xff, 127, 42, nth, 1 } };
	const union ibv_gid ipv6 = { .raw = { 0xfd, 0x42, [7] = nth, [15] = 1 } };

	if (port->follows_host || !sim_world->devices[port->device].profile.ip)
		return;
	sim_port_add_address(port, &ipv4);
	sim_port_add_address(port, &ipv6);
}

void sim_device_create(const struct sim_profile *profile)
{
	unsigned int index = sim_world->device_count, nth = 0;
	struct sim_device *device = &sim_world->devices[index];
	struct sim_port *port;

	sim_for_each_port(port)
		nth++;
	device->profile = *profile;
	device->index = index;
	device->removed = device->failed = profile->absent;
	sim_world->device_count++;
	for (unsigned int number = 1; number <= profile->ports; number++) {
		port = &device->ports[number - 1];
		nth++;
		*port = (struct sim_port){ .device = index,
					   .number = number,
					   .ifindex = FIRST_IFINDEX + nth,
					   .ip_mtu = ETH_DATA_LEN,
					   .lid = nth,
					   .sm_lid = 1,
					   .speed = profile->speed,
					   .pkeys = { profile->pkey },
					   .mac = { 0x02, 0x42, 0, 0, index, number } };
		snprintf(port->interface, sizeof(port->interface), "sim%up%u", port->device,
			 port->number);
		sim_port_restart(port);
	}
}
