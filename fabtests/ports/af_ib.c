/* SPDX-License-Identifier: BSD-2-Clause */
/* InfiniBand without IP: partitions, separate subnets with one prefix, and network namespaces. */
#include <arpa/inet.h>
#include <sched.h>

#include "../common/access.h"
#include "../recovery/peers.h"
#include "offers.h"

/* After the socket headers, whose types it needs. */
#include <infiniband/ib.h>

static uint16_t pkey_of(const void *addr)
{
	return ntohs(((const struct sockaddr_ib *)addr)->sib_pkey);
}

/* `partitions`: sim0 and sim1 are limited members of the default partition. */

static void join_both(uint16_t pkey)
{
	sim("pkey add sim0:1 %u", pkey);
	sim("pkey add sim1:1 %u", pkey);
}

TEST(partitions, the_first_key_with_full_membership_is_taken)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM };

	join_both(0x0002);
	join_both(0x8001);
	join_both(0x8003);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		require_eq(pkey_of(open_warm_pair(.type = types[i]).a->info->src_addr), 0x8001);
}

TEST(partitions, the_adapter_passes_its_self_test_and_binds_windows)
{
	struct pair pair;
	struct buffer base;

	join_both(0x8001);
	pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_RMA);
	base = new_buffer(pair.b, .len = TINY_LEN);
	window_over(pair.b, region_over(pair.b, base, BOTH_RIGHTS), FI_REMOTE_WRITE);
	require_eq(domain_totals(pair.b).windows_bound, 1);
}

TEST(partitions, the_setting_names_the_partition_and_so_its_ports)
{
	join_both(0x8001);
	sim("pkey add sim1:1 0x8003");
	set_keel("PKEY", "3");
	require_offer(rdm_hints(), SIM1_GID);
	require_eq(pkey_of(open_warm_pair(.type = FI_EP_RDM).a->info->src_addr), 0x8003);
	sim("address add sim1:1 127.42.2.1");
	require_offer(rdm_hints(), SIM1_GID);
	set_keel("PKEY", "0x8004");
	require_offer(rdm_hints(), "127.42.2.1");
}

static struct fi_info *entry_in_partition(uint16_t pkey)
{
	struct fi_info *hints = own_info(fi_dupinfo(entries_for(rdm_hints())));

	((struct sockaddr_ib *)hints->src_addr)->sib_pkey = htons(pkey);
	return hints;
}

TEST(partitions, the_callers_own_key_is_kept_or_refused)
{
	struct fi_info *hints, *info;

	join_both(0x8001);
	join_both(0x8003);
	require_offer(entry_in_partition(0x8004), "");
	hints = entry_in_partition(0x8003);
	info = entries_for(hints);
	require_eq(pkey_of(info->src_addr), 0x8003);
	open_warm_pair(.type = FI_EP_RDM, .info = info);

	/* A client follows the key in its server's name. */
	hints->dest_addr = hints->src_addr;
	hints->dest_addrlen = hints->src_addrlen;
	hints->src_addr = NULL;
	hints->src_addrlen = 0;
	require_eq(pkey_of(entries_for(hints)->src_addr), 0x8003);
	require_eq(pkey_of(entry_at(SIM0_GID, FI_EP_RDM)->src_addr), 0x8001);
}

TEST(partitions, failover_stays_in_the_partition)
{
	struct pair pair;

	notice_faults_quickly();
	join_both(0x8001);
	join_both(0x8003);
	pair = open_pair(.type = FI_EP_RDM, .info = entries_for(entry_in_partition(0x8003)));
	join(pair.a, pair.b);
	sim("pkey del sim1:1 0x8001");
	sim("carrier sim0:1 down");
	pair_warm(pair);
	require(peer_totals(pair.a).on_spare_path);
}

/* `subnets`: sim0 is on one, and sim1 and sim2 are on another. Each manager has LID 1. */

TEST(subnets, only_the_one_with_the_most_ports_is_offered)
{
	require_offer(rdm_hints(), SIM1_GID " " SIM2_GID);
	sim("carrier sim2:1 down");
	require_offer(rdm_hints(), SIM0_GID);
}

TEST(subnets, each_has_a_name_that_selects_it)
{
	struct fi_info *hints = rdm_hints();

	must(strcmp(entries_for(hints)->fabric_attr->name, "ib:fe80::/64#2"));
	hints->fabric_attr->name = strdup("ib:fe80::/64");
	require_offer(hints, SIM0_GID);
	hints = rdm_hints();
	hints->fabric_attr->name = strdup("ib:fe80::/64#2");
	require_offer(hints, SIM1_GID " " SIM2_GID);
}

TEST(subnets, a_destination_gets_the_ports_that_reach_it)
{
	sim("speed sim0:1 25");
	require_offer_for(SIM0_GID, 0, rdm_hints(), SIM0_GID);
	require_offer_for(SIM2_GID, 0, rdm_hints(), SIM1_GID " " SIM2_GID);
}

/* `namespace`: sim0 is RoCE at 25 Gb/s, and sim1 is InfiniBand at 400 with no IP address. */

TEST(namespace, af_ib_is_not_offered_where_no_request_would_arrive)
{
	struct fi_info *hints = rdm_hints();

	require_offer(hints, SIM1_GID);
	must(unshare(CLONE_NEWNET));
	require_offer(hints, "127.42.1.1");
	hints->addr_format = FI_SOCKADDR_IB;
	require_offer(hints, "");
	/* A client needs no listener. */
	require_offer_for(SIM1_GID, 0, hints, SIM1_GID);
	require_eq(sim("count objects"), 0);
}

TEST(namespace, the_reason_is_one_warning)
{
	log_capture();
	must(unshare(CLONE_NEWNET));
	entries_for(rdm_hints());
	entries_for(rdm_hints());
	require_eq(log_count("AF_IB addresses are not offered"), 1);
}
