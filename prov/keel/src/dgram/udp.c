/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Ordinary UDP over IPv4, on a raw-packet QP. A socket reserves the UDP port, a flow rule steers
 * its frames to the QP, and the kernel's routing and neighbour tables give the next hop.
 */
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <string.h>
#include <unistd.h>

#include "core/ep.h"
#include "core/hints.h"
#include "dgram/peer.h"
#include "nic/cause.h"
#include "nic/gids.h"
#include "nic/inline.h"
#include "nic/netlink.h"
#include "util/log.h"
#include "util/privilege.h"

enum {
	DISCARD_PORT = 9
};

struct udp {
	struct keel_dgram dgram;
	bool has_socket;
	int socket;		   /* reserves the UDP port, and triggers ARP */
	struct keel_netdev netdev; /* the port's own interface */
	struct ibv_flow *flow;	   /* NULL until enabled, or if steering has failed */
};

struct flow_rule {
	struct ibv_flow_attr attr;
	struct ibv_flow_spec_eth ethernet;
	struct ibv_flow_spec_ipv4 ip;
	struct ibv_flow_spec_tcp_udp udp;
};

static struct udp *udp_of(struct keel_dgram *dgram)
{
	return keel_container_of(dgram, struct udp, dgram);
}

/* Finds the port whose own interface has the address. A VLAN's frames would need a tag. */
static bool find_interface(struct ibv_context *context, const union keel_addr *addr, uint8_t *port,
			   struct keel_netdev *netdev)
{
	struct fi_keel_address wanted = keel_gid_of_addr(addr, FI_KEEL_GID_NONE);
	const struct keel_gid *own = NULL;
	struct keel_gids gids;
	bool found = false;

	keel_gids_read(&gids, context);
	for (size_t i = 0; i < gids.count && !found; i++) {
		const struct keel_gid *gid = &gids.gid[i];

		own = gid->index ? own : gid;
		*port = gid->port;
		found = own && own->port == gid->port &&
			own->address.ifindex == gid->address.ifindex &&
			!memcmp(gid->address.raw, wanted.raw, sizeof(wanted.raw)) &&
			keel_netdev_query(netdev, gid->address.ifindex);
	}
	keel_gids_free(&gids);
	return found;
}

static size_t ip_mtu(const struct keel_netdev *netdev)
{
	return keel_min(keel_max(netdev->mtu, KEEL_IP_UDP_HEADERS), IP_MAXPACKET);
}

static void close_socket(struct udp *udp)
{
	if (udp->has_socket)
		close(udp->socket);
	udp->has_socket = false;
}

/* The socket is never read, so it gets the smallest receive buffer. */
static int reserve_port(struct udp *udp, union keel_addr *addr)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), ret;
	socklen_t len = sizeof(addr->in);

	if (fd < 0)
		return keel_errno();
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 0 }, sizeof(int)) ||
	    bind(fd, &addr->sa, len) || getsockname(fd, &addr->sa, &len)) {
		ret = keel_errno();
		close(fd);
		return ret;
	}
	close_socket(udp);
	udp->socket = fd;
	udp->has_socket = true;
	return 0;
}

static int bind_address(struct keel_dgram *dgram, const void *bytes, size_t len)
{
	const struct ibv_port_attr ethernet = { .link_layer = IBV_LINK_LAYER_ETHERNET };
	struct keel_nic *nic = &dgram->ep.worker->nic;
	struct udp *udp = udp_of(dgram);
	struct keel_netdev netdev;
	union keel_addr addr;
	uint8_t port;
	int ret = keel_ep_choose_address(&dgram->ep, bytes, len, &addr);

	if (ret || (udp->has_socket && keel_addr_same_host(&addr, &dgram->local.addr) &&
		    addr.in.sin_port == dgram->local.addr.in.sin_port))
		return ret;
	if (addr.sa.sa_family != AF_INET || !find_interface(nic->context, &addr, &port, &netdev))
		ret = -FI_EADDRNOTAVAIL;
	else
		ret = reserve_port(udp, &addr);
	if (ret) {
		keel_ep_explain_bind(&dgram->ep, &addr, ret);
		return ret;
	}
	udp->netdev = netdev;
	dgram->local.addr = addr;
	dgram->local.port = port;
	dgram->local.mtu = ETH_HLEN + ip_mtu(&netdev);
	dgram->local.can_offload =
		keel_nic_caps_offload_sums(&nic->caps, IBV_QPT_RAW_PACKET, &ethernet);
	return 0;
}

