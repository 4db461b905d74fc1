/* SPDX-License-Identifier: BSD-2-Clause */
/* Byte by byte, as RFC 1071 defines it, so that it shares no trick with the code that it tests. */
#include "core/packet.h"

#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/ip.h>

enum {
	IPOIB_HEADER = 4,
	IP_HEADER = 20,
	IP_LENGTH = 2,
	IP_FRAGMENT = 6,
	IP_SUM = 10,
	IP_ADDRESSES = 8,
	UDP_HEADER = 8,
	UDP_LENGTH = 4,
	UDP_SUM = 6,
	TCP_HEADER = 20,
	TCP_SUM = 16,
	ALL_ONES = 0xffff,
};

static unsigned int get16(const uint8_t *field)
{
	return field[0] << 8 | field[1];
}

static void put16(uint8_t *field, unsigned int value)
{
	field[0] = value >> 8;
	field[1] = value;
}

static unsigned int add(unsigned int sum, const uint8_t *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		sum += i % 2 ? bytes[i] : bytes[i] << 8;
		if (sum > ALL_ONES)
			sum -= ALL_ONES;
	}
	return sum;
}

static size_t header_size(const uint8_t *ip)
{
	return (size_t)(ip[0] & 0xf) * 4;
}

static bool is_udp(struct sim_packet packet)
{
	return packet.ip[SIM_IP_PROTOCOL] == IPPROTO_UDP;
}

static size_t segment_header_size(struct sim_packet packet)
{
	return is_udp(packet) ? UDP_HEADER : TCP_HEADER;
}

static struct sim_packet locate(uint8_t *bytes, size_t len, size_t type_offset, size_t link_size)
{
	struct sim_packet packet;
	size_t size;

	if (len < link_size + IP_HEADER || get16(bytes + type_offset) != ETHERTYPE_IP)
		return (struct sim_packet){ 0 };
	packet = (struct sim_packet){ .ip = bytes + link_size, .room = len - link_size };
	size = header_size(packet.ip);
	if (packet.ip[0] >> 4 != IPVERSION || size < IP_HEADER || size > packet.room)
		return (struct sim_packet){ 0 };
	if ((is_udp(packet) || packet.ip[SIM_IP_PROTOCOL] == IPPROTO_TCP) &&
	    !(get16(packet.ip + IP_FRAGMENT) & IP_OFFMASK) &&
	    size + segment_header_size(packet) <= packet.room)
		packet.segment = packet.ip + size;
	return packet;
}

struct sim_packet sim_packet_in_frame(uint8_t *bytes, size_t len)
{
	return locate(bytes, len, offsetof(struct ether_header, ether_type), ETH_HLEN);
}

struct sim_packet sim_packet_in_datagram(uint8_t *bytes, size_t len)
{
	return locate(bytes, len, 0, IPOIB_HEADER);
}

/* 0 unless the whole segment is here. */
static size_t segment_size(struct sim_packet packet)
{
	size_t total = get16(packet.ip + IP_LENGTH), header = header_size(packet.ip);

	if (!packet.segment || (get16(packet.ip + IP_FRAGMENT) & IP_MF) || total > packet.room ||
	    total < header + segment_header_size(packet))
		return 0;
	return total - header;
}

static unsigned int sum_segment(struct sim_packet packet, size_t size)
{
	const uint8_t rest[] = { 0, packet.ip[SIM_IP_PROTOCOL], size >> 8, size };
	unsigned int pseudo =
		add(add(0, packet.ip + SIM_IP_SOURCE, IP_ADDRESSES), rest, sizeof(rest));

	return add(pseudo, packet.segment, size);
}

bool sim_packet_fill_sums(struct sim_packet packet)
{
	unsigned int sum;
	uint8_t *field;
	size_t size;

	if (!packet.ip)
		return false;
	put16(packet.ip + IP_SUM, 0);
	put16(packet.ip + IP_SUM, ALL_ONES - add(0, packet.ip, header_size(packet.ip)));
	size = segment_size(packet);
	if (!size)
		return true;
	field = packet.segment + (is_udp(packet) ? UDP_SUM : TCP_SUM);
	put16(field, 0);
	sum = ALL_ONES - sum_segment(packet, size);
	/* In UDP, 0 says that there is no sum. */
	put16(field, !sum && is_udp(packet) ? ALL_ONES : sum);
	return true;
}

bool sim_packet_verify(struct sim_packet packet)
{
	size_t size = packet.ip ? segment_size(packet) : 0;

	if (!size || header_size(packet.ip) != IP_HEADER ||
	    add(0, packet.ip, IP_HEADER) != ALL_ONES)
		return false;
	if (is_udp(packet) &&
	    (!get16(packet.segment + UDP_SUM) || get16(packet.segment + UDP_LENGTH) != size))
		return false;
	return sum_segment(packet, size) == ALL_ONES;
}
