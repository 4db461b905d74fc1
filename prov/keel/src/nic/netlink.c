/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/netlink.h"

#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <string.h>

#include "util/log.h"

/* IFF_LOWER_UP. The header that has it clashes with <net/if.h>. */
#define FLAG_CARRIER (1U << 16)

enum {
	/* A link's message can be longer than a page, and libnl would peek at each to find out. */
	MESSAGE_ROOM = 32768,
	/* So that a storm of messages does not keep the control thread. */
	MESSAGES_PER_DRAIN = 4096,
};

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
	attribute = nlmsg_find_attr(message, sizeof(*link), IFLA_ADDRESS);
	if (attribute && nla_len(attribute) == sizeof(netdev->mac))
		nla_memcpy(netdev->mac, attribute, sizeof(netdev->mac));
	attribute = nlmsg_find_attr(message, sizeof(*link), IFLA_CARRIER_DOWN_COUNT);
	if (attribute)
		nla_memcpy(&netdev->carrier_losses, attribute, sizeof(netdev->carrier_losses));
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

void keel_netlink_close(struct nl_sock *socket)
{
	nl_socket_free(socket);
}

int keel_netlink_fd(const struct nl_sock *socket)
{
	return nl_socket_get_fd(socket);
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

static int take_answer(struct nl_msg *answer, void *netdev)
{
	parse_netdev(netdev, nlmsg_hdr(answer));
	return NL_STOP;
}

bool keel_netdev_query(struct keel_netdev *netdev, uint32_t ifindex)
{
	struct ifinfomsg request = { .ifi_index = (int)ifindex };
	struct nl_sock *socket;

	*netdev = (struct keel_netdev){ 0 };
	if (!open_socket(&socket, take_answer, netdev) &&
	    nl_send_simple(socket, RTM_GETLINK, 0, &request, sizeof(request)) >= 0)
		nl_recvmsgs_default(socket);
	nl_socket_free(socket);
	return netdev->ifindex;
}
