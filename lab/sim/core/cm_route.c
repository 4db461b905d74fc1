/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/cm_route.h"

#include <errno.h>
#include <sys/param.h>

#include "core/address.h"
#include "core/port.h"

enum {
	FIRST_FREE_PORT = 32768,
	FREE_PORTS = 28000,
};

static struct sim_port *port_of(const struct sim_id *id)
{
	return id->object.cut_off ? NULL : sim_port_get(id->object.device, id->port);
}

struct sim_id *sim_cm_peer_of(const struct sim_id *id)
{
	struct sim_id *peer = sim_get(SIM_ID, id->peer);

	return peer && peer->peer == id->object.ref ? peer : NULL;
}

static struct sim_port *find_port(const struct sim_address *address)
{
	struct sim_port *port;

	sim_for_each_port(port) {
		if (!sim_port_is_present(port))
			continue;
		if (address->family == AF_IB ? sim_port_link(port) == SIM_INFINIBAND &&
						       sim_port_find_gid(port, &address->host) >= 0
					     : sim_port_has_address(port, &address->host))
			return port;
	}
	return NULL;
}

/* The slot of the GID that stands for an address on its port, or -1. */
static int find_gid_index(const struct sim_port *port, const struct sim_address *address)
{
	return sim_port_link(port) == SIM_ROCE ? sim_port_find_gid(port, &address->host) : 0;
}

int sim_cm_place(struct sim_id *id, const struct sim_address *address)
{
	const struct sim_port *port = find_port(address);
	int index = port ? find_gid_index(port, address) : -1;

	if (index < 0 || sim_world->devices[port->device].failed)
		return port ? ENODEV : EADDRNOTAVAIL;
	id->object.device = port->device;
	id->port = port->number;
	id->gid_index = index;
	id->source.host = address->host;
	return 0;
}

/* Only the source's key counts. */
static bool share_partition(const struct sim_id *id, const struct sim_port *from,
			    const struct sim_port *to)
{
	uint16_t pkey = id->source.pkey ? id->source.pkey : from->pkeys[0];

	return sim_port_pkeys_match(from, sim_port_find_pkey(from, pkey), to,
				    sim_port_find_pkey(to, pkey));
}

bool sim_cm_has_path(const struct sim_id *id)
{
	const struct sim_port *from = id ? port_of(id) : NULL,
			      *to = id ? find_port(&id->dest) : NULL;
	const struct sim_id *peer = id ? sim_cm_peer_of(id) : NULL;

	return to && from && sim_port_reaches(from, to) && share_partition(id, from, to) &&
	       find_port(&id->source) == from && from->gids[id->gid_index].valid &&
	       find_gid_index(to, &id->dest) >= 0 && sim_pid_of(&id->object) &&
	       (!peer || (sim_pid_of(&peer->object) && !peer->object.cut_off));
}

uint16_t sim_cm_remote_lid(const struct sim_id *id)
{
	const struct sim_port *to = find_port(&id->dest);

	return to && sim_port_link(to) == SIM_INFINIBAND ? to->lid : 0;
}

union ibv_gid sim_cm_remote_gid(const struct sim_id *id)
{
	const struct sim_port *to = find_port(&id->dest);

	return to && sim_port_link(to) == SIM_INFINIBAND ? to->gids[0].gid : id->dest.host;
}

/* A subnet administrator knows both ports. On RoCE the kernel sees only its own. */
enum ibv_mtu sim_cm_path_mtu(const struct sim_id *id)
{
	const struct sim_port *to = find_port(&id->dest);
	enum ibv_mtu own = sim_mtu_of(id->object.device);

	return to && sim_port_link(to) == SIM_INFINIBAND ? MIN(own, sim_mtu_of(to->device)) : own;
}

bool sim_cm_is_left_behind(const struct sim_id *listener)
{
	return listener->port && find_port(&listener->source) != port_of(listener);
}

struct ibv_ah_attr sim_cm_path(const struct sim_id *id)
{
	if (sim_profile_of(&id->object)->link == SIM_INFINIBAND)
		return (struct ibv_ah_attr){ .dlid = id->dlid ? id->dlid : sim_cm_remote_lid(id),
					     .src_path_bits =
						     (1U << sim_profile_of(&id->object)->lmc) - 1,
					     .port_num = id->port };
	return (struct ibv_ah_attr){
		.grh = { .dgid = id->dest.host,
			 .sgid_index = id->gid_index,
			 .hop_limit = 64,
			 .traffic_class = id->tos },
		.is_global = 1,
		.port_num = id->port,
	};
}

