/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/frame.h"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>

#include "dgram/checksum.h"
#include "util/iov.h"

#define GOOD_SUM 0xffff

/* The state of one keel_frame_read(). */
struct parser {
	enum keel_framing framing;
	const struct iovec *iov;
	size_t count, len; /* segments in `iov`, and bytes in the frame */
	bool verified;	   /* by the adapter */
	struct iphdr ip;
	struct keel_frame frame; /* the result so far */
};

static const uint8_t ipoib_header[KEEL_FRAMING_IPOIB] = { ETHERTYPE_IP >> 8, ETHERTYPE_IP & 0xff };

static uint16_t sum_pseudo_header(const struct iphdr *ip, uint16_t udp_len_be)
{
	return keel_sum_fold((uint64_t)ip->saddr + ip->daddr + htons(IPPROTO_UDP) + udp_len_be);
}

void keel_frame_write(void *header, enum keel_framing framing, const struct keel_frame_end *from,
		      const struct keel_frame_end *to, const struct iovec *payload, size_t count,
		      size_t len)
{
	struct udphdr udp = { .source = from->port,
			      .dest = to->port,
			      .len = htons(sizeof(udp) + len) };
	struct iphdr ip = { .version = IPVERSION,
			    .ihl = sizeof(ip) / 4,
			    .tot_len = htons(KEEL_IP_UDP_HEADERS + len),
			    .frag_off = htons(IP_DF),
			    .ttl = IPDEFTTL,
			    .protocol = IPPROTO_UDP,
			    .saddr = from->host,
			    .daddr = to->host };
	struct ether_header ethernet = { .ether_type = htons(ETHERTYPE_IP) };

	/* An adapter expects the pseudo-header's sum here, as Linux gives it. */
	udp.check = sum_pseudo_header(&ip, udp.len);
	if (payload) {
		ip.check = ~keel_sum(&ip, sizeof(ip));
		udp.check = ~keel_sum_fold((uint64_t)keel_sum(&udp, sizeof(udp)) +
					   keel_sum_vector(payload, count, 0, len));
		/* 0 would mean that there is no checksum. */
		udp.check = udp.check ? udp.check : GOOD_SUM;
	}
	memcpy(ethernet.ether_dhost, to->mac, ETH_ALEN);
	memcpy(ethernet.ether_shost, from->mac, ETH_ALEN);
	memcpy(header, framing == KEEL_FRAMING_ETHERNET ? (const void *)&ethernet : ipoib_header,
	       framing);
	memcpy((char *)header + framing, &ip, sizeof(ip));
	memcpy((char *)header + framing + sizeof(ip), &udp, sizeof(udp));
}

static uint16_t sum_part(const struct parser *parser, size_t offset, size_t len)
{
	return keel_sum_vector(parser->iov, parser->count, offset, len);
}

static bool is_ipv4(const struct parser *parser)
{
	uint8_t link[KEEL_FRAMING_ETHERNET] = { 0 };

	keel_iov_gather(link, parser->iov, parser->count, 0, parser->framing);
	if (parser->framing == KEEL_FRAMING_IPOIB)
		return !memcmp(link, ipoib_header, sizeof(ipoib_header));
	return !memcmp(link + offsetof(struct ether_header, ether_type), ipoib_header,
		       sizeof(uint16_t));
}

static bool has_good_ip_header(struct parser *parser)
{
	const struct iphdr *ip = &parser->ip;
	size_t size = (size_t)ip->ihl * 4;

	if (ip->version != IPVERSION || size < sizeof(*ip) || size > parser->len - parser->framing)
		return false;
	if (!parser->verified && sum_part(parser, parser->framing, size) != GOOD_SUM)
		return false;
	/* A later fragment may hold less than a UDP header. */
	parser->frame.wrong_length = ntohs(ip->tot_len) < size + sizeof(struct udphdr) &&
				     !(ntohs(ip->frag_off) & IP_OFFMASK);
	return !parser->frame.wrong_length;
}

