/* SPDX-License-Identifier: BSD-2-Clause */
/* What a key lets a peer do, and no more. Regions and windows keep the same promises. */
#include "../common/access.h"
#include "../common/fixture.h"

#define GUARD_SEED 9
#define VIEW_LEN (4 * WORD)

enum view {
	REGION,
	WINDOW,
	WHOLE_WINDOW, /* which some adapters bind although they bind no other */
	VIEWS
};

enum flaw {
	STRADDLES_START,
	STRADDLES_END,
	BEYOND_END,
	WRONG_KEY,
	CLOSED,
	READ_ONLY,
	WRITE_ONLY,
	NO_RIGHTS,
	FLAWS
};

static uint64_t rights_with(enum flaw flaw)
{
	if (flaw == READ_ONLY || flaw == WRITE_ONLY)
		return flaw == READ_ONLY ? FI_REMOTE_READ : FI_REMOTE_WRITE;
	return flaw == NO_RIGHTS ? 0 : BOTH_RIGHTS;
}

/* The middle third of the memory. Half a word less at each end lets an aligned word straddle it. */
static struct buffer open_view(struct node *node, struct buffer memory, enum view view,
			       uint64_t rights)
{
	const size_t start = VIEW_LEN + WORD / 2, len = VIEW_LEN - WORD;

	if (view == REGION)
		return region_over(node, slice(memory, start, len), rights);
	if (view == WHOLE_WINDOW)
		return window_over(node, region_over(node, slice(memory, start, len), BOTH_RIGHTS),
				   rights);
	return window_over(node, slice(region_over(node, memory, BOTH_RIGHTS), start, len), rights);
}

/* Returns whether the access was one to be refused. */
static bool check_access(struct pair pair, const struct access *access, enum view view,
			 enum flaw flaw)
{
	static const size_t words[FLAWS] = {
		[STRADDLES_START] = 4, [STRADDLES_END] = 7, [BEYOND_END] = 9
	};
	struct buffer memory = { .len = 3 * VIEW_LEN, .data = scratch(3 * VIEW_LEN) };
	struct buffer opened = open_view(pair.b, fill(memory, GUARD_SEED), view, rights_with(flaw));
	struct buffer target = slot(memory, words[flaw] ? words[flaw] : 5, WORD);
	bool has_rights = !(rights_needed(pair.a, access) & ~rights_with(flaw));
	bool allowed = has_rights && flaw >= READ_ONLY;

	in_case("%s, view %d, flaw %d", access->name, view, flaw);
	target.addr = (uintptr_t)target.data;
	target.key = opened.key;
	if (flaw == CLOSED) {
		require_allowed(pair, access, target);
		release(&opened.mr->fid);
	}
	/* The same change in both halves passes the initiator's check, and reaches the target. */
	if (flaw == WRONG_KEY)
		target.key ^= 0x0000005500000055;
	(allowed ? require_allowed : require_refused)(pair, access, target);
	require(holds(memory, GUARD_SEED));
	return !allowed;
}

/* A refusal costs a connection, so each flaw meets one RMA call, which changes with the view. */
static void check_view(enum fi_ep_type type, enum view view)
{
	const struct config config = { .type = type, .caps = one_sided_caps(type) };
	struct pair pair = pair_open(&config);

	for (int flaw = 0; flaw < FLAWS; flaw++) {
		bool is_about_rights = flaw == READ_ONLY || flaw == WRITE_ONLY;

		for_each_access(access, pair.a) {
			bool is_cheap = access->atomic && type == FI_EP_RDM;
			bool has_turn =
				access->atomic
					? access->call == op_fetch_add
					: is_about_rights || access == &accesses[(flaw + view) % 2];

			if ((is_cheap || has_turn) && check_access(pair, access, view, flaw))
				pair = pair_after_refusal(pair, &config);
		}
	}
	pair_warm(pair);
}

TEST_MSG_AND_RDM(protection, a_region_allows_only_its_key_range_and_rights_until_it_is_closed)
{
	check_view(type, REGION);
}

TEST_MSG_AND_RDM(protection, a_window_allows_only_its_key_range_and_rights_until_it_is_closed)
{
	check_view(type, WINDOW);
}

TEST_MSG_AND_RDM(protection, a_window_on_a_whole_region_keeps_the_same_limits)
{
	check_view(type, WHOLE_WINDOW);
}

TEST_MSG_AND_RDM(protection, a_key_with_any_one_bit_flipped_fails_alone)
{
	struct pair pair = open_pair(.type = type, .caps = one_sided_caps(type));
	struct buffer target = new_region(pair.b, .len = WORD, .seed = GUARD_SEED);
	struct buffer local = new_buffer(pair.a, .len = 3 * WORD);

	for_each_access(access, pair.a) {
		for (int bit = 0; bit < 64; bit++) {
			struct buffer wrong = target;
			unsigned int completed = 0;

			in_case("%s with bit %d flipped", access->name, bit);
			wrong.key ^= (uint64_t)1 << bit;
			start_read(pair.a, .buf = fill(slot(local, 0, WORD), 0), .remote = target);
			op_post(access->call, pair.a,
				&(struct op){ .buf = fill(slot(local, 1, WORD), 1),
					      .remote = wrong });
			start_read(pair.a, .buf = fill(slot(local, 2, WORD), 0), .remote = target);
			for (size_t n = 0; n < 3; n++) {
				struct completion done = next_completion(pair.a->tx_cq);
				size_t i = ((uintptr_t)done.context - (uintptr_t)local.data) / WORD;

				require(pair.a->info->tx_attr->comp_order ? i == n : i < 3);
				require_eq(done.err, i == 1 ? FI_EACCES : 0);
				require(holds(slot(local, i, WORD), i == 1 ? 1 : GUARD_SEED));
				completed |= 1U << i;
			}
			require_eq(completed, 07);
		}
	}
	require(holds(target, GUARD_SEED));
}
