/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/address.h"

#include <arpa/inet.h>
#include <endian.h>
#include <infiniband/ib.h>
#include <netinet/ip.h>

enum {
	IPV4_OFFSET = 12
};

static const union ibv_gid any_ipv4 = { .raw = { [10] = 0xff, 0xff } };

bool sim_address_read(struct sim_address *address, const struct sockaddr *from)
{
	const struct sockaddr_in *in = (const void *)from;
	const struct sockaddr_in6 *in6 = (const void *)from;
	const struct sockaddr_ib *ib = (const void *)from;

	*address = (struct sim_address){ .family = from ? from->sa_family : AF_UNSPEC };
	if (!from)
		return false;
	switch (from->sa_family) {
	case AF_INET:
		address->host = any_ipv4;
		memcpy(address->host.raw + IPV4_OFFSET, &in->sin_addr, sizeof(in->sin_addr));
		address->port = ntohs(in->sin_port);
		return true;
	case AF_INET6:
		memcpy(&address->host, &in6->sin6_addr, sizeof(address->host));
		address->port = ntohs(in6->sin6_port);
		return true;
	case AF_IB:
		memcpy(&address->host, &ib->sib_addr, sizeof(address->host));
		address->port = (uint16_t)be64toh(ib->sib_sid);
		address->pkey = be16toh(ib->sib_pkey);
		return true;
	default:
		return false;
	}
}

socklen_t sim_address_write(struct sockaddr_storage *to, const struct sim_address *address,
			    enum rdma_port_space space)
{
	struct sockaddr_in *in = (void *)to;
	struct sockaddr_in6 *in6 = (void *)to;
	struct sockaddr_ib *ib = (void *)to;

	memset(to, 0, sizeof(*to));
	to->ss_family = address->family;
	switch (address->family) {
	case AF_INET:
		memcpy(&in->sin_addr, address->host.raw + IPV4_OFFSET, sizeof(in->sin_addr));
		in->sin_port = htons(address->port);
		return sizeof(*in);
	case AF_INET6:
		memcpy(&in6->sin6_addr, &address->host, sizeof(address->host));
		in6->sin6_port = htons(address->port);
		return sizeof(*in6);
	case AF_IB:
		memcpy(&ib->sib_addr, &address->host, sizeof(address->host));
		ib->sib_pkey = address->pkey ? htobe16(address->pkey) : 0xffff;
		ib->sib_sid = htobe64((uint64_t)space << 16 | address->port);
		ib->sib_sid_mask = ~0ULL;
		return sizeof(*ib);
	default:
		return 0;
	}
}

bool sim_address_is_in_space(const struct sockaddr *addr, enum rdma_port_space space, bool masked)
{
	const struct sockaddr_ib *ib = (const void *)addr;
	uint64_t mask = RDMA_IB_IP_PS_MASK;

	if (addr->sa_family != AF_IB)
		return true;
	if (masked)
		mask &= be64toh(ib->sib_sid_mask);
	return !((be64toh(ib->sib_sid) ^ (uint64_t)space << 16) & mask);
}

bool sim_address_parse(union ibv_gid *host, const char *text)
{
	*host = any_ipv4;
	return inet_pton(AF_INET, text, host->raw + IPV4_OFFSET) == 1 ||
	       inet_pton(AF_INET6, text, host->raw) == 1;
}

void sim_header_write(struct ibv_grh *grh, const union ibv_gid *source,
		      const struct ibv_global_route *route, size_t len)
{
	struct iphdr ip = { .version = 4,
			    .ihl = sizeof(ip) / 4,
			    .tot_len = htons(sizeof(ip) + len),
			    .ttl = route->hop_limit,
			    .protocol = IPPROTO_UDP };
	uint16_t words[sizeof(ip) / 2];
	uint32_t sum = 0;

	if (sim_ip_family(source) == AF_INET6) {
		*grh = (struct ibv_grh){ htonl(6U << 28),  htons(len), IPPROTO_UDP,
					 route->hop_limit, *source,    route->dgid };
		return;
	}
	memcpy(&ip.saddr, source->raw + IPV4_OFFSET, sizeof(ip.saddr));
	memcpy(&ip.daddr, route->dgid.raw + IPV4_OFFSET, sizeof(ip.daddr));
	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < sizeof(ip) / 2; i++)
		sum += words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	ip.check = (uint16_t) ~(sum + (sum >> 16));
	memset(grh, 0, sizeof(*grh));
	memcpy((char *)(grh + 1) - sizeof(ip), &ip, sizeof(ip));
}

void sim_header_read(const struct ibv_grh *grh, union ibv_gid *source, union ibv_gid *dest)
{
	struct iphdr ip;

	if (ntohl(grh->version_tclass_flow) >> 28 == 6) {
		*source = grh->sgid;
		*dest = grh->dgid;
		return;
	}
	memcpy(&ip, (const char *)(grh + 1) - sizeof(ip), sizeof(ip));
	*source = *dest = any_ipv4;
	memcpy(source->raw + IPV4_OFFSET, &ip.saddr, sizeof(ip.saddr));
	memcpy(dest->raw + IPV4_OFFSET, &ip.daddr, sizeof(ip.daddr));
}

int sim_ip_family(const union ibv_gid *host)
{
	return memcmp(host, &any_ipv4, IPV4_OFFSET) ? AF_INET6 : AF_INET;
}

bool sim_address_is_wildcard(const struct sim_address *address)
{
	return sim_gid_equal(&address->host, &any_ipv4) ||
	       sim_gid_equal(&address->host, &(union ibv_gid){ 0 });
}

bool sim_address_is_localhost(const struct sim_address *address)
{
	static const union ibv_gid ipv4 = { .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
	static const union ibv_gid ipv6 = { .raw = { [15] = 1 } };

	return sim_gid_equal(&address->host, &ipv4) || sim_gid_equal(&address->host, &ipv6);
}
