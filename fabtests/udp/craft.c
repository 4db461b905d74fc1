/* SPDX-License-Identifier: BSD-2-Clause */
#include "craft.h"

#include <netinet/ether.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

static uint32_t add(uint32_t sum, const void *data, size_t len)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < len; i++)
		sum += bytes[i] * (i % 2 ? 1 : 256);
	return sum;
}

/* From 1 to 0xffff, which is a right sum for IP and for UDP. */
static uint16_t complement(uint32_t sum)
{
	return htons(UINT16_MAX - sum % UINT16_MAX);
}

static struct udphdr udp_header(struct talk talk, struct buffer payload, struct flaws flaws)
{
	struct sockaddr_in from = inet_of(talk.far.name), to = inet_of(talk.name);
	uint16_t len = sizeof(struct udphdr) + payload.len + flaws.udp_length;
	struct udphdr udp = { .source = from.sin_port, .dest = to.sin_port, .len = htons(len) };
	uint32_t sum = IPPROTO_UDP + len;

	sum = add(sum, &from.sin_addr, sizeof(from.sin_addr));
	sum = add(sum, &to.sin_addr, sizeof(to.sin_addr));
	sum = add(sum, &udp, sizeof(udp));
	sum = add(sum, payload.data, MIN(payload.len, payload.len + flaws.udp_length));
	/* A flip that left 0 would say that there is no sum. */
	udp.check =
		complement(sum) == flaws.udp_sum ? ~flaws.udp_sum : complement(sum) ^ flaws.udp_sum;
	if (flaws.no_sum)
		udp.check = 0;
	return udp;
}

void even_out_sum(struct talk talk, struct buffer payload)
{
	struct udphdr udp;

	memset(payload.data, 0, sizeof(udp.check));
	udp = udp_header(talk, payload, (struct flaws){ 0 });
	memcpy(payload.data, &udp.check, sizeof(udp.check));
}

void send_crafted(struct talk talk, struct buffer payload, struct flaws flaws)
{
	struct ether_header ethernet = { .ether_type = htons(ETHERTYPE_IP) };
	struct udphdr udp = udp_header(talk, payload, flaws);
	size_t ip_size = sizeof(struct iphdr) + flaws.options;
	size_t len = ip_size + sizeof(udp) + payload.len;
	struct iphdr header = { .version = IPVERSION,
				.ihl = ip_size / 4,
				.tot_len = htons(len + flaws.ip_length),
				.frag_off = htons(flaws.fragment),
				.ttl = IPDEFTTL,
				.protocol = IPPROTO_UDP,
				.saddr = inet_of(talk.far.name).sin_addr.s_addr,
				.daddr = inet_of(talk.name).sin_addr.s_addr };
	uint8_t frame[ETH_FRAME_LEN], *packet = frame + ETH_HLEN;
	/* Closing a packet socket takes milliseconds, so one serves the whole test. */
	static int wire;

	wire = wire ? wire : wire_open();
	require(len + flaws.trailer <= ETH_DATA_LEN);
	/* What is not written over serves as the options and as the trailer. */
	memset(frame, IPOPT_NOP, sizeof(frame));
	ether_aton_r(NEAR_MAC, (struct ether_addr *)ethernet.ether_dhost);
	ether_aton_r(FAR_MAC, (struct ether_addr *)ethernet.ether_shost);
	memcpy(frame, &ethernet, sizeof(ethernet));
	memcpy(packet, &header, sizeof(header));
	header.check = complement(add(0, packet, ip_size)) ^ flaws.ip_sum;
	memcpy(packet, &header, sizeof(header));
	memcpy(packet + ip_size, &udp, sizeof(udp));
	memcpy(packet + ip_size + sizeof(udp), payload.data, payload.len);
	len += ETH_HLEN + flaws.trailer - flaws.cut;
	require_eq(send(wire, frame, len, 0), len);
}
