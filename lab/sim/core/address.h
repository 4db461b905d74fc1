/* SPDX-License-Identifier: BSD-2-Clause */
/* Between socket addresses and the simulator's own form. None of this needs the lock. */
#ifndef KEEL_SIM_CORE_ADDRESS_H
#define KEEL_SIM_CORE_ADDRESS_H

#include <string.h>

#include "core/objects.h"

static inline bool sim_gid_equal(const union ibv_gid *a, const union ibv_gid *b)
{
	return !memcmp(a, b, sizeof(*a));
}

/* False for NULL, or a family that rdma_cm does not take. */
bool sim_address_read(struct sim_address *address, const struct sockaddr *from);
/* Returns the length. `space` is the port space, which AF_IB has in its service id. */
socklen_t sim_address_write(struct sockaddr_storage *to, const struct sim_address *address,
			    enum rdma_port_space space);
/* False if it is AF_IB, and its service id is of another port space, perhaps under its mask. */
bool sim_address_is_in_space(const struct sockaddr *addr, enum rdma_port_space space, bool masked);
bool sim_address_parse(union ibv_gid *host, const char *text);

/* The 40 bytes before a datagram: a GRH, or for IPv4 GIDs an IPv4 header in the second half. */
void sim_header_write(struct ibv_grh *grh, const union ibv_gid *source,
		      const struct ibv_global_route *route, size_t len);
void sim_header_read(const struct ibv_grh *grh, union ibv_gid *source, union ibv_gid *dest);

/* AF_INET or AF_INET6. */
int sim_ip_family(const union ibv_gid *host);
bool sim_address_is_wildcard(const struct sim_address *address);
/* 127.0.0.1 or ::1. The other loopback addresses are the simulated ports'. */
bool sim_address_is_localhost(const struct sim_address *address);

#endif
