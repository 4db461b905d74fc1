/* SPDX-License-Identifier: BSD-2-Clause */
/* Breaks of any QP at seeded moments, under striped transfers. */

#define TEST_TIMEOUT_S 7200

#include "large.h"

#define LEN (2 * MIB)
/* Less than a packet, so that each packet of a write has a mark. */
#define MARK_EVERY 512
#define MARKS (LEN / MARK_EVERY)

struct storm {
	unsigned int random;
	long broken, wanted;
};

static unsigned int draw(struct storm *storm, unsigned int choices)
{
	return rand_r(&storm->random) % choices;
}

static struct storm new_storm(void)
{
	return (struct storm){ .random = number_from("FABTESTS_SEED", 1),
			       .wanted = breaks_so_far() + number_from("FABTESTS_BREAKS", 1000) };
}

/* Between transfers. One break in four has another behind it, in a handshake or in the replay. */
static bool rage(struct storm *storm)
{
	static const char *const moments[] = { "before", "within", "after" };
	unsigned int sequel = draw(storm, 8), fuse = 1 + draw(storm, 48);
	unsigned int packets = 1 + draw(storm, 32), moment = draw(storm, ARRAY_SIZE(moments));

	disarm_breaks();
	/* Lanes that were lost are to be back, more often than not. */
	poll_for((int)draw(storm, 12));
	if (sequel == 0)
		sim("break-handshake %u", 1 + draw(storm, 9));
	if (sequel == 1)
		sim("break-again %u", 1 + draw(storm, 24));
	if (breaks_so_far() < storm->wanted)
		sim("break-qp %u %s packets=%u %s", fuse, moments[moment], packets,
		    draw(storm, 4) ? "" : "both");
	return breaks_so_far() < storm->wanted;
}

static void calm_down(struct pair pair)
{
	disarm_breaks();
	printf("%ld breaks; %ld MiB on the first rail and %ld on the second\n", breaks_so_far(),
	       port_bytes(0) / 2 / (long)MIB, port_bytes(1) / 2 / (long)MIB);
	require(port_bytes(1) > port_bytes(0) / 20);
	require_quiet(pair.a->tx_cq);
	require_quiet(pair.a->rx_cq);
	require_eq(peer_totals(pair.a).failed + peer_totals(pair.b).failed, 0);
	close_and_count_objects();
}

TEST(striped_breaks, no_transfer_is_lost_or_damaged)
{
	struct storm storm = new_storm();
	struct large larges[WAYS + 1];
	struct pair pair;

	repeat_writes_unless_resumed();
	pair = open_pair_on_ports(1, 1);
	for (enum way way = 0; way < WAYS; way++)
		larges[way] = new_large(pair, way, LEN + way);
	larges[WAYS] = new_large((struct pair){ pair.b, pair.a }, BY_WRITE, LEN);
	while (rage(&storm)) {
		struct large *large = &larges[draw(&storm, WAYS)];
		bool both_ways = large->way != BY_MESSAGE && draw(&storm, 2);

		start_large(large);
		if (both_ways)
			move_large(&larges[WAYS]);
		finish_large(large);
	}
	calm_down(pair);
}

/* The target takes each mark that it finds, so one that lands again is found again. */
static void take_marks(struct buffer target, uint8_t found[MARKS])
{
	for (size_t i = 0; i < MARKS; i++) {
		volatile uint8_t *mark = &target.data[i * MARK_EVERY];

		if (*mark) {
			*mark = 0;
			found[i]++;
		}
	}
}

TEST(striped_breaks, no_byte_of_a_write_lands_twice)
{
	struct storm storm = new_storm();
	struct large large = new_large(open_pair_on_ports(1, 1), BY_WRITE, LEN);
	size_t writes = 0, interrupted = 0;

	memset(large.from.data, 1, LEN);
	while (rage(&storm)) {
		uint8_t found[MARKS] = { 0 };
		struct completion done;

		start_write(large.pair.a, .buf = large.from, .remote = large.to,
			    .flags = FI_DELIVERY_COMPLETE);
		wait_until(
			(take_marks(large.to, found), poll_completion(large.pair.a->tx_cq, &done)));
		take_marks(large.to, found);
		require(!done.err || (done.err == FI_EINTR && !resumes_writes()));
		for (size_t i = 0; i < MARKS; i++)
			require(found[i] == 1 || (done.err && !found[i]));
		writes++;
		interrupted += done.err != 0;
	}
	printf("%zu writes, of which %zu failed with FI_EINTR\n", writes, interrupted);
	calm_down(large.pair);
}
