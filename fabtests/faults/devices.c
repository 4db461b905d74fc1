/* SPDX-License-Identifier: BSD-2-Clause */
/* Devices that differ from the real one: less inline data, shorter messages, no access at all. */
#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/fixture.h"
#include "../common/traffic.h"
#include "verbs.h"

static const enum fi_ep_type types[] = { FI_EP_MSG, FI_EP_RDM };

static struct fi_info *first_entry(enum fi_ep_type type)
{
	return entries_for(hints_for(&(struct config){ .type = type }));
}

/* The provider may cache a device's limits, so a child process queries the undisguised device. */
static void read_inject_sizes_in_a_child(size_t sizes[ARRAY_SIZE(types)])
{
	const size_t len = ARRAY_SIZE(types) * sizeof(*sizes);
	int ends[2];
	pid_t child;

	must(pipe(ends));
	child = fork();
	require(child >= 0);
	if (!child) {
		for (size_t i = 0; i < ARRAY_SIZE(types); i++)
			sizes[i] = first_entry(types[i])->tx_attr->inject_size;
		_exit(write(ends[1], sizes, len) < 0);
	}
	close(ends[1]);
	require_eq(read(ends[0], sizes, len), len);
	close(ends[0]);
	require_eq(waitpid(child, NULL, 0), child);
}

static void use_small_transfers(struct pair pair)
{
	static const size_t lens[] = { 0, 1, 24, 47, 48, 49, 80, 96, 101, 102, 220 };

	exchange_largest_inject(pair.a, pair.b);
	exchange_largest_inject(pair.b, pair.a);
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++)
		exchange(pair.a, pair.b, lens[i]);
	write_and_read(pair.a, pair.b, TINY_LEN);
}

static void check_inline_limit(enum inline_rule rule, uint32_t limit, int refusal_errno)
{
	size_t usual[ARRAY_SIZE(types)];
	struct pair pair;

	read_inject_sizes_in_a_child(usual);
	verbs_disguise = (struct verbs_disguise){ .inline_rule = rule,
						  .max_inline = limit,
						  .refusal_errno = refusal_errno };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		pair = open_pair(.type = types[i], .caps = FI_RMA);
		in_case("endpoint type %d", types[i]);
		require_eq(pair.a->info->tx_attr->inject_size, usual[i]);
		use_small_transfers(pair);
	}
	require_eq(verbs_posts().inline_overruns, 0);
	/* If the vendor is not hidden, the provider first tries the limit in its table. */
	require(verbs_counts().qps_refused <= (verbs_counts().vendors_shown ? 2 : 1));

	/* A provider that never sent inline would pass all the checks above. */
	require(!limit || (verbs_posts().inlined > 0) == verbs_device_inlines(pair.a, 1));
}

TEST(inline_size, a_device_that_refuses_all_inline_data_still_injects)
{
	check_inline_limit(INLINE_REFUSED, 0, EINVAL);
}

TEST(inline_size, a_limit_of_48_is_found_whatever_the_errno)
{
	check_inline_limit(INLINE_REFUSED, 48, ENOMEM);
}

TEST(inline_size, a_limit_of_101_is_found_whatever_the_errno)
{
	check_inline_limit(INLINE_REFUSED, 101, EOPNOTSUPP);
}

TEST(inline_size, a_grant_that_was_silently_lowered_is_respected)
{
	check_inline_limit(INLINE_LOWERED, 32, 0);
}

TEST_MSG_AND_RDM(inline_size, a_setting_above_the_devices_limit_is_lowered)
{
	struct pair pair;

	must(setenv("FI_KEEL_INLINE_SIZE", "4096", 1));
	pair = open_pair(.type = type, .caps = FI_RMA);
	use_small_transfers(pair);
	require_eq(verbs_posts().inline_overruns, 0);
	require_eq(verbs_posts().inlined > 0, verbs_device_inlines(pair.a, 1));
	require(verbs_counts().qps_refused <= 1);
}

TEST(rdm_max_message, transfers_above_the_ports_limit_are_split)
{
	const size_t limit = 64 * KIB;
	struct pair pair;

	verbs_disguise.max_msg_size = limit;
	pair = open_pair(.type = FI_EP_RDM, .caps = FI_RMA);
	require(pair.a->info->ep_attr->max_msg_size > 4 * MIB);
	exchange(pair.a, pair.b, limit + 1);
	exchange(pair.a, pair.b, 3 * MIB + 1);
	write_and_read(pair.a, pair.b, 3 * MIB + 1);
	require(verbs_posts().longest > 0 && verbs_posts().longest <= limit);
}

TEST(msg_max_message, the_ports_limit_is_the_endpoints)
{
	verbs_disguise.max_msg_size = 64 * KIB;
	require_eq(first_entry(FI_EP_MSG)->ep_attr->max_msg_size, 64 * KIB);
}

TEST(rdm_no_srq, traffic_runs_on_credits_and_outlives_its_qps)
{
	struct verbs_counts before;
	struct traffic *traffic;
	struct pair pair;

	verbs_repeat_writes_unless_resumed();
	verbs_disguise.no_srq = true;
	pair = open_pair(.type = FI_EP_RDM, .caps = FI_RMA);
	traffic = start_traffic(pair, .kinds = TRAFFIC_ALL, .count = 400, .both_ways = true);
	traffic_run_until(traffic, 100);
	before = verbs_counts();
	verbs_break(pair.a, NULL);
	traffic_run_until(traffic, 250);
	verbs_break(pair.b, NULL);
	traffic_finish(traffic);
	verbs_require_replaced(before);
	require_eq(verbs_counts().qps_on_srq, 0);
}

TEST(rdm_no_srq, floods_in_both_directions_finish_with_no_inline_space_either)
{
	const size_t count = 300;
	struct node *nodes[2];
	struct pair pair;

	verbs_disguise = (struct verbs_disguise){ .no_srq = true, .inline_rule = INLINE_LOWERED };
	pair = open_pair(.type = FI_EP_RDM);
	nodes[0] = pair.a;
	nodes[1] = pair.b;
	for (size_t n = 0; n < 2 * count; n++)
		start_send(nodes[n % 2], .call = CALL_INJECT, .tag = 1,
			   .buf = new_buffer(nodes[n % 2], .len = TINY_LEN, .seed = n + 1));
	for (size_t n = 0; n < 2 * count; n++) {
		struct node *to = nodes[!(n % 2)];
		struct buffer in = new_buffer(to, .len = TINY_LEN);

		start_recv(to, .buf = in, .tag = 1);
		await_received(to, in, ((struct buffer){ .len = in.len, .seed = n + 1 }));
	}
	require_eq(verbs_posts().inlined, 0);
}

TEST(discovery, a_device_that_cannot_be_opened_is_skipped)
{
	struct fi_info *info;

	verbs_disguise.unopenable = true;
	require_eq(fi_getinfo(API_VERSION, NULL, NULL, 0, bare_hints(), &info), -FI_ENODATA);
	require(verbs_counts().opens_refused > 0);
}
