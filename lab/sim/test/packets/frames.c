/* SPDX-License-Identifier: BSD-2-Clause */
/* Raw-packet QPs, and the flows that feed them. */
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "packet.h"

static void expect_lost(struct link *link)
{
	must(link_post(link, SAMPLE_SIZE, 0));
	expect_success(&link->from);
	expect_no_completion(&link->to);
}

TEST(frames, a_short_one_is_padded_and_reaches_its_own_port_or_another)
{
	for (int to = MLX5; to <= MLX4_ROCE; to++) {
		struct link link;

		link_open_raw(&link, MLX5, to);
		memset(link.to.buffer, 0xee, BUFFER_SIZE);
		require_eq(link_carry(&link, SAMPLE_SIZE, 0).byte_len, ETH_ZLEN);
		must(memcmp(link.to.buffer, link.from.buffer, ETH_ZLEN));
		require_eq(link.to.buffer[ETH_ZLEN], 0xee);
	}
}

TEST(frames, none_is_longer_than_the_mtu)
{
	struct link link;

	link_open_raw(&link, MLX5, MLX5);
	must(post_receive(&link.to, 0));
	must(link_post(&link, ETH_DATA_LEN + 1, 0));
	expect_success(&link.from);
	require_eq(link_carry(&link, ETH_DATA_LEN, 0).byte_len, ETH_FRAME_LEN);
}

TEST(frames, a_receive_that_is_too_short_fails_its_qp_until_a_reset)
{
	struct link link;

	link_open_raw(&link, MLX5, MLX5);
	must(post_receive_into(&link.to, 0, ETH_ZLEN - 1, link.to.mr->lkey));
	must(link_post(&link, SAMPLE_SIZE, 0));
	expect_success(&link.from);
	expect_completion(&link.to, IBV_WC_LOC_LEN_ERR);
	expect_failed(&link.to);
	must(end_step(&link.to, IBV_QPS_RESET));
	end_connect(&link.to, link.to.remote);
	require_eq(link_carry(&link, SAMPLE_SIZE, 0).byte_len, ETH_ZLEN);
}

TEST(frames, an_infiniband_port_takes_no_raw_qp)
{
	struct end end;

	end_open(&end, (struct shape){ .device = MLX4_IB, .raw = true });
	require_eq(end_step(&end, IBV_QPS_INIT), EINVAL);
}

TEST(frames, qps_and_flows_need_cap_net_raw)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	struct rule rule = sample_rule(MLX5);
	struct ibv_qp_init_attr request;
	struct end end;

	end_open(&end, (struct shape){ .raw = true });
	must(syscall(SYS_capget, &header, sets));
	sets[0].effective &= ~CAP_TO_MASK(CAP_NET_RAW);
	must(syscall(SYS_capset, &header, sets));
	request = end_qp_request(&end);
	require(!ibv_create_qp(end.pd, &request) && errno == EPERM);
	require(!ibv_create_flow(end.qp, &rule.attr) && errno == EPERM);
}

TEST(flows, a_qp_receives_nothing_without_one)
{
	struct link link;

	link_open_raw(&link, MLX5, MLX5);
	require_eq(count("flows"), 1);
	require_eq(ibv_destroy_qp(link.to.qp), EBUSY);
	must(ibv_destroy_flow(link.flow));
	require_eq(count("flows"), 0);
	must(post_receive(&link.to, 0));
	expect_lost(&link);
	must(ibv_destroy_qp(link.to.qp));
}

TEST(flows, each_field_under_the_mask_has_to_match)
{
	static const struct {
		const char *field;
		int offset;
	} cases[] = {
		{ "MAC", -ETH_HLEN + 1 }, { "Ethernet type", -1 }, { "fragment offset", 7 },
		{ "protocol", 9 },	  { "address", 19 },	   { "port", UDP_HEADER + 3 },
	};
	struct link link;
	long steered;

	link_open_raw(&link, MLX5, MLX5);
	must(post_receive(&link.to, 0));
	steered = count("frames-steered");
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		in_case("(another %s)", cases[i].field);
		link.sent[cases[i].offset] ^= 2;
		expect_lost(&link);
		link.sent[cases[i].offset] ^= 2;
	}
	in_case("(another source port)");
	link.sent[UDP_HEADER] ^= 2;
	link_carry(&link, SAMPLE_SIZE, 0);
	require_eq(count("frames-steered"), steered + 1);
}

TEST(flows, the_lowest_priority_number_takes_the_frame)
{
	struct rule rule = sample_rule(MLX5);
	struct link link;

	link_open_raw(&link, MLX5, MLX5);
	rule.attr.priority++;
	require(ibv_create_flow(link.from.qp, &rule.attr));
	link_carry(&link, SAMPLE_SIZE, 0);
	rule.attr.priority = 0;
	require(ibv_create_flow(link.from.qp, &rule.attr));
	must(post_receive(&link.to, 0));
	expect_lost(&link);
}

TEST(flows, a_malformed_rule_is_refused_and_leaves_nothing)
{
	struct rule rule = sample_rule(MLX5);
	struct end raw, connected;

	end_open(&raw, (struct shape){ .raw = true });
	end_open(&connected, (struct shape){ 0 });
	require(!ibv_create_flow(connected.qp, &rule.attr) && errno == EINVAL);
	rule.udp.size--;
	require(!ibv_create_flow(raw.qp, &rule.attr) && errno == EINVAL);
	rule = sample_rule(MLX5);
	rule.attr.port++;
	require(!ibv_create_flow(raw.qp, &rule.attr) && errno == EINVAL);
	require_eq(count("flows"), 0);
}
