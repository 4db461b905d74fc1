/* SPDX-License-Identifier: BSD-2-Clause */
/* Where each profile computes and checks IP sums, whatever it advertises; and damage on demand. */
#include "packet.h"

static bool is_verified(struct link *link, uint32_t size, unsigned int flags)
{
	return link_carry(link, size, flags).wc_flags & IBV_WC_IP_CSUM_OK;
}

static void spoil_sums(struct link *link)
{
	memset(link->sent + IP_SUM, 0x5a, 2);
	memset(link->sent + UDP_SUM, 0x5a, 2);
}

static void expect_offload(struct link *link)
{
	long filled = count("sums-filled"), verified = count("sums-verified");

	spoil_sums(link);
	require(!is_verified(link, SAMPLE_SIZE, 0));
	require(is_verified(link, SAMPLE_SIZE, IBV_SEND_IP_CSUM));
	must(memcmp(link->received, sample, SAMPLE_SIZE));
	require(is_filled(link->sent + IP_SUM, 0x5a, 2));
	require_eq(count("sums-filled"), filled + 1);
	require_eq(count("sums-verified"), verified + 1);
}

TEST(sums, mellanox_adapters_advertise_the_same_whatever_works)
{
	const unsigned int bits = IBV_DEVICE_UD_IP_CSUM | IBV_DEVICE_RAW_IP_CSUM;

	for (int device = MLX5; device <= MLX4_IB_NO_CSUM; device++) {
		struct ibv_device_attr attr;

		in_case("(sim%d)", device);
		must(ibv_query_device(device_open(device), &attr));
		require_eq(attr.vendor_part_id, device == MLX5 ? 4119 : 4099);
		require_eq(attr.device_cap_flags & (bits | IBV_DEVICE_RC_IP_CSUM),
			   device == MLX4_IB_NO_CSUM ? 0 : bits);
		require(attr.device_cap_flags & IBV_DEVICE_MANAGED_FLOW_STEERING);
	}
}

TEST(sums, raw_qps_overwrite_and_verify_them)
{
	for (int device = MLX5; device <= MLX4_ROCE; device++) {
		struct link link;

		link_open_raw(&link, device, device);
		expect_offload(&link);
	}
}

TEST(sums, mlx4_overwrites_and_verifies_them_on_infiniband_ud_after_an_ipoib_header)
{
	struct link link;

	link_open_ud(&link, MLX4_IB, MLX4_IB);
	expect_offload(&link);
	memcpy(link.from.buffer, sample, SAMPLE_SIZE);
	require(!is_verified(&link, SAMPLE_SIZE, IBV_SEND_IP_CSUM));
}

TEST(sums, mlx4_refuses_the_flag_on_roce_ud_and_where_it_lacks_the_bit)
{
	static const int devices[] = { MLX4_ROCE, MLX4_IB_NO_CSUM };

	for (size_t i = 0; i < COUNT_OF(devices); i++) {
		struct link link;

		link_open_ud(&link, devices[i], devices[i]);
		require_eq(link_post(&link, SAMPLE_SIZE, IBV_SEND_IP_CSUM), EINVAL);
		require(!is_verified(&link, SAMPLE_SIZE, 0));
	}
}

TEST(sums, mlx5_ignores_the_flag_on_ud_and_verifies_nothing)
{
	struct link link;

	link_open_ud(&link, MLX5, MLX5);
	require(!is_verified(&link, SAMPLE_SIZE, 0));
	spoil_sums(&link);
	require(!is_verified(&link, SAMPLE_SIZE, IBV_SEND_IP_CSUM));
	must(memcmp(link.received, link.sent, SAMPLE_SIZE));
}

TEST(sums, rc_ignores_the_flag)
{
	struct work work;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ .device = MLX4_ROCE });
	must(post_receive(&b, 0));
	prepare(&work, &a, IBV_WR_SEND, MESSAGE_SIZE);
	work.wr.send_flags |= IBV_SEND_IP_CSUM;
	must(post(&a, &work));
	require_eq(expect_success(&b).wc_flags, 0);
}

TEST(sums, each_end_does_its_part_without_the_other)
{
	struct link link;

	link_open_ud(&link, MLX4_IB_NO_CSUM, MLX4_IB);
	require(is_verified(&link, SAMPLE_SIZE, 0));
	link_open_ud(&link, MLX4_IB, MLX4_IB_NO_CSUM);
	spoil_sums(&link);
	require(!is_verified(&link, SAMPLE_SIZE, IBV_SEND_IP_CSUM));
	must(memcmp(link.received, sample, SAMPLE_SIZE));
}

TEST(sums, fragments_options_and_a_missing_sum_are_not_verified)
{
	enum {
		MORE_FRAGMENTS = 0x20,
		NO_OPERATION = 1,
		OPTIONS = 4
	};
	struct link link;

	link_open_raw(&link, MLX5, MLX5);
	memset(link.sent + UDP_SUM, 0, 2);
	require(!is_verified(&link, SAMPLE_SIZE, 0));

	memcpy(link.sent, sample, SAMPLE_SIZE);
	link.sent[6] = MORE_FRAGMENTS;
	require(!is_verified(&link, SAMPLE_SIZE, IBV_SEND_IP_CSUM));

	memcpy(link.sent, sample, UDP_HEADER);
	memset(link.sent + UDP_HEADER, NO_OPERATION, OPTIONS);
	memcpy(link.sent + UDP_HEADER + OPTIONS, sample + UDP_HEADER, SAMPLE_SIZE - UDP_HEADER);
	link.sent[0]++;
	link.sent[3] += OPTIONS;
	require(!is_verified(&link, SAMPLE_SIZE + OPTIONS, IBV_SEND_IP_CSUM));
	must(memcmp(link.received + OPTIONS + UDP_SUM, sample + UDP_SUM, 2));
}

static void flip_each_bit(struct link *link)
{
	long before = count("corrupted");

	for (size_t bit = 0; bit < SAMPLE_SIZE * 8; bit++) {
		in_case("(bit %zu)", bit);
		must(control("corrupt 2 %zu", link->header_size * 8 + bit));
		require(is_verified(link, SAMPLE_SIZE, IBV_SEND_IP_CSUM));
		require(!is_verified(link, SAMPLE_SIZE, IBV_SEND_IP_CSUM));
		link->received[bit / 8] ^= 1 << bit % 8;
		must(memcmp(link->received, sample, SAMPLE_SIZE));
	}
	require(is_verified(link, SAMPLE_SIZE, IBV_SEND_IP_CSUM));
	require_eq(count("corrupted"), before + SAMPLE_SIZE * 8);
}

TEST(damage, the_chosen_bit_of_the_nth_is_flipped_between_the_sums_and_the_check)
{
	struct link link;

	link_open_raw(&link, MLX5, MLX4_ROCE);
	flip_each_bit(&link);
	link_open_ud(&link, MLX4_IB, MLX4_IB);
	flip_each_bit(&link);
}

TEST(damage, a_bit_beyond_the_end_spoils_nothing)
{
	long before = count("corrupted");
	struct link link;

	link_open_ud(&link, MLX4_IB, MLX4_IB);
	must(control("corrupt 1 %d", (IPOIB_HEADER + SAMPLE_SIZE) * 8));
	require(is_verified(&link, SAMPLE_SIZE, 0));
	require_eq(count("corrupted"), before);
}
