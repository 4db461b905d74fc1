/* SPDX-License-Identifier: BSD-2-Clause */
#include "util/addr.h"

#include <arpa/inet.h>
#include <endian.h>
#include <netdb.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/hash.h"

/* rdma_cm's TCP port space, as an InfiniBand service id whose low 16 bits are the port. */
#define IB_SERVICE_TCP 0x0000000001060000ULL
#define IB_SERVICE_PORT_MASK 0xffffULL
#define IB_DEFAULT_PKEY 0xffff

static const struct family {
	int family;
	uint32_t format;
	size_t size;
	size_t host_offset, host_size;
	const char *scheme;
} families[] = {
	{ AF_INET, FI_SOCKADDR_IN, sizeof(struct sockaddr_in),
	  offsetof(struct sockaddr_in, sin_addr), 4, "fi_sockaddr_in://" },
	{ AF_INET6, FI_SOCKADDR_IN6, sizeof(struct sockaddr_in6),
	  offsetof(struct sockaddr_in6, sin6_addr), 16, "fi_sockaddr_in6://" },
	{ AF_IB, FI_SOCKADDR_IB, sizeof(struct sockaddr_ib), offsetof(struct sockaddr_ib, sib_addr),
	  16, "fi_sockaddr_ib://" },
	{ AF_UNSPEC, FI_FORMAT_UNSPEC, 0, 0, 0, "fi_sockaddr://" },
};

static const struct family *find_family(int family)
{
	const struct family *entry = families;

	while (entry->size && entry->family != family)
		entry++;
	return entry;
}

size_t keel_family_size(int family)
{
	return find_family(family)->size;
}

uint32_t keel_family_to_format(int family)
{
	return find_family(family)->format;
}

int keel_format_to_family(uint32_t format)
{
	const struct family *entry = families;

	while (entry->size && entry->format != format)
		entry++;
	return entry->family;
}

bool keel_addr_import(union keel_addr *addr, const void *bytes, size_t len)
{
	sa_family_t family;
	size_t size;

	if (!bytes || len < sizeof(family))
		return false;
	memcpy(&family, bytes, sizeof(family));
	size = keel_family_size(family);
	if (!size || len < size)
		return false;
	memset(addr, 0, sizeof(*addr));
	memcpy(addr, bytes, size);
	return true;
}

int keel_addr_export(const union keel_addr *addr, void *bytes, size_t *len)
{
	size_t size = keel_family_size(addr->sa.sa_family), room;

	if (!len)
		return -FI_EINVAL;
	room = bytes ? *len : 0;
	if (room)
		memcpy(bytes, addr, keel_min(size, room));
	*len = size;
	return room < size ? -FI_ETOOSMALL : 0;
}

int keel_addr_store(const union keel_addr *addr, void **bytes, size_t *len)
{
	union keel_addr *copy = malloc(sizeof(*copy));

	if (!copy)
		return -FI_ENOMEM;
	*copy = *addr;
	free(*bytes);
	*bytes = copy;
	*len = keel_family_size(addr->sa.sa_family);
	return 0;
}

struct keel_name keel_addr_name(const union keel_addr *addr)
{
	const struct family *family = find_family(addr->sa.sa_family);
	struct keel_name name = { 0 };

	memcpy(name.host, (const char *)addr + family->host_offset, family->host_size);
	if (family->family == AF_IB)
		name.port = be64toh(addr->ib.sib_sid) & IB_SERVICE_PORT_MASK;
	else
		name.port = ntohs(addr->in.sin_port); /* IPv6 has it in the same place */
	return name;
}

void keel_addr_set_port(union keel_addr *addr, uint16_t port)
{
	if (addr->sa.sa_family == AF_IB) {
		addr->ib.sib_sid = htobe64(IB_SERVICE_TCP | port);
		addr->ib.sib_sid_mask = htobe64(port ? ~0ULL : ~IB_SERVICE_PORT_MASK);
	} else {
		addr->in.sin_port = htons(port);
	}
}

void keel_addr_rename(union keel_addr *addr, const struct keel_name *name)
{
	const struct family *family = find_family(addr->sa.sa_family);

	memcpy((char *)addr + family->host_offset, name->host, family->host_size);
	keel_addr_set_port(addr, name->port);
}

void keel_addr_from_gid(union keel_addr *addr, const void *gid, uint16_t pkey_be)
{
	memset(addr, 0, sizeof(*addr));
	addr->ib.sib_family = AF_IB;
	addr->ib.sib_pkey = pkey_be;
	memcpy(&addr->ib.sib_addr, gid, sizeof(addr->ib.sib_addr));
	keel_addr_set_port(addr, 0);
}

bool keel_addr_is_wildcard(const union keel_addr *addr)
{
	const union keel_addr any = { .ib.sib_family = addr->sa.sa_family };

	return keel_addr_same_host(addr, &any);
}

bool keel_addr_is_loopback(const union keel_addr *addr)
{
	if (addr->sa.sa_family == AF_INET)
		return ntohl(addr->in.sin_addr.s_addr) >> 16 == INADDR_LOOPBACK >> 16;
	return addr->sa.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&addr->in6.sin6_addr);
}

void keel_addr_make_loopback(union keel_addr *addr)
{
	if (addr->sa.sa_family == AF_INET)
		addr->in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		addr->in6.sin6_addr = in6addr_loopback;
}

union keel_addr keel_addr_unless_loopback(const union keel_addr *addr, const union keel_addr *own)
{
	union keel_addr result = *addr;

	if (keel_addr_is_loopback(addr)) {
		result = *own;
		keel_addr_set_port(&result, keel_addr_name(addr).port);
	}
	return result;
}

