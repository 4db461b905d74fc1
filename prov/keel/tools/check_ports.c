/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether each port is up, has an address and a live rdma_cm, and has the GIDs that it should. */
#include <ifaddrs.h>
#include <string.h>

#include "checks.h"
#include "names.h"

static struct topic about(const struct fi_keel_port *port, const char *check)
{
	return (struct topic){ check, port->device, port->port };
}

static const char *interface_of(const struct fi_keel_port *port)
{
	return *port->interface ? port->interface : "INTERFACE";
}

static void report_down(struct report *report, const struct fi_keel_port *port, enum level level)
{
	report_finding(report, about(port, "port"), level, "the port is down");
	if (port->link == FI_KEEL_LINK_INFINIBAND)
		report_remedy(report, "check the cable and the switch, and that a subnet manager "
				      "such as opensm is running");
	else
		report_remedy(report, "check the cable and the switch, and: ip link set %s up",
			      interface_of(port));
}

/* An error even beside a port that works, because fi_getinfo() still offers this one. */
static void report_dead_cm(struct report *report, const struct fi_keel_port *port)
{
	report_finding(report, about(port, "rdma_cm"), LEVEL_ERROR,
		       "rdma_cm is dead on this port, so nothing can connect: its GSI QP is in the "
		       "error state, as happens on rxe after a message that could not be sent");
	report_remedy(report,
		      "end the programs that use the device, then as root: rdma link delete %s; "
		      "rdma link add %s type rxe netdev %s",
		      port->device, port->device, interface_of(port));
}

static void check_address(struct report *report, const struct fi_keel_port *port,
			  enum level if_none)
{
	if (port->address.type != FI_KEEL_GID_NONE) {
		report_finding(report, about(port, "address"), LEVEL_OK, "its address is %s",
			       address_text(&port->address).text);
		return;
	}
	report_finding(report, about(port, "address"), if_none, "the port has no address");
	report_remedy(report, "ip address add ADDRESS/PREFIX dev %s", interface_of(port));
}

static bool has_gid(const struct machine *machine, const struct fi_keel_port *port,
		    const struct fi_keel_address *address)
{
	for (size_t i = 0; i < machine->gid_count; i++) {
		const struct fi_keel_gid *gid = &machine->gids[i];

		if (gid_is_of(gid, port) && gid->address.type != FI_KEEL_GID_IP &&
		    address_same_host(&gid->address, address))
			return true;
	}
	return false;
}

/* An IPv4 address may carry a label, as in eth0:1. */
static bool is_on(const struct ifaddrs *entry, const char *interface)
{
	size_t length = strcspn(entry->ifa_name, ":");

	return length == strlen(interface) && !strncmp(entry->ifa_name, interface, length);
}

/* Counts the interface's addresses that have no GID, and gives one of them. */
static unsigned int count_missing(const struct machine *machine, const struct fi_keel_port *port,
				  struct fi_keel_address *example)
{
	struct fi_keel_address address;
	struct ifaddrs *entries;
	unsigned int count = 0;

	if (getifaddrs(&entries))
		return 0;
	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
		if (is_on(entry, port->interface) && address_import(&address, entry->ifa_addr) &&
		    !has_gid(machine, port, &address) && !count++)
			*example = address;
	}
	freeifaddrs(entries);
	return count;
}

/* Only a warning: the transfer shows whether the port works without that GID. */
static void check_gids(struct report *report, const struct machine *machine,
		       const struct fi_keel_port *port)
{
	const struct topic topic = about(port, "gid");
	struct fi_keel_address example;
	unsigned int missing = count_missing(machine, port, &example);

	if (port->flags & FI_KEEL_PORT_GID_MISSING) {
		report_finding(report, topic, LEVEL_WARNING,
			       "a GID is missing: the kernel could not add it again, as happens "
			       "when the MAC changes while a program holds the old one");
		report_remedy(report,
			      "end the programs that used the port before the change, then change "
			      "the MAC again or take %s down and up",
			      interface_of(port));
	} else if (missing) {
		report_finding(report, topic, LEVEL_WARNING,
			       "a GID is missing for %u of the addresses on %s, such as %s",
			       missing, port->interface, address_text(&example).text);
		report_remedy(report,
			      "the GID table may be full: delete unused addresses and end programs "
			      "that hold old ones, then delete that address and add it again");
	} else if (port->gid.type != FI_KEEL_GID_NONE) {
		report_finding(report, topic, LEVEL_OK, "its GID is %s (%s)",
			       gid_text(&port->gid).text, gid_type_name(port->gid.type));
	}
}

void check_ports(struct report *report, const struct machine *machine)
{
	enum level if_unusable = LEVEL_ERROR;

	/* A spare port is no reason to fail a machine. */
	for (size_t i = 0; i < machine->port_count; i++) {
		if (port_is_usable(machine, &machine->ports[i]))
			if_unusable = LEVEL_WARNING;
	}
	for (size_t i = 0; i < machine->port_count; i++) {
		const struct fi_keel_port *port = &machine->ports[i];

		if (port_has_dead_cm(machine, port))
			report_dead_cm(report, port);
		if (port->state == FI_KEEL_STATE_DOWN)
			report_down(report, port, if_unusable);
		if (port->state != FI_KEEL_STATE_UP)
			continue;
		report_finding(report, about(port, "port"), LEVEL_OK, "the port is up (%s, MTU %u)",
			       link_name(port->link), port->mtu);
		check_address(report, port, if_unusable);
		if (port->link == FI_KEEL_LINK_ROCE)
			check_gids(report, machine, port);
	}
}