bool sim_cm_choose_source(const struct sim_address *dest, struct sim_address *source)
{
	const struct sim_port *port;

	*source = (struct sim_address){ dest->host, dest->family, .pkey = dest->pkey };
	if (find_port(dest))
		return true;
	sim_for_each_port(port) {
		for (unsigned int i = 0; sim_port_is_present(port) && i < port->address_count;
		     i++) {
			source->host = port->addresses[i];
			if (sim_ip_family(&source->host) == dest->family)
				return true;
		}
	}
	return false;
}

static bool is_on_host(const struct sim_id *id, const struct sim_address *address)
{
	return sim_address_is_wildcard(&id->source) || sim_address_is_wildcard(address) ||
	       sim_address_is_localhost(&id->source) ||
	       sim_gid_equal(&id->source.host, &address->host);
}

static bool serves(const struct sim_id *id, enum rdma_port_space space,
		   const struct sim_address *address)
{
	return id->owns_port && id->space == space && id->source.port == address->port &&
	       is_on_host(id, address);
}

bool sim_cm_host_is_off(const struct sim_address *address)
{
	const struct sim_id *id;

	if (!sim_world->any_powered_off)
		return false;
	sim_for_each(SIM_ID, id) {
		if (id->state == SIM_ID_LISTENING && !sim_pid_of(&id->object) &&
		    is_on_host(id, address))
			return true;
	}
	return false;
}

static struct sim_id *id_at(uint16_t place)
{
	return place ? sim_at(SIM_ID, place) : NULL;
}

#define for_each_on_port(id, port) \
	for ((id) = id_at(sim_world->first_on_port[port]); (id); (id) = id_at((id)->next_on_port))

struct sim_id *sim_cm_find_server(enum rdma_port_space space, const struct sim_address *address)
{
	struct sim_id *id;

	for_each_on_port(id, address->port)
	{
		if (serves(id, space, address))
			return id;
	}
	return NULL;
}

static bool are_different(const struct sim_address *a, const struct sim_address *b)
{
	return a->family && b->family &&
	       ((a->port && b->port && a->port != b->port) || !sim_gid_equal(&a->host, &b->host));
}

/* Linux lets ids share a number if each had its destination when it was given the number. */
static bool can_take(const struct sim_id *id, const struct sim_address *address)
{
	const struct sim_id *owner;

	for_each_on_port(owner, address->port)
	{
		if (serves(owner, id->space, address) && !are_different(&owner->dest, &id->dest))
			return false;
	}
	return true;
}

static int choose_port(const struct sim_id *id, struct sim_address *address)
{
	const struct sim_id *holder = sim_cm_find_server(id->space, address);
	uint32_t range = sim_world->port_range ? sim_world->port_range : FREE_PORTS;

	/* Linux has another error for a clash that is only through the wildcard. */
	if (address->port && holder)
		return sim_address_is_wildcard(address) || sim_address_is_wildcard(&holder->source)
			       ? EADDRNOTAVAIL
			       : EADDRINUSE;
	if (address->port)
		return 0;
	for (uint32_t tries = 0; tries < range; tries++) {
		address->port = FIRST_FREE_PORT + sim_world->serial++ % range;
		if (can_take(id, address))
			return 0;
	}
	return EADDRNOTAVAIL;
}

int sim_cm_set_port_range(long count)
{
	if (count < 0 || count > FREE_PORTS)
		return -EINVAL;
	sim_world->port_range = count;
	return 0;
}

int sim_cm_bind(struct sim_id *id, const struct sim_address *address)
{
	struct sim_address bound = *address;
	int ret = id->state == SIM_ID_NEW ? choose_port(id, &bound) : EINVAL;

	if (!ret && !sim_address_is_wildcard(address) && !sim_address_is_localhost(address))
		ret = sim_cm_place(id, address);
	if (ret)
		return ret;
	id->source = bound;
	id->owns_port = true;
	id->state = SIM_ID_BOUND;
	id->next_on_port = sim_world->first_on_port[bound.port];
	sim_world->first_on_port[bound.port] = sim_place(id->object.ref);
	return 0;
}

void sim_cm_unbind(struct sim_id *id)
{
	uint16_t *link = &sim_world->first_on_port[id->source.port];

	while (*link && id_at(*link) != id)
		link = &id_at(*link)->next_on_port;
	if (*link)
		*link = id->next_on_port;
}

int sim_cm_listen(struct sim_id *id)
{
	if (id->state == SIM_ID_NEW)
		sim_cm_bind(id, &(struct sim_address){ .family = AF_INET });
	if (id->state != SIM_ID_BOUND && id->state != SIM_ID_LISTENING)
		return EINVAL;
	id->hidden = id->source.family == AF_IB && sim_net_namespace() != sim_world->net_namespace;
	id->state = SIM_ID_LISTENING;
	return 0;
}
