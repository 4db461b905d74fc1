/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an administrator can do to the first device's first port. With FABTESTS_CABLE=NEAR,FAR the
 * port is on the veth NEAR, which has 192.0.2.1/24, and whose peer is FAR. Otherwise it is one of
 * the simulator's own. No function here calls libfabric.
 */
#ifndef FABTESTS_CABLE_H
#define FABTESTS_CABLE_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/* The last byte of a MAC; the port starts with the first. */
enum mac {
	FIRST_MAC = 1,
	OTHER_MAC = 2,
};

const char *cable_device(void);
bool cable_is_seen_by_netlink(void);

/* These return once the change's event is raised, so that none is merged with the next. */
void cable_set_carrier(bool up);
void cable_set_admin(bool up);
void cable_flap(int times);

/* These two return when the GID table shows the change. */
void cable_set_address(bool present);
void cable_set_mac(enum mac mac);
void cable_request_mac(enum mac mac);

/* Only in a guest. The GID stays. IPv4 would take an address with no route to be on the link. */
#define CABLE_IPV6_ADDRESS "2001:db8::1"
void cable_set_ipv6_route(bool present);

union ibv_gid cable_address_gid(void);
union ibv_gid cable_default_gid(enum mac mac);

/* The slots of the GID table whose entry is deleted, and that something still holds. */
long cable_held_slots(void);

/* A context of the test's own, which the caller closes. */
struct ibv_context *cable_open_device(void);

#endif
