/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/netlink.h"

#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include "util/log.h"

/* IFF_LOWER_UP. The header that has it clashes with <net/if.h>. */
#define FLAG_CARRIER (1U << 16)

enum {
	/* A link's message can be longer than a page, and libnl would peek at each to find out. */
	MESSAGE_ROOM = 32768,
	/* So that a storm of messages does not keep the control thread. */
	MESSAGES_PER_DRAIN = 4096,
};

/* Leaves `value` alone unless the message has the attribute, with that size. */
static bool read_attribute(struct nlmsghdr *message, int header_size, int type, void *value,
			   int size)
{
	struct nlattr *attribute = nlmsg_find_attr(message, header_size, type);

	return attribute && nla_len(attribute) == size && nla_memcpy(value, attribute, size);
}

static bool parse_netdev(struct keel_netdev *netdev, struct nlmsghdr *message)
{
	const struct ifinfomsg *link = nlmsg_data(message);
	struct nlattr *attribute;

	/* Bridges describe their ports in messages of the same type. */
	if (message->nlmsg_type != RTM_NEWLINK || !nlmsg_valid_hdr(message, sizeof(*link)) ||
	    link->ifi_family != AF_UNSPEC)
		return false;
	*netdev = (struct keel_netdev){ .ifindex = link->ifi_index,
					.enabled = link->ifi_flags & IFF_UP,
					.carrier = link->ifi_flags & FLAG_CARRIER };
	attribute = nlmsg_find_attr(message, sizeof(*link), IFLA_IFNAME);
	if (attribute)
		nla_strlcpy(netdev->name, attribute, sizeof(netdev->name));
	read_attribute(message, sizeof(*link), IFLA_ADDRESS, netdev->mac, sizeof(netdev->mac));
	read_attribute(message, sizeof(*link), IFLA_MTU, &netdev->mtu, sizeof(netdev->mtu));
	read_attribute(message, sizeof(*link), IFLA_CARRIER_DOWN_COUNT, &netdev->carrier_losses,
		       sizeof(netdev->carrier_losses));
	return true;
}

static int take_notice(struct nl_msg *notice, void *argument)
{
	const struct keel_netlink_ops *ops = argument;
	struct nlmsghdr *message = nlmsg_hdr(notice);
	struct keel_netdev netdev;

	if (parse_netdev(&netdev, message))
		ops->netdev_changed(&netdev);
	else if (message->nlmsg_type == RTM_NEWADDR || message->nlmsg_type == RTM_DELADDR)
		ops->addresses_changed();
	return NL_OK;
}

/* Returns a libnl error. The socket is to be freed in any case. */
static int open_socket(struct nl_sock **socket, nl_recvmsg_msg_cb_t take, void *argument)
{
	*socket = nl_socket_alloc();
	if (!*socket)
		return -NLE_NOMEM;
	nl_socket_disable_auto_ack(*socket);
	nl_socket_set_msg_buf_size(*socket, MESSAGE_ROOM);
	nl_socket_modify_cb(*socket, NL_CB_VALID, NL_CB_CUSTOM, take, argument);
	return nl_connect(*socket, NETLINK_ROUTE);
}

struct nl_sock *keel_netlink_listen(const struct keel_netlink_ops *ops)
{
	struct nl_sock *socket;
	int ret = open_socket(&socket, take_notice, (void *)ops);

	if (!ret)
		ret = nl_socket_add_memberships(socket, RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR,
						RTNLGRP_IPV6_IFADDR, 0);
	if (!ret)
		ret = nl_socket_set_nonblocking(socket);
	if (ret) {
		keel_info(FABRIC, "rtnetlink cannot be used (%s), so ports' changes may show late",
			  nl_geterror(ret));
		nl_socket_free(socket);
		return NULL;
	}
	nl_socket_disable_seq_check(socket);
	return socket;
}

