/* SPDX-License-Identifier: BSD-2-Clause */
#include "packet.h"

#include <arpa/inet.h>

const uint8_t sample[SAMPLE_SIZE] = { 0x45, 0x00, 0x00, 0x21, 0x1e, 0xe2, 0x40, 0x00, 0x40,
				      0x11, 0x97, 0xe6, 0xc0, 0x00, 0x02, 0x01, 0xc0, 0x00,
				      0x02, 0x02, 0x0f, 0xa0, 0x00, 0x07, 0x00, 0x0d, 0x28,
				      0x57, 0x68, 0x65, 0x6c, 0x6c, 0x6f };

static void write_mac(uint8_t *mac, int device)
{
	memcpy(mac, (uint8_t[]){ 0x02, 0x42, 0, 0, device, PORT }, ETH_ALEN);
}

struct rule sample_rule(int device)
{
	struct rule rule = {
		.attr = { .size = sizeof(rule), .priority = 1, .num_of_specs = 3, .port = PORT },
		.ethernet = { .type = IBV_FLOW_SPEC_ETH, .size = sizeof(rule.ethernet) },
		.ip = { IBV_FLOW_SPEC_IPV4, sizeof(rule.ip), .val.dst_ip = inet_addr("192.0.2.2"),
			.mask.dst_ip = UINT32_MAX },
		.udp = { IBV_FLOW_SPEC_UDP, sizeof(rule.udp), .val.dst_port = htons(SAMPLE_PORT),
			 .mask.dst_port = UINT16_MAX },
	};

	write_mac(rule.ethernet.val.dst_mac, device);
	memset(rule.ethernet.mask.dst_mac, 0xff, ETH_ALEN);
	return rule;
}

static void open_ends(struct link *link, struct shape shape, int to, size_t header_size)
{
	*link = (struct link){ .header_size = header_size };
	end_open(&link->from, shape);
	shape.device = to;
	end_open(&link->to, shape);
	pair_connect(&link->from, &link->to);
	link->sent = link->from.buffer + header_size;
	link->received = link->to.buffer + header_size + (shape.raw ? 0 : sizeof(struct ibv_grh));
	memcpy(link->sent, sample, sizeof(sample));
}

void link_open_raw(struct link *link, int from, int to)
{
	struct ether_header header = { .ether_type = htons(ETHERTYPE_IP) };
	struct rule rule = sample_rule(to);

	open_ends(link, (struct shape){ .device = from, .raw = true }, to, sizeof(header));
	write_mac(header.ether_dhost, to);
	write_mac(header.ether_shost, from);
	memcpy(link->from.buffer, &header, sizeof(header));
	link->flow = ibv_create_flow(link->to.qp, &rule.attr);
	require(link->flow);
}

void link_open_ud(struct link *link, int from, int to)
{
	struct ibv_port_attr port;

	open_ends(link, (struct shape){ .device = from, .datagram = true }, to, IPOIB_HEADER);
	link->from.buffer[0] = ETHERTYPE_IP >> 8;
	must(ibv_query_port(link->to.context, PORT, &port));
	if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
		link->ah = end_create_ah(&link->from, IPV4_GID, link->from.remote.gid);
	else
		link->ah = ibv_create_ah(
			link->from.pd, &(struct ibv_ah_attr){ .dlid = port.lid, .port_num = PORT });
	require(link->ah);
}

int link_post(struct link *link, uint32_t size, unsigned int flags)
{
	struct work work;

	prepare(&work, &link->from, IBV_WR_SEND, link->header_size + size);
	work.wr.send_flags |= flags;
	work.wr.wr.ud.ah = link->ah;
	work.wr.wr.ud.remote_qpn = link->to.qp->qp_num;
	work.wr.wr.ud.remote_qkey = QKEY;
	return post(&link->from, &work);
}

struct ibv_wc link_carry(struct link *link, uint32_t size, unsigned int flags)
{
	must(post_receive(&link->to, 0));
	must(link_post(link, size, flags));
	expect_success(&link->from);
	return expect_success(&link->to);
}
