/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands mac and address, and the addresses that a world starts with. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <unistd.h>

#include "world.h"

#define NEW_MAC "02:11:22:33:44:55"
#define NEW_MAC_GID "fe80::11:22ff:fe33:4455"
#define NEW_IP "127.42.99.7"
#define GIDS_AT_START 3

/* Returns -1 if the port does not have it. */
static int index_of(struct ibv_context *context, union ibv_gid gid)
{
	struct ibv_gid_entry table[16];
	ssize_t size = ibv_query_gid_table(context, table, COUNT_OF(table), 0);

	require(size > 0);
	for (int i = 0; i < size; i++)
		if (!memcmp(table[i].gid.raw, gid.raw, sizeof(gid.raw)))
			return table[i].gid_index;
	return -1;
}

static union ibv_gid parse_gid(const char *text)
{
	union ibv_gid gid;

	require_eq(inet_pton(AF_INET6, text, gid.raw), 1);
	return gid;
}

static bool interface_has(const char *name, const char *ip)
{
	struct ifaddrs *list;
	bool found = false;

	must(getifaddrs(&list));
	for (struct ifaddrs *i = list; i; i = i->ifa_next)
		if (!strcmp(i->ifa_name, name) && i->ifa_addr && i->ifa_addr->sa_family == AF_INET)
			found |= ((struct sockaddr_in *)i->ifa_addr)->sin_addr.s_addr ==
				 inet_addr(ip);
	freeifaddrs(list);
	return found;
}

static void expect_gid_events(struct ibv_context *context, int number)
{
	while (number--)
		require_eq(expect_event(context, IBV_EVENT_GID_CHANGE).element.port_num, PORT);
	expect_no_event(context);
}

/* GID 0 holds the MAC, as an EUI-64. */
static void restore_mac_afterwards(struct ibv_context *context)
{
	union ibv_gid gid = gid_at(context, 0);

	afterwards("mac sim2:1 %02x:%02x:%02x:%02x:%02x:%02x", gid.raw[8] ^ 2, gid.raw[9],
		   gid.raw[10], gid.raw[13], gid.raw[14], gid.raw[15]);
}

FAULT_TEST(addresses, the_third_port_has_the_third_subnet)
{
	struct ibv_context *context = device_open(HNS);

	require_eq(index_of(context, parse_gid("::ffff:127.42.3.1")), 1);
	require_eq(index_of(context, parse_gid("fd42:0:0:3::1")), 2);
	require(interface_has("sim2p1", "127.42.3.1"));
}

FAULT_TEST(addresses, one_can_be_added_used_and_deleted)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { inet_addr(NEW_IP) } };
	struct ibv_context *context = device_open(HNS);
	struct rdma_cm_id *id = cm_create();

	afterwards("address del sim2:1 " NEW_IP);
	must(control("address add sim2:1 " NEW_IP));
	expect_gid_events(context, 1);
	require_eq(index_of(context, parse_gid("::ffff:" NEW_IP)), GIDS_AT_START);
	require(interface_has("sim2p1", NEW_IP));
	must(rdma_bind_addr(id, (struct sockaddr *)&address));
	require(id->verbs && !strcmp(ibv_get_device_name(id->verbs->device), "sim2"));
	cm_destroy(id);

	must(control("address del sim2:1 " NEW_IP));
	expect_gid_events(context, 1);
	require_eq(index_of(context, parse_gid("::ffff:" NEW_IP)), -1);
	require(!interface_has("sim2p1", NEW_IP));
}

FAULT_TEST(addresses, gid_events_too_are_lost_or_repeated)
{
	struct ibv_context *context = device_open(HNS);

	afterwards("address del sim2:1 fd42:99::7");
	afterwards("lose-events 0");
	afterwards("repeat-events 0");
	must(control("lose-events 1"));
	must(control("address add sim2:1 fd42:99::7"));
	expect_gid_events(context, 0);
	require_eq(index_of(context, parse_gid("fd42:99::7")), GIDS_AT_START);
	must(control("repeat-events 1"));
	must(control("address del sim2:1 fd42:99::7"));
	expect_gid_events(context, 2);
}