static int prepare(struct keel_dgram *dgram)
{
	struct udp *udp = udp_of(dgram);
	struct keel_netdev netdev;

	if (keel_netdev_query(&netdev, udp->netdev.ifindex))
		udp->netdev = netdev;
	dgram->local.self.host = dgram->local.addr.in.sin_addr.s_addr;
	dgram->local.self.port = dgram->local.addr.in.sin_port;
	memcpy(dgram->local.self.mac, udp->netdev.mac, ETH_ALEN);
	return 0;
}

static void stop_steering(struct udp *udp)
{
	if (udp->flow)
		ibv_destroy_flow(udp->flow);
	udp->flow = NULL;
}

static int steer(struct keel_dgram *dgram)
{
	struct flow_rule rule = {
		.attr = { .type = IBV_FLOW_ATTR_NORMAL,
			  .size = sizeof(rule),
			  .num_of_specs = 3,
			  .port = dgram->local.port },
		.ethernet = { .type = IBV_FLOW_SPEC_ETH, .size = sizeof(rule.ethernet) },
		.ip = { IBV_FLOW_SPEC_IPV4, sizeof(rule.ip), .val.dst_ip = dgram->local.self.host,
			.mask.dst_ip = UINT32_MAX },
		.udp = { IBV_FLOW_SPEC_UDP, sizeof(rule.udp),
			 .val.dst_port = dgram->local.self.port, .mask.dst_port = UINT16_MAX },
	};
	struct udp *udp = udp_of(dgram);
	int ret;

	memcpy(rule.ethernet.val.dst_mac, dgram->local.self.mac, ETH_ALEN);
	memset(rule.ethernet.mask.dst_mac, 0xff, ETH_ALEN);
	stop_steering(udp);
	udp->flow = ibv_create_flow(dgram->hw.qp.verbs, &rule.attr);
	if (udp->flow)
		return 0;
	ret = keel_errno();
	keel_warn(EP_CTRL,
		  "%s: cannot steer the frames for %s: %s; check CAP_NET_RAW, and that the "
		  "driver's flow steering is on",
		  dgram->ep.worker->nic.caps.name, keel_addr_text(&dgram->local.addr).text,
		  fi_strerror(-ret));
	return ret;
}

static void stop(struct keel_dgram *dgram)
{
	stop_steering(udp_of(dgram));
	close_socket(udp_of(dgram));
}

/* A change of MAC always changes a GID too. */
static void gids_moved(struct keel_dgram *dgram)
{
	struct keel_frame_end before = dgram->local.self;

	prepare(dgram);
	if (!udp_of(dgram)->flow || memcmp(before.mac, dgram->local.self.mac, ETH_ALEN) != 0)
		steer(dgram);
}

/* The kernel asks for a neighbour's MAC only when it has something to send there. */
static bool find_neighbour(struct udp *udp, in_addr_t host, uint8_t mac[ETH_ALEN])
{
	const union keel_addr discard = { .in = { .sin_family = AF_INET,
						  .sin_port = htons(DISCARD_PORT),
						  .sin_addr.s_addr = host } };
	struct keel_neighbour neighbour = { .ifindex = udp->netdev.ifindex, .host = host };

	keel_neighbour_query(&neighbour);
	if (!neighbour.confirmed)
		sendto(udp->socket, "", 0, MSG_DONTROUTE, &discard.sa, sizeof(discard.in));
	if (neighbour.known)
		memcpy(mac, neighbour.mac, ETH_ALEN);
	return neighbour.known;
}

static bool find_mac(struct udp *udp, in_addr_t dest, uint8_t mac[ETH_ALEN])
{
	const uint8_t *bytes = (const uint8_t *)&dest;
	struct keel_route route;

	if (!keel_route_query(&route, udp->netdev.ifindex, udp->dgram.local.self.host, dest))
		return false;
	switch (route.type) {
	case RTN_UNICAST:
		return find_neighbour(udp, route.next_hop, mac);
	case RTN_LOCAL:
		memcpy(mac, udp->dgram.local.self.mac, ETH_ALEN);
		return true;
	case RTN_BROADCAST:
		memset(mac, 0xff, ETH_ALEN);
		return true;
	case RTN_MULTICAST:
		memcpy(mac, (uint8_t[]){ 0x01, 0x00, 0x5e, bytes[1] & 0x7f, bytes[2], bytes[3] },
		       ETH_ALEN);
		return true;
	default:
		return false;
	}
}

