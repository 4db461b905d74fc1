/* SPDX-License-Identifier: BSD-2-Clause */
/* The two IPv4 settings that rdma_cm needs on a host with several interfaces. */
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "checks.h"

/* An address may carry a label, as in eth0:1. */
static int name_length(const char *interface)
{
	return (int)strcspn(interface, ":");
}

static bool same_interface(const char *a, const char *b)
{
	return name_length(a) == name_length(b) && !strncmp(a, b, name_length(a));
}

/* -1 if it cannot be read. */
static long read_setting(const char *interface, const char *name)
{
	char path[PATH_MAX], line[32];
	FILE *file;
	long value;

	snprintf(path, sizeof(path), "/proc/sys/net/ipv4/conf/%.*s/%s", name_length(interface),
		 interface, name);
	file = fopen(path, "re");
	if (!file)
		return -1;
	value = fgets(line, sizeof(line), file) ? strtol(line, NULL, 10) : -1;
	fclose(file);
	return value;
}

/* Linux takes the larger of the interface's value and that of "all". */
static long setting_in_force(const char *interface, const char *name)
{
	long own = read_setting(interface, name), all = read_setting("all", name);

	return own > all ? own : all;
}

/* An interface that has no such file may have a value that cannot be seen. */
static enum level level_if_wrong(const char *interface, const char *name)
{
	return read_setting(interface, name) < 0 ? LEVEL_NOTE : LEVEL_WARNING;
}

/* iWARP is TCP, which the kernel routes by itself. */
static bool relies_on_arp(const struct fi_keel_choice *choice)
{
	struct in6_addr host;

	memcpy(&host, choice->address.raw, sizeof(host));
	return (choice->offer == FI_KEEL_OFFERED || (choice->flags & FI_KEEL_CHOICE_SPARE)) &&
	       choice->link != FI_KEEL_LINK_IWARP && IN6_IS_ADDR_V4MAPPED(&host);
}

static void check_accept_local(struct report *report, const struct fi_keel_choice *choice)
{
	const struct topic topic = { "accept_local", choice->device, choice->port };

	if (setting_in_force(choice->interface, topic.check) > 0) {
		report_finding(report, topic, LEVEL_OK, "accept_local is on for %s",
			       choice->interface);
		return;
	}
	report_finding(report, topic, level_if_wrong(choice->interface, topic.check),
		       "accept_local is off for %s, so this host's other ports may not reach it",
		       choice->interface);
	report_remedy(report, "as root: sysctl -w net.ipv4.conf.all.accept_local=1");
}

/* Another interface that has an address on the port's subnet, or NULL. */
static const char *find_neighbour(const struct ifaddrs *entry, const struct fi_keel_choice *choice)
{
	in_addr_t own;

	memcpy(&own, &choice->address.raw[12], sizeof(own));
	for (; entry; entry = entry->ifa_next) {
		const struct sockaddr_in *addr = (const void *)entry->ifa_addr;
		const struct sockaddr_in *mask = (const void *)entry->ifa_netmask;

		if (addr && mask && addr->sin_family == AF_INET &&
		    (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP &&
		    !same_interface(entry->ifa_name, choice->interface) &&
		    !((addr->sin_addr.s_addr ^ own) & mask->sin_addr.s_addr))
			return entry->ifa_name;
	}
	return NULL;
}

/* It is the neighbour that must not answer for the port's address. */
static void check_arp_ignore(struct report *report, const struct fi_keel_choice *choice,
			     const char *neighbour)
{
	const struct topic topic = { "arp_ignore", choice->device, choice->port };
	long value = setting_in_force(neighbour, topic.check);

	if (value == 1 || value == 2) {
		report_finding(report, topic, LEVEL_OK,
			       "%s is on the same subnet, and answers ARP only for itself",
			       neighbour);
		return;
	}
	report_finding(
		report, topic, level_if_wrong(neighbour, topic.check),
		"%s is on the same subnet as %s, and its arp_ignore is %ld, so it may answer "
		"ARP for this port and draw its connections away",
		neighbour, choice->interface, value);
	report_remedy(report, "as root: sysctl -w net.ipv4.conf.all.arp_ignore=2");
}

void check_arp(struct report *report, const struct machine *machine)
{
	struct ifaddrs *entries;
	size_t ports = 0;

	if (getifaddrs(&entries))
		return;
	for (size_t i = 0; i < machine->choice_count; i++)
		ports += relies_on_arp(&machine->choices[i]);
	for (size_t i = 0; i < machine->choice_count; i++) {
		const struct fi_keel_choice *choice = &machine->choices[i];
		const char *neighbour;

		if (!relies_on_arp(choice))
			continue;
		if (ports > 1)
			check_accept_local(report, choice);
		neighbour = find_neighbour(entries, choice);
		if (neighbour)
			check_arp_ignore(report, choice, neighbour);
	}
	freeifaddrs(entries);
}
