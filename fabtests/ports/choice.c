/* SPDX-License-Identifier: BSD-2-Clause */
/* Which ports fi_getinfo offers, and which ones traffic may fail over to. */
#include "../recovery/peers.h"
#include "offers.h"

/* `speeds`: RoCE at 25, 400, 400 and 200 Gb/s, on sim0 to sim3. */

TEST(speeds, only_the_fastest_ports_are_offered_and_in_one_family)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG, EP_FRAMED, FI_EP_DGRAM };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		require_offer(hints_for(&(struct config){ .type = types[i] }),
			      "127.42.2.1 127.42.3.1");
	require_eq(entries_for(rdm_hints())->nic->link_attr->speed, 400000000000);
}

TEST(speeds, xdr_is_faster_than_ndr)
{
	sim("speed sim3:1 800");
	require_offer(rdm_hints(), "127.42.4.1");
	require_eq(entries_for(rdm_hints())->nic->link_attr->speed, 800000000000);
}

TEST(speeds, each_kind_of_hint_can_name_a_slow_port)
{
	struct fi_info *hints = rdm_hints(), *slow;

	hints->domain_attr->name = strdup("sim0");
	require_offer(hints, "127.42.1.1");
	slow = entries_for(hints);

	hints = rdm_hints();
	hints->fabric_attr->name = strdup("fd42:0:0:1::/64");
	require_offer(hints, "fd42:0:0:1::1");

	hints = rdm_hints();
	require_offer_for("127.42.1.1", FI_SOURCE, hints, "127.42.1.1");
	require_offer_for("127.42.1.9", 0, hints, "127.42.1.1");
	hints->addr_format = FI_SOCKADDR_IN6;
	require_offer(hints, "fd42:0:0:2::1 fd42:0:0:3::1");

	hints = rdm_hints();
	hints->domain_attr->domain =
		node_open(&(struct config){ .type = FI_EP_RDM, .info = slow })->domain;
	require_offer(hints, "127.42.1.1");
}

TEST(speeds, an_open_domain_keeps_its_family)
{
	struct fi_info *hints = rdm_hints(), *info;

	hints->addr_format = FI_SOCKADDR_IN6;
	info = entries_for(hints);
	hints->addr_format = FI_FORMAT_UNSPEC;
	hints->domain_attr->domain =
		node_open(&(struct config){ .type = FI_EP_RDM, .info = info })->domain;
	require_offer(hints, "fd42:0:0:2::1");
}

TEST(speeds, a_passive_endpoint_on_a_slow_port_takes_its_client_there)
{
	struct fi_info *hints = hints_for(&(struct config){ .type = FI_EP_MSG });

	hints->domain_attr->name = strdup("sim0");
	open_warm_pair(.type = FI_EP_MSG, .info = entries_for(hints));
	require(sim("count bytes sim0:1") > 0);

	hints = hints_for(&(struct config){ .type = FI_EP_MSG });
	hints->handle =
		&listener_open(&(struct config){ .type = FI_EP_MSG,
						 .info = entry_at("127.42.1.1", FI_EP_MSG) })
			 ->pep->fid;
	require_offer(hints, "127.42.1.1");
}

TEST(speeds, every_port_that_the_setting_names_is_offered_fastest_first)
{
	set_keel("INTERFACES", "sim0,sim3");
	require_offer(rdm_hints(), "127.42.4.1 127.42.1.1");
	set_keel("INTERFACES", "*");
	require_offer(rdm_hints(), "127.42.2.1 127.42.3.1 127.42.4.1 127.42.1.1");
	set_keel("INTERFACES", "auto");
	require_offer(rdm_hints(), "127.42.2.1 127.42.3.1");
}

TEST(speeds, the_family_is_one_that_all_of_them_have)
{
	sim("address del sim2:1 127.42.3.1");
	require_offer(rdm_hints(), "fd42:0:0:2::1 fd42:0:0:3::1");
	sim("address del sim1:1 fd42:0:0:2::1");
	require_offer(rdm_hints(), "127.42.2.1");
}

