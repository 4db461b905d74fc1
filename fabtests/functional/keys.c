/* SPDX-License-Identifier: BSD-2-Clause */
/* Keys that the application chooses, offsets as addresses, and keys of 4 bytes. */
#include "../common/access.h"
#include "../common/fixture.h"
#include "../common/traffic.h"

static struct pair open_choosing_pair(void)
{
	return open_pair(.type = FI_EP_RDM, .caps = one_sided_caps(FI_EP_RDM), .chosen_keys = true);
}

static struct buffer with_key(struct node *node, size_t len, uint64_t key, uint64_t rights)
{
	struct buffer buf = new_buffer(node, .len = len);

	must(fi_mr_reg(node->domain, buf.data, len, rights, 0, key, 0, &buf.mr, NULL));
	own(&buf.mr->fid);
	buf.key = fi_mr_key(buf.mr);
	require_eq(buf.key, key);
	return buf;
}

TEST(rdm_keys, any_value_is_a_key_and_an_address_is_an_offset)
{
	static const uint64_t keys[] = { 0, 1, 1ULL << 32, (1ULL << 32) + 1, UINT64_MAX - 1 };
	struct pair pair = open_choosing_pair();
	struct buffer regions[ARRAY_SIZE(keys)];
	struct fid_mr *twin;

	require_eq(pair.a->info->domain_attr->mr_mode, 0);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		regions[i] = with_key(pair.b, KIB, keys[i], BOTH_RIGHTS);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		for_each_access(access, pair.a) {
			in_case("%s with key %zu", access->name, i);
			require_allowed(pair, access, slice(regions[i], KIB - WORD, WORD));
		}
		require_eq(fi_mr_reg(pair.b->domain, regions[i].data, 1, BOTH_RIGHTS, 0, keys[i], 0,
				     &twin, NULL),
			   -FI_ENOKEY);
	}
}

TEST(rdm_keys, every_combination_of_modes_carries_every_kind_of_operation)
{
	static const int modes[] = { 0, FI_MR_VIRT_ADDR, FI_MR_PROV_KEY | FI_MR_ALLOCATED };

	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		struct config config = { .type = FI_EP_RDM, .caps = one_sided_caps(FI_EP_RDM) };
		struct fi_info *hints = hints_for(&config);

		in_case("mr_mode %#x", modes[i]);
		hints->domain_attr->mr_mode = modes[i];
		config.info = entries_for(hints);
		require_eq(config.info->domain_attr->mr_mode, modes[i]);
		traffic_finish(start_traffic(pair_open(&config), .kinds = TRAFFIC_EVERYTHING,
					     .count = 40, .both_ways = true));
	}
}

TEST(rdm_keys, bounds_rights_and_unknown_keys_are_refused_and_harm_no_other_work)
{
	struct pair pair = open_choosing_pair();
	struct buffer good = with_key(pair.b, 2 * WORD, 1, BOTH_RIGHTS);
	struct buffer read_only = with_key(pair.b, WORD, 2, FI_REMOTE_READ);
	struct buffer beyond = good, wrapping = good, unknown = good;

	beyond.addr = WORD + WORD;
	wrapping.addr = -WORD;
	unknown.key = 3;
	for_each_access(access, pair.a) {
		in_case("%s", access->name);
		require_refused(pair, access, beyond);
		require_refused(pair, access, wrapping);
		require_refused(pair, access, unknown);
		(access->rights & FI_REMOTE_WRITE ? require_refused : require_allowed)(pair, access,
										       read_only);
		require_allowed(pair, access, good);
	}
	in_case("a key that was refused, once it exists");
	require_allowed(pair, accesses, with_key(pair.b, WORD, 3, BOTH_RIGHTS));
}

TEST(rdm_keys, a_closed_key_fails_and_a_reused_one_reaches_only_the_new_region)
{
	struct pair pair = open_choosing_pair();
	struct buffer old = { 0 };

	for (unsigned int round = 1; round <= 12; round++) {
		size_t len = round % 2 ? WORD : RENDEZVOUS_LEN;
		struct buffer region = with_key(pair.b, len, 7, BOTH_RIGHTS);
		struct buffer out = new_buffer(pair.a, .len = len, .seed = round);

		start_write(pair.a, .buf = out, .remote = region, .flags = FI_DELIVERY_COMPLETE);
		await_sent(pair.a, out);
		require(holds(region, round) && holds(old, round - 1));
		release(&region.mr->fid);
		if (round % 3 == 0)
			require_refused(pair, accesses, region);
		old = region;
	}
}

TEST(rdm_keys, a_key_that_is_reused_under_a_stream_of_writes_gets_each_whole_or_not_at_all)
{
	enum {
		WRITES = 32
	};
	struct pair pair = open_choosing_pair();
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1);
	struct buffer first = with_key(pair.b, WRITES * EAGER_LEN, 7, BOTH_RIGHTS), second;
	bool ended[WRITES] = { 0 };
	size_t landed = 0, failed;

	require_allowed(pair, accesses, first);
	for (size_t i = 0; i < WRITES; i++) {
		if (i == WRITES / 2) {
			release(&first.mr->fid);
			second = with_key(pair.b, first.len, 7, BOTH_RIGHTS);
		}
		start_write(pair.a, .buf = out, .remote = slot(first, i, EAGER_LEN),
			    .context = &ended[i], .flags = FI_DELIVERY_COMPLETE);
	}
	failed = await_each_ending(pair.a->tx_cq, ended, WRITES);
	for (size_t i = 0; i < WRITES; i++) {
		require(i < WRITES / 2 || holds(slot(first, i, EAGER_LEN), 0));
		landed +=
			holds(slot(first, i, EAGER_LEN), 1) + holds(slot(second, i, EAGER_LEN), 1);
	}
	require(landed >= WRITES - failed && landed <= WRITES);
	require(holds(slot(second, WRITES - 1, EAGER_LEN), 1));
}

TEST_EACH_TYPE(keys, of_four_bytes_are_given_on_request)
{
	struct config config = { .type = type, .caps = one_sided_caps(type) };
	struct fi_info *hints = hints_for(&config);
	struct buffer region;
	struct pair pair;

	hints->domain_attr->mr_key_size = 4;
	config.info = entries_for(hints);
	require_eq(config.info->domain_attr->mr_key_size, 4);
	pair = pair_open(&config);
	region = new_region(pair.b, .len = WORD);
	require(region.key <= UINT32_MAX);
	for_each_access(access, pair.a)
		require_allowed(pair, access, region);
}
