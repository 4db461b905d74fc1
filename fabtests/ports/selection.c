/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_KEEL_INTERFACES, in a world whose ports are sim0:1 and sim0:2, on InfiniBand, and sim1:1. */
#include <arpa/inet.h>

#include "../common/log.h"
#include "watch.h"

#define choose(list) must(setenv("FI_KEEL_INTERFACES", list, 1))

/* The world's Nth port has the address 127.42.N.1. */
static unsigned int port_of(const struct sockaddr_in *address)
{
	return ntohl(address->sin_addr.s_addr) >> 8 & UINT8_MAX;
}

/* A bit for each port, with the first as 1. */
static unsigned int offered_ports(void)
{
	struct fi_info *hints = bare_hints(), *entries;
	unsigned int ports = 0;
	int ret;

	hints->addr_format = FI_SOCKADDR_IN;
	ret = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &entries);
	if (ret == -FI_ENODATA)
		return 0;
	must(ret);
	for (const struct fi_info *info = own_info(entries); info; info = info->next)
		ports |= 1U << (port_of(info->src_addr) - 1);
	return ports;
}

TEST(selection, only_the_named_ports_are_offered)
{
	static const struct {
		const char *list;
		unsigned int ports;
	} cases[] = { { "sim1", 4 },
		      { "sim0", 3 },
		      { "sim0:2", 2 },
		      { "sim1p1", 4 },
		      { " sim1 , sim0:1\n", 5 },
		      { "*:1", 5 },
		      { "sim?", 7 },
		      { "", 3 },
		      { " , ", 3 } };

	log_capture();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		in_case("\"%s\"", cases[i].list);
		choose(cases[i].list);
		require_eq(offered_ports(), cases[i].ports);
	}
	require_eq(log_count("INTERFACES"), 0);
}

TEST(selection, a_name_that_fits_nothing_is_warned_of_once)
{
	log_capture();
	choose("sim,sim1");
	require_eq(offered_ports(), 4);
	require_eq(offered_ports(), 4);
	require_eq(log_count("FI_KEEL_INTERFACES names \"sim\", which is no"), 1);
	require_eq(log_count("INTERFACES"), 1);
}

TEST(selection, a_list_that_fits_nothing_leaves_no_entry)
{
	choose("eth9");
	require_eq(offered_ports(), 0);
}

TEST(selection, a_hint_does_not_bring_a_port_back)
{
	struct fi_info *hints = bare_hints(), *entries;

	choose("sim1");
	hints->domain_attr->name = strdup("sim0");
	require_eq(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &entries), -FI_ENODATA);
}

TEST(selection, an_entry_without_an_address_opens_on_a_named_port)
{
	struct fi_info *info = entries_for(hints_for(&(struct config){ .type = FI_EP_RDM }));
	struct sockaddr_in name;
	size_t len = sizeof(name);
	struct fid_domain *domain;
	struct fid_ep *ep;

	require_eq(port_of(info->src_addr), 1);
	free(info->src_addr);
	info->src_addr = NULL;
	info->src_addrlen = 0;
	choose("sim0:2");
	must(fi_domain(fabric_open(info), info, &domain, NULL));
	must(fi_endpoint(domain, info, &ep, NULL));
	must(fi_getname(&ep->fid, &name, &len));
	must(fi_close(&ep->fid));
	must(fi_close(&domain->fid));
	require_eq(port_of(&name), 2);
}