static enum keel_frame_status classify_packet(const struct parser *parser)
{
	if (ntohs(parser->ip.frag_off) & (IP_MF | IP_OFFMASK))
		return KEEL_FRAME_FRAGMENT;
	if (ntohs(parser->ip.tot_len) > parser->len - parser->framing)
		return KEEL_FRAME_TRUNCATED;
	return parser->ip.protocol == IPPROTO_UDP ? KEEL_FRAME_CHECKED : KEEL_FRAME_FOREIGN;
}

static enum fi_keel_verdict check_udp(const struct parser *parser, const struct udphdr *udp,
				      size_t offset)
{
	if (parser->frame.wrong_length)
		return FI_KEEL_BAD_UDP_SUM;
	/* On UD the sender is keel, which always sends a checksum. */
	if (!udp->check)
		return parser->framing == KEEL_FRAMING_ETHERNET ? FI_KEEL_NO_SUM_SENT
								: FI_KEEL_BAD_UDP_SUM;
	if (parser->verified)
		return FI_KEEL_VERIFIED_BY_ADAPTER;
	return keel_sum_fold((uint64_t)sum_pseudo_header(&parser->ip, udp->len) +
			     sum_part(parser, offset, ntohs(udp->len))) == GOOD_SUM
		       ? FI_KEEL_VERIFIED_IN_SOFTWARE
		       : FI_KEEL_BAD_UDP_SUM;
}

static void read_udp(struct parser *parser, const struct keel_frame_end *self)
{
	size_t ip_size = (size_t)parser->ip.ihl * 4, offset = parser->framing + ip_size;
	size_t room = ntohs(parser->ip.tot_len) - ip_size, udp_len;
	struct keel_frame *frame = &parser->frame;
	struct udphdr udp;

	keel_iov_gather(&udp, parser->iov, parser->count, offset, sizeof(udp));
	/* An adapter may steer more frames here than the flow rule asked for. */
	if (parser->framing == KEEL_FRAMING_ETHERNET &&
	    (parser->ip.daddr != self->host || udp.dest != self->port)) {
		frame->status = KEEL_FRAME_FOREIGN;
		return;
	}
	udp_len = ntohs(udp.len);
	frame->wrong_length = udp_len < sizeof(udp) || udp_len > room ||
			      (udp_len < room && parser->framing == KEEL_FRAMING_IPOIB);
	frame->has_options = ip_size > sizeof(parser->ip);
	frame->offset = offset + sizeof(udp);
	frame->len = (frame->wrong_length ? room : udp_len) - sizeof(udp);
	frame->source.host = parser->ip.saddr;
	frame->source.port = udp.source;
	frame->verdict = check_udp(parser, &udp, offset);
}

struct keel_frame keel_frame_read(enum keel_framing framing, const struct keel_frame_end *self,
				  const struct iovec *iov, size_t count, size_t len, bool verified)
{
	struct parser parser = { framing, iov, count, len, .verified = verified };
	size_t header_size = keel_frame_header_size(framing);

	if (len < header_size)
		return (struct keel_frame){ .status = KEEL_FRAME_TRUNCATED };
	parser.frame = (struct keel_frame){ .verdict = FI_KEEL_BAD_IP_HEADER,
					    .offset = header_size,
					    .len = len - header_size };
	/* On UD only IPv4 is sent, so any other type is corruption. */
	if (!is_ipv4(&parser))
		return framing == KEEL_FRAMING_IPOIB
			       ? parser.frame
			       : (struct keel_frame){ .status = KEEL_FRAME_FOREIGN };
	keel_iov_gather(&parser.ip, iov, count, framing, sizeof(parser.ip));
	if (!has_good_ip_header(&parser))
		return parser.frame;
	parser.frame.status = classify_packet(&parser);
	if (parser.frame.status == KEEL_FRAME_CHECKED)
		read_udp(&parser, self);
	return parser.frame;
}