bool keel_netlink_drain(struct nl_sock *socket)
{
	struct nl_cb *callbacks = nl_socket_get_cb(socket);
	bool whole = true;

	for (int i = 0; i < MESSAGES_PER_DRAIN; i++) {
		int ret = nl_recvmsgs_report(socket, callbacks);

		if (!ret || ret == -NLE_AGAIN)
			break;
		whole &= ret > 0;
	}
	nl_cb_put(callbacks);
	return whole;
}

/* Sends a request, and passes each answer to `take`. If anything fails, `take` is not called. */
static void ask(int type, int flags, void *request, size_t size, nl_recvmsg_msg_cb_t take,
		void *argument)
{
	struct nl_sock *socket;

	if (!open_socket(&socket, take, argument) &&
	    nl_send_simple(socket, type, flags, request, size) >= 0)
		nl_recvmsgs_default(socket);
	nl_socket_free(socket);
}

static int take_netdev(struct nl_msg *answer, void *netdev)
{
	parse_netdev(netdev, nlmsg_hdr(answer));
	return NL_STOP;
}

bool keel_netdev_query(struct keel_netdev *netdev, uint32_t ifindex)
{
	struct ifinfomsg header = { .ifi_index = (int)ifindex };

	*netdev = (struct keel_netdev){ 0 };
	ask(RTM_GETLINK, 0, &header, sizeof(header), take_netdev, netdev);
	return netdev->ifindex;
}

static int take_route(struct nl_msg *answer, void *argument)
{
	struct nlmsghdr *message = nlmsg_hdr(answer);
	const struct rtmsg *header = nlmsg_data(message);
	struct keel_route *route = argument;

	if (message->nlmsg_type == RTM_NEWROUTE && nlmsg_valid_hdr(message, sizeof(*header))) {
		route->type = header->rtm_type;
		read_attribute(message, sizeof(*header), RTA_GATEWAY, &route->next_hop,
			       sizeof(route->next_hop));
	}
	return NL_STOP;
}

bool keel_route_query(struct keel_route *route, uint32_t ifindex, in_addr_t source, in_addr_t dest)
{
	struct {
		struct rtmsg header;
		struct {
			struct nlattr header;
			uint32_t value;
		} attribute[3];
	} request = { { .rtm_family = AF_INET, .rtm_dst_len = 32, .rtm_src_len = 32 },
		      { { { sizeof(request.attribute[0]), RTA_DST }, dest },
			{ { sizeof(request.attribute[0]), RTA_SRC }, source },
			{ { sizeof(request.attribute[0]), RTA_OIF }, ifindex } } };

	*route = (struct keel_route){ RTN_UNSPEC, dest };
	ask(RTM_GETROUTE, 0, &request, sizeof(request), take_route, route);
	return route->type != RTN_UNSPEC;
}

static int take_neighbour(struct nl_msg *answer, void *argument)
{
	struct nlmsghdr *message = nlmsg_hdr(answer);
	const struct ndmsg *header = nlmsg_data(message);
	struct keel_neighbour *neighbour = argument;
	in_addr_t host;

	if (message->nlmsg_type != RTM_NEWNEIGH || !nlmsg_valid_hdr(message, sizeof(*header)) ||
	    (uint32_t)header->ndm_ifindex != neighbour->ifindex ||
	    !read_attribute(message, sizeof(*header), NDA_DST, &host, sizeof(host)) ||
	    host != neighbour->host)
		return NL_OK;
	neighbour->known =
		!(header->ndm_state & (NUD_INCOMPLETE | NUD_FAILED)) &&
		read_attribute(message, sizeof(*header), NDA_LLADDR, neighbour->mac, ETH_ALEN);
	neighbour->confirmed = neighbour->known && !(header->ndm_state & NUD_STALE);
	return NL_STOP;
}

void keel_neighbour_query(struct keel_neighbour *neighbour)
{
	struct ndmsg header = { .ndm_family = AF_INET };

	neighbour->known = false;
	neighbour->confirmed = false;
	/* Linux answers for a single one only from 5.0. */
	ask(RTM_GETNEIGH, NLM_F_DUMP, &header, sizeof(header), take_neighbour, neighbour);
}