TEST(speeds, the_family_stays_while_a_domain_has_it)
{
	node_open(&(struct config){ .type = FI_EP_RDM });
	sim("address del sim2:1 127.42.3.1");
	require_offer(rdm_hints(), "127.42.2.1");
	release_all();
	require_offer(rdm_hints(), "fd42:0:0:2::1 fd42:0:0:3::1");
}

TEST(speeds, a_port_with_only_a_link_local_address_is_the_last_resort)
{
	sim("address del sim2:1 127.42.3.1");
	sim("address del sim2:1 fd42:0:0:3::1");
	sim("address add sim2:1 fe80::3");
	sim("speed sim2:1 800");
	require_offer(rdm_hints(), "127.42.2.1");
	set_keel("INTERFACES", "sim2");
	require_offer(rdm_hints(), "fe80::3");
}

TEST(speeds, local_ranks_take_equal_ports_in_turn)
{
	static const char *const variables[] = { "SLURM_LOCALID", "MPI_LOCALRANKID",
						 "OMPI_COMM_WORLD_LOCAL_RANK" };

	sim("address add sim1:1 127.42.9.1");
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		must(setenv(variables[i], "3", 1));
		require_offer(rdm_hints(), "127.42.3.1 127.42.2.1 127.42.9.1");
		must(setenv(variables[i], "2", 1));
		require_offer(rdm_hints(), "127.42.2.1 127.42.3.1 127.42.9.1");
	}
}

/* Open MPI would otherwise count on from the first. */
TEST(speeds, a_rotated_first_entry_has_no_equal_unless_the_hints_need_that)
{
	struct fi_info *hints = rdm_hints(), *info = entries_for(hints);

	require_eq(info->next->ep_attr->max_msg_size, info->ep_attr->max_msg_size);
	must(setenv("SLURM_LOCALID", "0", 1));
	info = entries_for(hints);
	require(info->next->ep_attr->max_msg_size < info->ep_attr->max_msg_size);
	hints->ep_attr->max_msg_size = info->ep_attr->max_msg_size;
	require_eq(entries_for(hints)->next->ep_attr->max_msg_size, info->ep_attr->max_msg_size);
}

TEST(speeds, what_is_left_out_is_logged_once)
{
	log_capture();
	must(setenv("FI_LOG_LEVEL", "info", 1));
	must(setenv("FI_LOG_PROV", "keel", 1));
	entries_for(rdm_hints());
	entries_for(rdm_hints());
	require_eq(log_count("sim0 port 1 (25 Gb/s) is left out in favour of sim1 port 1"), 1);
	require_eq(log_count("is left out"), 2);
}

TEST(speeds, later_calls_open_no_device_and_still_see_each_change)
{
	long opens;

	entries_for(rdm_hints());
	opens = sim("count device-opens");
	sim("carrier sim1:1 down");
	require_offer(rdm_hints(), "127.42.3.1");
	sim("speed sim2:1 100");
	require_offer(rdm_hints(), "127.42.4.1");
	sim("carrier sim1:1 up");
	require_offer(rdm_hints(), "127.42.2.1");
	require_eq(sim("count device-opens"), opens);
	sim("remove sim1");
	require_offer(rdm_hints(), "127.42.4.1");
	sim("add sim1");
	require_offer(rdm_hints(), "127.42.2.1");
}

static void require_listeners(const char *wanted)
{
	char counts[5] = "";

	open_on_port(2);
	for (int device = 0; device < 4; device++)
		counts[device] = (char)('0' + sim("count listeners sim%d:1", device));
	if (strcmp(counts, wanted) != 0)
		fail("the listeners on each device are %s, not %s", counts, wanted);
	release_all();
}

TEST(speeds, a_spare_has_half_the_speed_unless_it_is_named)
{
	require_listeners("0111");
	sim("speed sim3:1 100");
	require_listeners("0110");
	set_keel("INTERFACES", "*");
	require_listeners("0110");
	set_keel("FAILOVER_INTERFACES", "sim0");
	require_listeners("1100");
}

