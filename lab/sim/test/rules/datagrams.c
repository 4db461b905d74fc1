/* SPDX-License-Identifier: BSD-2-Clause */
/* UD, and the GID table that addresses it. */
#include <arpa/inet.h>
#include <netinet/ip.h>

#include "departures.h"

#define GRH_SIZE sizeof(struct ibv_grh)

static void send_datagram(struct end *end, struct ibv_ah *ah, uint32_t qkey, uint32_t size)
{
	struct work work;

	prepare(&work, end, IBV_WR_SEND, size);
	work.wr.wr.ud.ah = ah;
	work.wr.wr.ud.remote_qpn = end->remote.qpn;
	work.wr.wr.ud.remote_qkey = qkey;
	must(post(end, &work));
}

static struct ibv_ah *open_datagram_pair(struct end *a, struct end *b)
{
	pair_open(a, b, (struct shape){ .datagram = true });
	memset(a->buffer, 'a', BUFFER_SIZE);
	return end_create_ah(a, IPV4_GID, a->remote.gid);
}

IB_TEST(datagrams, the_payload_follows_a_header_from_which_to_reply)
{
	struct end a, b;
	struct ibv_ah *ah = open_datagram_pair(&a, &b);
	struct ibv_wc wc;
	struct iphdr ip;

	must(post_receive(&b, 0));
	send_datagram(&a, ah, QKEY, MESSAGE_SIZE);
	expect_success(&a);
	wc = expect_success(&b);
	require((wc.wc_flags & IBV_WC_GRH) && wc.src_qp == a.qp->qp_num);
	require_eq(wc.byte_len, GRH_SIZE + MESSAGE_SIZE);
	require_eq(strspn((char *)b.buffer + GRH_SIZE, "a"), MESSAGE_SIZE);

	/* RoCE v2 puts an IPv4 header in the second half of the GRH. */
	memcpy(&ip, b.buffer + GRH_SIZE - sizeof(ip), sizeof(ip));
	require_eq(ip.version, 4);
	must(memcmp(&ip.saddr, &b.remote.gid.raw[12], sizeof(ip.saddr)));

	ah = ibv_create_ah_from_wc(b.pd, &wc, (struct ibv_grh *)b.buffer, PORT);
	require(ah);
	must(post_receive(&a, 0));
	send_datagram(&b, ah, QKEY, 0);
	require_eq(expect_success(&a).byte_len, GRH_SIZE);
}

IB_TEST(datagrams, one_with_no_receive_or_the_wrong_qkey_is_dropped_silently)
{
	struct end a, b;
	struct ibv_ah *ah = open_datagram_pair(&a, &b);

	send_datagram(&a, ah, QKEY, 1);
	expect_success(&a);
	expect_no_completion(&b);
	must(post_receive(&b, 0));
	send_datagram(&a, ah, QKEY + 1, 2);
	expect_success(&a);
	send_datagram(&a, ah, QKEY, 3);
	require_eq(expect_success(&b).byte_len, GRH_SIZE + 3);
}

IB_TEST(datagrams, a_qp_that_has_failed_works_again_after_a_reset)
{
	struct end a, b;
	struct ibv_ah *ah = open_datagram_pair(&a, &b);

	must(post_receive(&b, 0));
	must(end_step(&b, IBV_QPS_ERR));
	expect_completion(&b, IBV_WC_WR_FLUSH_ERR);
	must(end_step(&a, IBV_QPS_ERR));
	must(end_step(&a, IBV_QPS_RESET));
	must(end_step(&b, IBV_QPS_RESET));
	pair_connect(&a, &b);
	must(post_receive(&b, 0));
	send_datagram(&a, ah, QKEY, 3);
	expect_success(&a);
	require_eq(expect_success(&b).byte_len, GRH_SIZE + 3);
}

IB_TEST(datagrams, each_qp_takes_only_its_own_qkey)
{
	struct end a, b;
	struct ibv_ah *ah = open_datagram_pair(&a, &b);

	must(ibv_modify_qp(b.qp, &(struct ibv_qp_attr){ .qkey = QKEY + 1 }, IBV_QP_QKEY));
	must(post_receive(&b, 0));
	send_datagram(&a, ah, QKEY, 1);
	send_datagram(&a, ah, QKEY + 1, 2);
	require_eq(expect_success(&b).byte_len, GRH_SIZE + 2);
}

IB_TEST(datagrams, none_is_longer_than_the_mtu)
{
	struct end a, b;
	struct ibv_ah *ah = open_datagram_pair(&a, &b);
	struct ibv_port_attr port;
	uint32_t mtu;

	must(ibv_query_port(a.context, PORT, &port));
	mtu = 128 << port.active_mtu;
	must(post_receive(&b, 0));
	must(post_receive(&b, 0));
	send_datagram(&a, ah, QKEY, mtu);
	expect_success(&a);
	require_eq(expect_success(&b).byte_len, GRH_SIZE + mtu);
	send_datagram(&a, ah, QKEY, mtu + 1);
	expect_completion(&a, outcome(DATAGRAM_ABOVE_MTU));
	expect_no_completion(&b);
}

IB_TEST(gids, the_table_and_single_queries_agree)
{
	struct ibv_context *context = device_open(0);
	struct ibv_gid_entry table[16], entry;
	ssize_t count = ibv_query_gid_table(context, table, COUNT_OF(table), 0);
	struct ibv_port_attr port;
	union ibv_gid gid;

	require(count >= 3);
	for (int i = 0; i < count; i++) {
		must(ibv_query_gid_ex(context, PORT, table[i].gid_index, &entry, 0));
		must(memcmp(&entry, &table[i], sizeof(entry)));
		gid = gid_at(context, entry.gid_index);
		must(memcmp(gid.raw, entry.gid.raw, sizeof(gid.raw)));
		require(entry.gid_type == IBV_GID_TYPE_ROCE_V2 && entry.ndev_ifindex);
	}
	require(IN6_IS_ADDR_LINKLOCAL((struct in6_addr *)&table[0].gid));
	require(IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&table[IPV4_GID].gid));
	require_eq(ibv_query_gid_table(context, table, count - 1, 0), -EINVAL);

	must(ibv_query_port(context, PORT, &port));
	require_eq(ibv_query_gid_ex(context, PORT, port.gid_tbl_len - 1, &entry, 0), ENODATA);
	gid = gid_at(context, port.gid_tbl_len - 1);
	require(is_filled(gid.raw, 0, sizeof(gid.raw)));
	require_eq(ibv_query_gid_ex(context, PORT, port.gid_tbl_len, &entry, 0), EINVAL);
}

IB_TEST(gids, a_roce_path_needs_a_grh_and_a_source_that_exists)
{
	struct ibv_qp_attr attr;
	struct end end;
	int mask;

	end_open(&end, (struct shape){ 0 });
	end.remote = end_address(&end);
	must(end_step(&end, IBV_QPS_INIT));
	mask = end_step_attributes(&end, IBV_QPS_RTR, &attr);
	attr.ah_attr.is_global = 0;
	require_eq(ibv_modify_qp(end.qp, &attr, mask), EINVAL);
	require(!ibv_create_ah(end.pd, &attr.ah_attr));
	attr.ah_attr.is_global = 1;
	attr.ah_attr.grh.sgid_index = 7;
	require(ibv_modify_qp(end.qp, &attr, mask));
	require(!ibv_create_ah(end.pd, &attr.ah_attr));
	must(end_step(&end, IBV_QPS_RTR));
}