FAULT_TEST(addresses, a_new_mac_deletes_and_adds_every_gid)
{
	struct ibv_context *context = device_open(HNS);
	union ibv_gid ipv4 = gid_at(context, IPV4_GID);

	restore_mac_afterwards(context);
	must(control("mac sim2:1 " NEW_MAC));
	expect_gid_events(context, 2 * GIDS_AT_START);
	require_eq(index_of(context, parse_gid(NEW_MAC_GID)), 0);
	require_eq(index_of(context, ipv4), IPV4_GID);
}

FAULT_TEST(addresses, a_held_ip_gid_returns_at_another_index)
{
	struct ibv_gid_entry entry;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .device = HNS });
	restore_mac_afterwards(a.context);
	must(ibv_destroy_qp(b.qp));
	/* Only destroying a QP lets go of its GID. */
	must(end_step(&a, IBV_QPS_RESET));
	must(control("mac sim2:1 " NEW_MAC));
	require(index_of(a.context, a.remote.gid) > IPV4_GID);
	require_eq(ibv_query_gid_ex(a.context, PORT, IPV4_GID, &entry, 0), ENODATA);
	require_eq(count("held-gids"), 1);

	must(ibv_destroy_qp(a.qp));
	require_eq(count("held-gids"), 0);
	must(control("mac sim2:1 02:11:22:33:44:66"));
	require_eq(index_of(a.context, a.remote.gid), IPV4_GID);
}

FAULT_TEST(addresses, a_held_default_gid_is_lost_with_error_28_until_the_next_change)
{
	long failures = count("log -28");
	struct ibv_ah *ah;
	struct end end;

	end_open(&end, (struct shape){ .device = HNS });
	restore_mac_afterwards(end.context);
	ah = end_create_ah(&end, 0, gid_at(end.context, 0));
	must(control("mac sim2:1 02:11:22:33:44:66"));
	require_eq(count("log -28"), failures + 1);
	expect_gid_events(end.context, 2 * GIDS_AT_START - 1);

	must(ibv_destroy_ah(ah));
	require(is_filled(gid_at(end.context, 0).raw, 0, sizeof(union ibv_gid)));
	must(control("mac sim2:1 " NEW_MAC));
	require_eq(index_of(end.context, parse_gid(NEW_MAC_GID)), 0);
	require_eq(count("log -28"), failures + 1);
}

static void hold_default_gid(struct peer *parent)
{
	struct end end;

	end_open(&end, (struct shape){ .device = HNS });
	end_create_ah(&end, 0, gid_at(end.context, 0));
	peer_tell(parent, "", 1);
	pause();
}

/* Many times over, because the launcher may happen to notice the death first. */
FAULT_TEST(addresses, a_process_that_was_waited_for_holds_no_gid)
{
	long failures = count("log -28");

	restore_mac_afterwards(device_open(HNS));
	for (int round = 0; round < 200; round++) {
		struct peer peer = peer_fork(hold_default_gid);
		char ready;

		in_case("in round %d", round);
		peer_hear(&peer, &ready, 1);
		peer_kill(&peer);
		must(control("mac sim2:1 02:11:22:33:44:%02x", round));
		require_eq(count("log -28"), failures);
	}
}

FAULT_TEST(addresses, an_iwarp_gid_is_the_mac_and_names_the_interface)
{
	static const union ibv_gid mac = { .raw = { 0x02, 0x11, 0x22, 0x33, 0x44, 0x55 } };
	struct ibv_context *context = device_open(CXGB4);
	struct ibv_gid_entry entry;

	afterwards("mac sim1:1 02:42:00:00:01:01");
	must(control("mac sim1:1 " NEW_MAC));
	must(ibv_query_gid_ex(context, PORT, 0, &entry, 0));
	must(memcmp(entry.gid.raw, mac.raw, sizeof(mac.raw)));
	require(entry.ndev_ifindex);
}

FAULT_TEST(addresses, a_handle_of_another_pd_fails_the_send)
{
	struct end a, b, other;
	struct work work;

	pair_open(&a, &b, (struct shape){ .device = MLX5, .datagram = true });
	end_open_without_qp(&other, (struct shape){ .context = a.context });
	prepare(&work, &a, IBV_WR_SEND, 1);
	work.wr.wr.ud.ah = end_create_ah(&other, IPV4_GID, a.remote.gid);
	work.wr.wr.ud.remote_qpn = a.remote.qpn;
	work.wr.wr.ud.remote_qkey = QKEY;
	must(post(&a, &work));
	expect_completion(&a, IBV_WC_LOC_QP_OP_ERR);
}
