/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/gids.h"

#include <criterion/criterion.h>

static struct keel_gid gid_at(const union keel_addr *addr, int32_t index, uint32_t ifindex)
{
	struct keel_gid gid = { keel_gid_of_addr(addr, FI_KEEL_GID_ROCE_V2), 1, index };

	gid.address.ifindex = ifindex;
	return gid;
}

static uint64_t indexes(struct keel_gid *gid, size_t count, const union keel_addr *addr)
{
	return keel_gids_indexes(&(struct keel_gids){ gid, count }, 1, addr);
}

Test(gids, an_index_is_lost_when_its_address_moves_and_not_when_it_gains_another)
{
	const union keel_addr addr = { .in = { .sin_family = AF_INET,
					       .sin_addr = { 0x010200c0 } } };
	struct keel_gid gid[] = { gid_at(&addr, 2, 7), gid_at(&addr, 5, 8) };
	uint64_t noted = indexes(gid, 1, &addr);

	cr_assert(noted);
	cr_assert(!(noted & ~indexes(gid, 2, &addr)));
	cr_assert(noted & ~indexes(gid + 1, 1, &addr));
}

Test(gids, a_link_local_address_has_no_index_on_another_interface)
{
	const union keel_addr addr = { .in6 = { .sin6_family = AF_INET6,
						.sin6_addr.s6_addr = { 0xfe, 0x80, [15] = 1 },
						.sin6_scope_id = 7 } };
	struct keel_gid gid[] = { gid_at(&addr, 0, 7), gid_at(&addr, 3, 8) };

	cr_assert(indexes(gid, 1, &addr));
	cr_assert_eq(indexes(gid, 2, &addr), indexes(gid, 1, &addr));
}