/* The only spares are down as the endpoints open. */
static struct pair lose_all_but_late_port(const char *late)
{
	struct pair pair;

	notice_faults_quickly();
	sim("carrier sim0:1 down");
	sim("carrier sim2:1 down");
	sim("carrier sim3:1 down");
	pair = open_pair_on_ports(2, 2);
	sim("carrier %s up", late);
	sim("carrier sim1:1 down");
	return pair;
}

TEST(speeds, a_spare_that_comes_up_late_is_used_if_it_is_fast_enough)
{
	pair_warm(lose_all_but_late_port("sim3:1"));
	require(sim("count bytes sim3:1") > 0);
}

TEST(speeds, a_spare_that_comes_up_late_and_slow_takes_no_byte)
{
	struct pair pair;

	set_keel("PEER_TIMEOUT", "3");
	set_keel("CLOSE_TIMEOUT", "100ms");
	pair = lose_all_but_late_port("sim0:1");
	start_send(pair.a, .buf = new_buffer(pair.a, .len = TINY_LEN),
		   .flags = FI_DELIVERY_COMPLETE);
	require(next_completion(pair.a->tx_cq).err);
	require_eq(sim("count bytes sim0:1"), 0);
}

/*
 * `management`: sim0 is RoCE at 25 Gb/s. sim1 and sim2 are InfiniBand at 400, and sim2 has no IP.
 */

TEST(management, infiniband_wins_even_where_one_port_has_no_ip_address)
{
	struct fi_info *hints = rdm_hints();

	require_offer(hints, SIM1_GID " " SIM2_GID);
	hints->domain_attr->name = strdup("sim1");
	require_offer(hints, SIM1_GID);
	hints = rdm_hints();
	hints->addr_format = FI_SOCKADDR_IN;
	require_offer(hints, "127.42.2.1");
}

TEST(management, a_host_with_one_adapter_down_keeps_the_family_of_the_others)
{
	sim("carrier sim2:1 down");
	require_offer(rdm_hints(), SIM1_GID);
	sim("carrier sim2:1 up");
	sim("carrier sim1:1 down");
	require_offer(rdm_hints(), SIM2_GID);
}

TEST(management, infiniband_that_has_fallen_back_to_sdr_is_still_taken)
{
	sim("speed sim1:1 3");
	require_offer(rdm_hints(), SIM2_GID);
	sim("speed sim2:1 3");
	require_offer(rdm_hints(), SIM1_GID " " SIM2_GID);
}

TEST(management, it_is_taken_with_one_warning_if_the_fast_ports_are_down)
{
	log_capture();
	sim("carrier sim1:1 down");
	require_offer(rdm_hints(), SIM2_GID);
	require_eq(log_count("is down"), 0);
	sim("carrier sim2:1 down");
	require_offer(rdm_hints(), "127.42.1.1");
	require_offer(rdm_hints(), "127.42.1.1");
	require_eq(log_count("sim1 port 1 is down, so sim0 port 1 (25 Gb/s) is offered"), 1);
}

TEST(management, a_server_that_names_only_a_service_gets_an_ip_address)
{
	require_offer_for(NULL, FI_SOURCE, rdm_hints(), "127.42.2.1");
}

TEST(management, ethernet_is_no_spare_for_infiniband_however_fast)
{
	sim("speed sim0:1 400");
	require_offer(rdm_hints(), SIM1_GID " " SIM2_GID);
	open_on_port(2);
	require_eq(sim("count listeners sim0:1"), 0);
}

/* sim0 is iWARP at 400 Gb/s, and sim1 is RoCE at 25. */
TEST(no_fast_ud, each_endpoint_type_gets_the_fastest_port_that_has_it)
{
	require_offer(rdm_hints(), "127.42.1.1");
	require_offer(hints_for(&(struct config){ .type = FI_EP_DGRAM }), "127.42.2.1");
}
