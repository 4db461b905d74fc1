/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the monitor knows of one port. Events only prompt a check, which queries the device and
 * reports the differences from what was last reported. Callers hold the monitor's lock.
 */
#ifndef KEEL_NIC_MONITOR_PORT_H
#define KEEL_NIC_MONITOR_PORT_H

#include "nic/caps.h"
#include "nic/gids.h"
#include "nic/ifaddr.h"
#include "nic/monitor/change.h"
#include "nic/monitor/flaps.h"
#include "nic/netlink.h"

struct keel_port {
	struct ibv_context *context;
	const struct keel_nic_caps *caps;
	uint8_t number;
	enum fi_keel_link link;
	bool started;		    /* false during the first check, which reports nothing */
	enum fi_keel_source prompt; /* the first source to prompt since the state settled, or 0 */
	struct ibv_port_attr attr;

	struct keel_flaps flaps;
	struct keel_netdev netdev; /* its `ifindex` is 0 if rtnetlink does not know the port */

	/* InfiniBand's, as they were when the port was last up. */
	uint16_t lid, sm_lid;
	uint16_t *pkeys; /* by index; 0 in an empty entry; NULL unless somebody wants them */
	size_t pkey_count;
	bool pkeys_changed; /* so the whole table must be read */

	struct keel_gids reported, latest; /* as last reported, and as last read */
	struct keel_gids lost; /* deleted by the kernel, though their addresses are there */
	uint64_t burst_began, burst_moved; /* times of a burst of GID changes, or 0 */
	enum fi_keel_source burst_source;
	bool addresses_changed; /* the IP addresses must be read again */
	uint64_t host_digest;	/* of all the host's IP addresses, when they were last read */
	uint32_t flags;		/* FI_KEEL_PORT_* */
};

/* The inputs and results of one check of a device's ports. */
struct keel_check {
	uint64_t now;
	enum fi_keel_source source;	 /* for a port that had no prompt of its own */
	bool thorough;			 /* even a port that had no prompt is queried */
	bool routine;			 /* it is the one in each second */
	bool wants_changes, wants_pkeys; /* some observer of the device does */
	struct keel_ifaddrs interfaces;	 /* listed by the first port that needs them */
	keel_change_fn *report;
	bool gids_moved; /* a GID table has changed */
	uint64_t next;	 /* time of the next check; a port may bring it forward */
};

void keel_port_destroy(struct keel_port *port);

void keel_port_note_driver_event(struct keel_port *port, enum ibv_event_type type);
/* False if the interface is not the port's. */
bool keel_port_note_netdev(struct keel_port *port, const struct keel_netdev *netdev);

/* `table` is the device's, or NULL if it was not read. Returns the error of a query. */
int keel_port_check(struct keel_port *port, const struct keel_gids *table,
		    struct keel_check *check);

static inline enum fi_keel_state keel_port_state(const struct keel_port *port)
{
	return keel_flaps_up(&port->flaps) ? FI_KEEL_STATE_UP : FI_KEEL_STATE_DOWN;
}

/* A change that leaves the port's state as it is. */
static inline struct keel_change keel_port_change(const struct keel_port *port, uint32_t event,
						  enum fi_keel_source source)
{
	struct keel_change change = keel_change_make(event, port->caps->name, port->number, source);

	change.entry.old_state = keel_port_state(port);
	change.entry.new_state = keel_port_state(port);
	change.entry.flags = port->flags;
	return change;
}

static inline void keel_check_again(struct keel_check *check, uint64_t time)
{
	check->next = time < check->next ? time : check->next;
}

#endif
