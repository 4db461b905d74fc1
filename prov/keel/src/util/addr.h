/* SPDX-License-Identifier: BSD-2-Clause */
/* Socket addresses of the three families that rdma_cm takes: IPv4, IPv6 and AF_IB. */
#ifndef KEEL_UTIL_ADDR_H
#define KEEL_UTIL_ADDR_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* After the socket headers, whose types it needs. */
#include <infiniband/ib.h>

union keel_addr {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct sockaddr_ib ib;
};

/* What identifies an endpoint on every host: no scope, flow label or padding. */
struct keel_name {
	uint8_t host[16]; /* an IPv4 address fills the first four bytes */
	uint16_t port;
};

/* Returned by value, so that a call can stand in a log statement. */
struct keel_addr_text {
	char text[80];
};

/* The size of an address, or 0 for a family that keel does not have. */
size_t keel_family_size(int family);
/* Between AF_* and FI_SOCKADDR_*. What names no single family gives AF_UNSPEC. */
uint32_t keel_family_to_format(int family);
int keel_format_to_family(uint32_t format);

/* Copies a caller's address, which may be unaligned. False if it is not one, or exceeds `len`. */
bool keel_addr_import(union keel_addr *addr, const void *bytes, size_t len);
/* Copies out as fi_getname() does: what fits, the full length, and -FI_ETOOSMALL if cut. */
int keel_addr_export(const union keel_addr *addr, void *bytes, size_t *len);
/* Replaces an address of a struct fi_info with a copy of `addr`. */
int keel_addr_store(const union keel_addr *addr, void **bytes, size_t *len);

struct keel_name keel_addr_name(const union keel_addr *addr);
/* Gives `addr` another host and port. Its scope and partition stay. */
void keel_addr_rename(union keel_addr *addr, const struct keel_name *name);
void keel_addr_set_port(union keel_addr *addr, uint16_t port);
void keel_addr_from_gid(union keel_addr *addr, const void *gid, uint16_t pkey_be);

bool keel_addr_is_wildcard(const union keel_addr *addr);
/* 127.0.0.0/16, where `localhost` and a host's own name resolve, or ::1. */
bool keel_addr_is_loopback(const union keel_addr *addr);

/* Keeps the port, and the family, which is AF_INET or AF_INET6. */
void keel_addr_make_loopback(union keel_addr *addr);

/* `addr`; or for a loopback address, which no adapter has, its port on the host `own`. */
union keel_addr keel_addr_unless_loopback(const union keel_addr *addr, const union keel_addr *own);

bool keel_addr_is_link_local(const union keel_addr *addr);
/* Whether the family and the first `bits` bits of the host agree. */
bool keel_addr_same_prefix(const union keel_addr *a, const union keel_addr *b, unsigned int bits);
bool keel_addr_same_host(const union keel_addr *a, const union keel_addr *b);

/* Whether `from` is a local address, with a route to `to`. Sends nothing. */
bool keel_addr_is_routed(const union keel_addr *from, const union keel_addr *to);

/* Lower is preferred. A fixed order, because callers take the first fi_info on every host. */
#define KEEL_ADDR_RANKS 4
int keel_addr_rank(const union keel_addr *addr);

int keel_name_compare(const struct keel_name *a, const struct keel_name *b);
uint64_t keel_name_hash(const struct keel_name *name);

/* 192.0.2.1:7471, or [2001:db8::1]:7471. Port 0 is left out. */
struct keel_addr_text keel_addr_text(const union keel_addr *addr);
/* libfabric's FI_ADDR_STR form, such as fi_sockaddr_in://192.0.2.1:7471. Returns as snprintf(). */
int keel_addr_uri(const union keel_addr *addr, char *buf, size_t len);

/*
 * Resolves a host name, a number or a URI, and a service, in one family. Either may be NULL; no
 * node gives the wildcard. Returns 0 or -FI_ENODATA.
 */
int keel_addr_resolve(union keel_addr *addr, int family, const char *node, const char *service,
		      bool numeric);

#endif
