/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies of a device's GID table. An entry is known by its value, type and interface. */
#ifndef KEEL_NIC_GIDS_H
#define KEEL_NIC_GIDS_H

#include <infiniband/verbs.h>
#include <rdma/fi_ext_keel.h>

#include "util/addr.h"

#define KEEL_NO_INDEX (-1)

struct keel_gid {
	struct fi_keel_address address;
	uint32_t port;
	int32_t index; /* only for as long as the table does not change */
};

struct keel_gids {
	struct keel_gid *gid;
	size_t count;
};

/* Reads the entries of every port into an empty table. */
int keel_gids_read(struct keel_gids *gids, struct ibv_context *context);
int keel_gids_add(struct keel_gids *gids, const struct keel_gid *gid);
void keel_gids_free(struct keel_gids *gids);

/* NULL if there is none. */
const struct keel_gid *keel_gids_find(const struct keel_gids *gids,
				      const struct fi_keel_address *address);
/* Whether both hold the same entries at the same indexes. */
bool keel_gids_equal(const struct keel_gids *a, const struct keel_gids *b);

/*
 * A mask of the GID indexes (modulo 64) that hold an address. The kernel does not reuse an index
 * while a QP or an id refers to it, so a bit is lost if the address was deleted, however briefly.
 */
uint64_t keel_gids_indexes(const struct keel_gids *gids, uint8_t port, const union keel_addr *addr);

/* The host of a socket address, as an address of this type. */
struct fi_keel_address keel_gid_of_addr(const union keel_addr *addr, enum fi_keel_gid_type type);
/* An IPv4 or IPv6 address; a GID that is neither reads as IPv6. */
union keel_addr keel_addr_of_gid(const struct fi_keel_address *address);

/* On RoCE the first index of each type is reserved for the GID that is made from the MAC. */
bool keel_gid_is_default(const struct keel_gids *gids, const struct keel_gid *gid);

#endif
