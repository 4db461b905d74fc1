/* SPDX-License-Identifier: BSD-2-Clause */
#include "launcher/netdev.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/address.h"
#include "core/port.h"
#include "core/release.h"

/* The carrier. <net/if.h> lacks it, and the header that has it clashes with that one. */
#define LOWER_UP 0x10000

int sim_netdev_back(struct sim_port *port, const char *interface)
{
	port->ifindex = if_nametoindex(interface);
	if (!port->ifindex)
		return -errno;
	snprintf(port->interface, sizeof(port->interface), "%s", interface);
	port->follows_host = true;
	return 0;
}

int sim_netdev_listen(void)
{
	struct sockaddr_nl groups = { .nl_family = AF_NETLINK,
				      .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR |
						   RTMGRP_IPV6_IFADDR };
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

	if (fd >= 0 && bind(fd, (struct sockaddr *)&groups, sizeof(groups))) {
		close(fd);
		return -1;
	}
	return fd;
}

static void follow_flags(struct sim_port *port, unsigned int flags)
{
	/* In this order, so that an administrative change is seen as one. */
	if (flags & IFF_UP)
		sim_port_set_carrier(port, flags & LOWER_UP);
	sim_port_set_admin(port, flags & IFF_UP);
}

/* Message by message, so that a flap which is already over is still a down and an up. */
static void follow_messages(int fd)
{
	_Alignas(struct nlmsghdr) char buffer[16384];
	struct sim_port *port;
	ssize_t len;

	while ((len = recv(fd, buffer, sizeof(buffer), 0)) > 0) {
		for (struct nlmsghdr *message = (void *)buffer; NLMSG_OK(message, (size_t)len);
		     message = NLMSG_NEXT(message, len)) {
			const struct ifinfomsg *link = NLMSG_DATA(message);

			sim_for_each_port(port) {
				if (message->nlmsg_type == RTM_NEWLINK && port->follows_host &&
				    port->ifindex == (unsigned int)link->ifi_index)
					follow_flags(port, link->ifi_flags);
			}
		}
	}
}

static bool is_listed(const struct ifaddrs *entry, const struct sim_port *port,
		      const union ibv_gid *host)
{
	struct sim_address address;

	for (; entry; entry = entry->ifa_next) {
		if (!strcmp(entry->ifa_name, port->interface) &&
		    sim_address_read(&address, entry->ifa_addr) &&
		    sim_gid_equal(&address.host, host))
			return true;
	}
	return false;
}

static void follow_list(struct sim_port *port, const struct ifaddrs *list)
{
	struct sim_address address;
	unsigned int flags = 0;

	for (unsigned int i = port->address_count; i-- > 0;) {
		union ibv_gid host = port->addresses[i];

		if (!is_listed(list, port, &host))
			sim_port_delete_address(port, &host);
	}
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		if (strcmp(entry->ifa_name, port->interface) != 0)
			continue;
		flags = entry->ifa_flags;
		if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_PACKET)
			sim_port_set_mac(port,
					 ((const struct sockaddr_ll *)entry->ifa_addr)->sll_addr);
		else if (sim_address_read(&address, entry->ifa_addr))
			sim_port_add_address(port, &address.host);
	}
	follow_flags(port, flags);
}

/* Any socket answers this, netlink's too. */
static void follow_mtu(struct sim_port *port, int fd)
{
	struct ifreq request = { 0 };

	memcpy(request.ifr_name, port->interface, sizeof(request.ifr_name));
	if (!ioctl(fd, SIOCGIFMTU, &request))
		port->ip_mtu = request.ifr_mtu < SIM_MAX_IP_MTU ? request.ifr_mtu : SIM_MAX_IP_MTU;
}

void sim_netdev_follow(int fd)
{
	struct sim_port *port;
	struct ifaddrs *list;

	sim_lock();
	sim_release_the_dead();
	follow_messages(fd);
	if (!getifaddrs(&list)) {
		sim_for_each_port(port) {
			if (!port->follows_host)
				continue;
			follow_mtu(port, fd);
			follow_list(port, list);
		}
		freeifaddrs(list);
	}
	sim_unlock();
}