static void resolve(struct keel_dgram_peer *peer)
{
	peer->route.end.host = peer->addr.in.sin_addr.s_addr;
	peer->route.end.port = peer->addr.in.sin_port;
	peer->route.max_payload = peer->dgram->max_payload;
	if (find_mac(udp_of(peer->dgram), peer->route.end.host, peer->route.end.mac))
		keel_dgram_peer_resolved(peer);
	else
		keel_dgram_peer_unresolved(peer, KEEL_CAUSE_NO_ROUTE);
}

/* An attempt is over when resolve() returns, and a route is only a MAC. */
static void release_nothing(struct keel_dgram_peer *peer)
{
}

static bool find_sender(struct keel_dgram *dgram, const struct ibv_wc *wc, const void *grh,
			const struct keel_frame *frame, union keel_addr *sender)
{
	if (frame->verdict == FI_KEEL_BAD_IP_HEADER)
		return false;
	sender->in =
		(struct sockaddr_in){ AF_INET, frame->source.port, { frame->source.host }, { 0 } };
	return true;
}

static const struct keel_dgram_transport transport = {
	.qp_type = IBV_QPT_RAW_PACKET,
	.framing = KEEL_FRAMING_ETHERNET,
	.size = sizeof(struct udp),
	.peer_size = sizeof(struct keel_dgram_peer),
	.renewals_per_second = 64,
	.bind = bind_address,
	.prepare = prepare,
	.start = steer,
	.stop = stop,
	.gids_moved = gids_moved,
	.resolve = resolve,
	.cancel_resolve = release_nothing,
	.drop_route = release_nothing,
	.find_sender = find_sender,
};

static bool could_be_offered(const struct keel_port_addr *port_addr, struct keel_refusal *why)
{
	if (!keel_nic_caps_have_raw_packets(&port_addr->caps) ||
	    port_addr->port_attr.link_layer != IBV_LINK_LAYER_ETHERNET)
		return keel_refuse(why, "the port has no raw-packet QPs with flow steering");
	if (port_addr->addr.sa.sa_family != AF_INET)
		return keel_refuse(why, "the UDP domain is for IPv4");
	return keel_is_capable(CAP_NET_RAW) || keel_refuse(why, "the process lacks CAP_NET_RAW");
}

static void describe(struct fi_info *info, const struct keel_port_addr *port_addr)
{
	struct keel_netdev netdev = { 0 };
	struct keel_refusal why;

	if (could_be_offered(port_addr, &why))
		keel_netdev_query(&netdev, if_nametoindex(port_addr->interface));
	keel_dgram_describe(info, port_addr, ip_mtu(&netdev) - KEEL_IP_UDP_HEADERS);
	info->ep_attr->protocol = FI_PROTO_UDP;
}

/* In a user namespace CAP_NET_RAW may not be enough, so this tries to create a QP. */
static bool is_offered(const struct keel_port_addr *port_addr, struct keel_refusal *why)
{
	struct ibv_context *context;
	struct keel_netdev netdev;
	uint32_t unused;
	bool found;
	uint8_t port;
	int ret;

	if (!could_be_offered(port_addr, why))
		return false;
	ret = keel_context_open(&context, port_addr->caps.name);
	if (ret)
		return keel_refuse(why, "the device cannot be opened: %s", fi_strerror(-ret));
	found = find_interface(context, &port_addr->addr, &port, &netdev);
	ret = found ? keel_inline_probe(context, &port_addr->caps, IBV_QPT_RAW_PACKET, 0, &unused)
		    : 0;
	ibv_close_device(context);
	if (!found)
		return keel_refuse(why, "the address is not on the port's own interface");
	return !ret || keel_refuse(why, "a raw-packet QP is refused: %s", fi_strerror(-ret));
}

static int open_ep(struct keel_domain *domain, const struct fi_info *info, struct fid_ep **fid,
		   void *context)
{
	return keel_dgram_open(domain, info, &transport, fid, context);
}

const struct keel_kind keel_udp_kind = {
	.type = FI_EP_DGRAM,
	.on_raw_packets = true,
	.default_tx_size = KEEL_DGRAM_DEFAULT_DEPTH,
	.default_rx_size = KEEL_DGRAM_DEFAULT_DEPTH,
	.default_inject_size = KEEL_DGRAM_INJECT_SIZE,
	.describe = describe,
	.is_offered = is_offered,
	.open_ep = open_ep,
};
