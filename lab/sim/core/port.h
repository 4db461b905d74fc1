/* SPDX-License-Identifier: BSD-2-Clause */
/* Ports: their state, addresses and GID tables, and the events that changes raise, or do not. */
#ifndef KEEL_SIM_CORE_PORT_H
#define KEEL_SIM_CORE_PORT_H

#include "core/world.h"

/* The caller has made sure that there is room. Its ports have no address yet. */
void sim_device_create(const struct sim_profile *profile);
/* Gives a port that does not follow a real interface its addresses. */
void sim_port_address_itself(struct sim_port *port);

/* NULL if there is no such port. A name is like sim0:1. */
struct sim_port *sim_port_get(unsigned int device, unsigned int number);
struct sim_port *sim_port_named(const char *name);
struct sim_device *sim_device_named(const char *name);
/* The first port of the world after this one, or with NULL the first of all. */
struct sim_port *sim_port_next(const struct sim_port *port);

#define sim_for_each_port(port) \
	for ((port) = sim_port_next(NULL); (port); (port) = sim_port_next(port))

static inline enum sim_link sim_port_link(const struct sim_port *port)
{
	return sim_world->devices[port->device].profile.link;
}

static inline bool sim_port_is_present(const struct sim_port *port)
{
	return !sim_world->devices[port->device].removed;
}

/* Takes NULL, which is not up. */
bool sim_port_is_up(const struct sim_port *port);
bool sim_port_reaches(const struct sim_port *from, const struct sim_port *to);
/* The slot that Linux takes for a key's partition, or -1. The key 0 is IPoIB's, in slot 0. */
int sim_port_find_pkey(const struct sim_port *port, uint16_t pkey);
/* Whether packets pass between those slots: one partition, and a full member at either end. */
bool sim_port_pkeys_match(const struct sim_port *one, int slot, const struct sim_port *other,
			  int other_slot);
/* A fault in the network between two ports, of which neither hears. */
void sim_port_set_path(struct sim_port *one, struct sim_port *other, bool up);
/* The slot of a GID, or -1. */
int sim_port_find_gid(const struct sim_port *port, const union ibv_gid *gid);
bool sim_port_has_address(const struct sim_port *port, const union ibv_gid *address);
/* The slots whose GID is deleted, and which something still holds. */
unsigned int sim_port_count_held_gids(const struct sim_port *port);
/* Whether an address vector has this port as its destination. */
bool sim_port_is_named_by(const struct sim_port *port, const struct ibv_ah_attr *path);
/* The port that an address vector leads to from another, or NULL. */
struct sim_port *sim_port_reached(const struct sim_port *from, const struct ibv_ah_attr *path);
/* Whether an address vector may be used on its port of a device. */
bool sim_path_is_valid(unsigned int device, const struct ibv_ah_attr *path);

void sim_port_set_carrier(struct sim_port *port, bool up);
void sim_port_set_admin(struct sim_port *port, bool up);
void sim_port_set_mac(struct sim_port *port, const uint8_t mac[6]);
void sim_port_set_lid(struct sim_port *port, uint16_t lid);
void sim_port_set_sm_lid(struct sim_port *port, uint16_t lid);
/* Builds the GID table anew, for a device that comes back. */
void sim_port_restart(struct sim_port *port);
/* These return 0, or a negative errno. */
int sim_port_add_address(struct sim_port *port, const union ibv_gid *address);
int sim_port_delete_address(struct sim_port *port, const union ibv_gid *address);
int sim_port_add_pkey(struct sim_port *port, uint16_t pkey);
int sim_port_delete_pkey(struct sim_port *port, uint16_t pkey);

#endif
