/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <rdma/fabric.h>

#include "util/addr.h"

static union keel_addr resolve(int family, const char *node, const char *service)
{
	union keel_addr addr;

	cr_assert_eq(keel_addr_resolve(&addr, family, node, service, true), 0, "%s", node);
	return addr;
}

Test(addr, every_family_comes_back_from_its_own_uri)
{
	const union keel_addr addrs[] = { resolve(AF_INET, "192.0.2.7", "7471"),
					  resolve(AF_INET6, "2001:db8::7", "7471"),
					  resolve(AF_IB, "fe80::2:c903:0:7", "7471") };
	const char *const uris[] = { "fi_sockaddr_in://192.0.2.7:7471",
				     "fi_sockaddr_in6://[2001:db8::7]:7471",
				     "fi_sockaddr_ib://[fe80::2:c903:0:7]:7471" };

	for (size_t i = 0; i < 3; i++) {
		union keel_addr again = resolve(addrs[i].sa.sa_family, uris[i], NULL);
		char uri[96];

		keel_addr_uri(&addrs[i], uri, sizeof(uri));
		cr_expect_str_eq(uri, uris[i]);
		cr_expect_arr_eq(&again, &addrs[i], sizeof(again));
	}
}

Test(addr, an_infiniband_port_is_a_service_id_in_the_tcp_space)
{
	union keel_addr addr = resolve(AF_IB, "fe80::1", "7471");

	cr_expect_eq(be64toh(addr.ib.sib_sid), 0x1061d2fULL);
	cr_expect_eq(addr.ib.sib_sid_mask, ~0ULL);
	keel_addr_set_port(&addr, 0);
	cr_expect_eq(be64toh(addr.ib.sib_sid_mask), ~0xffffULL);
	/* The shortest limit that a known caller has. */
	cr_expect_leq(keel_family_size(AF_IB), 56);
}

Test(addr, a_port_out_of_range_or_a_host_of_another_family_does_not_resolve)
{
	union keel_addr addr;

	cr_expect_eq(keel_addr_resolve(&addr, AF_INET, "192.0.2.1", "70000", true), -FI_ENODATA);
	cr_expect_eq(keel_addr_resolve(&addr, AF_INET6, "192.0.2.1", "1", true), -FI_ENODATA);
	cr_expect_eq(keel_addr_resolve(&addr, AF_INET6, "fi_sockaddr_in://192.0.2.1:1", NULL, true),
		     -FI_ENODATA);
}

Test(addr, prefixes_are_compared_to_the_bit)
{
	union keel_addr a = resolve(AF_INET, "192.0.2.1", NULL);
	union keel_addr b = resolve(AF_INET, "192.0.2.65", NULL);

	cr_expect(keel_addr_same_prefix(&a, &b, 25));
	cr_expect(!keel_addr_same_prefix(&a, &b, 26));
}

Test(addr, a_short_address_is_not_imported)
{
	union keel_addr addr = resolve(AF_INET6, "2001:db8::1", NULL), copy;

	cr_expect(!keel_addr_import(&copy, &addr, sizeof(addr.in)));
	cr_expect(keel_addr_import(&copy, &addr, sizeof(addr.in6)));
}
