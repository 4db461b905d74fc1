/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/gids.h"

#include <stdlib.h>
#include <string.h>

#include "util/log.h"

enum {
	FIRST_ROOM = 64,
	MOST_ROOM = 1 << 16,
	IPV4_OFFSET = 12,
};

static uint32_t convert_type(uint32_t type)
{
	if (type == IBV_GID_TYPE_ROCE_V2)
		return FI_KEEL_GID_ROCE_V2;
	return type == IBV_GID_TYPE_ROCE_V1 ? FI_KEEL_GID_ROCE_V1 : FI_KEEL_GID_IB;
}

int keel_gids_add(struct keel_gids *gids, const struct keel_gid *gid)
{
	struct keel_gid *grown = reallocarray(gids->gid, gids->count + 1, sizeof(*grown));

	if (!grown)
		return -FI_ENOMEM;
	grown[gids->count++] = *gid;
	gids->gid = grown;
	return 0;
}

int keel_gids_read(struct keel_gids *gids, struct ibv_context *context)
{
	struct ibv_gid_entry *entries = NULL;
	ssize_t count = -FI_EINVAL;
	int ret;

	*gids = (struct keel_gids){ 0 };
	/* The call reports an array that is too small only as EINVAL. */
	for (size_t room = FIRST_ROOM; count == -FI_EINVAL && room <= MOST_ROOM; room *= 4) {
		free(entries);
		entries = calloc(room, sizeof(*entries));
		count = entries ? ibv_query_gid_table(context, entries, room, 0) : -FI_ENOMEM;
	}
	ret = count < 0 ? (int)count : 0;
	for (ssize_t i = 0; i < count && !ret; i++) {
		struct keel_gid gid = { .address.type = convert_type(entries[i].gid_type),
					.address.ifindex = entries[i].ndev_ifindex,
					.port = entries[i].port_num,
					.index = (int32_t)entries[i].gid_index };

		memcpy(gid.address.raw, entries[i].gid.raw, sizeof(gid.address.raw));
		ret = keel_gids_add(gids, &gid);
	}
	free(entries);
	if (ret)
		keel_gids_free(gids);
	return ret;
}

void keel_gids_free(struct keel_gids *gids)
{
	free(gids->gid);
	*gids = (struct keel_gids){ 0 };
}

const struct keel_gid *keel_gids_find(const struct keel_gids *gids,
				      const struct fi_keel_address *address)
{
	for (size_t i = 0; i < gids->count; i++) {
		if (!memcmp(&gids->gid[i].address, address, sizeof(*address)))
			return &gids->gid[i];
	}
	return NULL;
}

bool keel_gids_equal(const struct keel_gids *a, const struct keel_gids *b)
{
	return a->count == b->count &&
	       (!a->count || !memcmp(a->gid, b->gid, a->count * sizeof(*a->gid)));
}

uint64_t keel_gids_indexes(const struct keel_gids *gids, uint8_t port, const union keel_addr *addr)
{
	struct fi_keel_address wanted = keel_gid_of_addr(addr, FI_KEEL_GID_NONE);
	uint32_t scope = keel_addr_is_link_local(addr) ? addr->in6.sin6_scope_id : 0;
	uint64_t indexes = 0;

	for (size_t i = 0; i < gids->count; i++) {
		const struct keel_gid *gid = &gids->gid[i];

		/* A port's VLANs all have the same link-local address. */
		if (gid->port == port && gid->address.type != FI_KEEL_GID_IB &&
		    (!scope || scope == gid->address.ifindex) &&
		    !memcmp(gid->address.raw, wanted.raw, sizeof(wanted.raw)))
			indexes |= (uint64_t)1 << gid->index % 64;
	}
	return indexes;
}

struct fi_keel_address keel_gid_of_addr(const union keel_addr *addr, enum fi_keel_gid_type type)
{
	struct fi_keel_address address = { .raw = { [10] = 0xff, 0xff }, .type = type };
	struct keel_name name = keel_addr_name(addr);
	size_t offset = addr->sa.sa_family == AF_INET ? IPV4_OFFSET : 0;

	memcpy(address.raw + offset, name.host, sizeof(address.raw) - offset);
	return address;
}

union keel_addr keel_addr_of_gid(const struct fi_keel_address *address)
{
	union keel_addr addr = { .in6.sin6_family = AF_INET6 };

	memcpy(&addr.in6.sin6_addr, address->raw, sizeof(address->raw));
	if (IN6_IS_ADDR_V4MAPPED(&addr.in6.sin6_addr)) {
		addr = (union keel_addr){ .in6.sin6_family = AF_INET };
		memcpy(&addr.in.sin_addr, address->raw + IPV4_OFFSET, sizeof(addr.in.sin_addr));
	}
	return addr;
}

bool keel_gid_is_default(const struct keel_gids *gids, const struct keel_gid *gid)
{
	const struct keel_gid *first = gids->gid;

	if (gid->address.type != FI_KEEL_GID_ROCE_V1 && gid->address.type != FI_KEEL_GID_ROCE_V2)
		return false;
	return gid->index == 0 ||
	       (gid->index == 1 && first->index == 0 && first->address.type != gid->address.type);
}