bool keel_addr_is_link_local(const union keel_addr *addr)
{
	return addr->sa.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&addr->in6.sin6_addr);
}

bool keel_addr_same_prefix(const union keel_addr *a, const union keel_addr *b, unsigned int bits)
{
	struct keel_name first = keel_addr_name(a), second = keel_addr_name(b);
	unsigned int bytes = bits / 8, rest = bits % 8;

	return a->sa.sa_family == b->sa.sa_family && !memcmp(first.host, second.host, bytes) &&
	       (!rest || !((first.host[bytes] ^ second.host[bytes]) >> (8 - rest)));
}

bool keel_addr_same_host(const union keel_addr *a, const union keel_addr *b)
{
	return keel_addr_same_prefix(a, b, 128);
}

bool keel_addr_is_routed(const union keel_addr *from, const union keel_addr *to)
{
	socklen_t size = keel_family_size(from->sa.sa_family);
	union keel_addr source = *from, dest = *to;
	bool routed;
	int fd;

	/* If the lookup is impossible, assume that there is a route. */
	if (keel_addr_is_link_local(from) && !from->in6.sin6_scope_id)
		return true;
	fd = socket(from->sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return true;
	keel_addr_set_port(&source, 0);
	if (keel_addr_is_link_local(to))
		dest.in6.sin6_scope_id = source.in6.sin6_scope_id;
	routed = (keel_addr_is_link_local(to) && !dest.in6.sin6_scope_id) ||
		 (!bind(fd, &source.sa, size) && !connect(fd, &dest.sa, size));
	close(fd);
	return routed;
}

int keel_addr_rank(const union keel_addr *addr)
{
	if (addr->sa.sa_family == AF_INET)
		return 0;
	if (addr->sa.sa_family == AF_IB)
		return 2;
	return keel_addr_is_link_local(addr) ? 3 : 1;
}

int keel_name_compare(const struct keel_name *a, const struct keel_name *b)
{
	int order = memcmp(a->host, b->host, sizeof(a->host));

	return order ? order : a->port - b->port;
}

uint64_t keel_name_hash(const struct keel_name *name)
{
	uint64_t words[2], hash = name->port;

	memcpy(words, name->host, sizeof(words));
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(words); i++) {
		hash = keel_hash_mix(hash) ^ words[i];
		hash ^= hash >> 32;
	}
	return hash;
}

static struct keel_addr_text format_addr(const union keel_addr *addr, bool with_port)
{
	struct keel_name name = keel_addr_name(addr);
	bool ipv4 = addr->sa.sa_family == AF_INET;
	char host[INET6_ADDRSTRLEN] = "";
	struct keel_addr_text out;

	inet_ntop(ipv4 ? AF_INET : AF_INET6, name.host, host, sizeof(host));
	if (with_port)
		snprintf(out.text, sizeof(out.text), ipv4 ? "%s:%u" : "[%s]:%u", host, name.port);
	else
		snprintf(out.text, sizeof(out.text), "%s", host);
	return out;
}

struct keel_addr_text keel_addr_text(const union keel_addr *addr)
{
	return format_addr(addr, keel_addr_name(addr).port);
}

int keel_addr_uri(const union keel_addr *addr, char *buf, size_t len)
{
	return snprintf(buf, len, "%s%s", find_family(addr->sa.sa_family)->scheme,
			format_addr(addr, true).text);
}

static bool is_port(const char *service)
{
	char *end;
	long number = strtol(service, &end, 10);

	/* getaddrinfo() would take 70000 as 4464. Service names are left for it to check. */
	return *end || (number >= 0 && number <= UINT16_MAX);
}

static int look_up(union keel_addr *addr, int family, const char *node, const char *service,
		   bool numeric)
{
	/* A GID is written like an IPv6 address, but no host name stands for one. */
	struct addrinfo *found, hints = {
		.ai_family = family == AF_IB ? AF_INET6 : family,
		.ai_socktype = SOCK_STREAM,
		.ai_flags = AI_PASSIVE | (numeric || family == AF_IB ? AI_NUMERICHOST : 0),
	};
	bool valid;

	if ((service && !is_port(service)) ||
	    getaddrinfo(node, service ? service : "0", &hints, &found))
		return -FI_ENODATA;
	valid = keel_addr_import(addr, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	if (valid && family == AF_IB) {
		struct keel_name name = keel_addr_name(addr);

		keel_addr_from_gid(addr, name.host, IB_DEFAULT_PKEY);
		keel_addr_set_port(addr, name.port);
	}
	return valid ? 0 : -FI_ENODATA;
}

/* `rest` is what follows the scheme: host, host:port, [host] or [host]:port. */
static int look_up_uri(union keel_addr *addr, int family, const char *rest, const char *service,
		       bool numeric)
{
	bool bracketed = *rest == '[';
	size_t len = strcspn(rest + bracketed, bracketed ? "]" : ":");
	const char *colon = strchr(rest + bracketed + len, ':');
	char host[NI_MAXHOST];

	if (len >= sizeof(host))
		return -FI_ENODATA;
	memcpy(host, rest + bracketed, len);
	host[len] = '\0';
	return look_up(addr, family, len ? host : NULL, colon ? colon + 1 : service, numeric);
}

int keel_addr_resolve(union keel_addr *addr, int family, const char *node, const char *service,
		      bool numeric)
{
	const char *schemes[] = { find_family(family)->scheme, find_family(AF_UNSPEC)->scheme };

	if (!node || !strstr(node, "://"))
		return look_up(addr, family, node, service, numeric);
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(schemes); i++) {
		size_t len = strlen(schemes[i]);

		if (!strncmp(node, schemes[i], len))
			return look_up_uri(addr, family, node + len, service, numeric);
	}
	return -FI_ENODATA;
}
