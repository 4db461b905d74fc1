/* SPDX-License-Identifier: BSD-2-Clause */
/* Thousands of breaks at seeded moments, under every kind of traffic in both directions. */

/* FABTESTS_BREAKS can ask for any length, and each wait has its own deadline. */
#define TEST_TIMEOUT_S 7200

#include <stdio.h>

#include "write_model.h"

#define ROUND_COUNT 4000
#define LONGEST_FUSE 24
#define LONGEST_BREAK 12
#define HANDSHAKE_STEPS 9
/* After so many steps in which nothing completed, a break stops waiting for more requests. */
#define IDLE_STEPS 4

struct storm {
	unsigned int seed, random;
	struct pair pair;
	struct traffic *traffic;
	long wanted;
	long earlier_qps, earlier_handshakes; /* that other tests broke in this world */
	bool armed;
	long broken;	   /* the simulator's count of QPs when a break was last armed */
	size_t lull;	   /* operations that run with no fault after a break */
	size_t calm_until; /* no break is armed until so many operations are done */
	size_t done, idle_steps;
};

static unsigned int draw(struct storm *storm, unsigned int choices)
{
	return rand_r(&storm->random) % choices;
}

/* A quarter of the recoveries break too: in their handshake, or in their replay. */
static void arm(struct storm *storm)
{
	static const char *const moments[] = { "before", "within", "after" };
	unsigned int sequel = draw(storm, 8), fuse = 1 + draw(storm, LONGEST_FUSE);
	unsigned int requests = draw(storm, 2) ? 1 : 1 + draw(storm, LONGEST_BREAK);
	unsigned int packets = 1 + draw(storm, draw(storm, 4) ? 8 : 256);
	const char *when = moments[draw(storm, ARRAY_SIZE(moments))];
	const char *who = draw(storm, 4) ? "" : "both";

	disarm_breaks();
	storm->broken = sim("count broken-qps") + (sequel == 1);
	storm->armed = true;
	if (sequel == 0)
		sim("break-handshake %u", 1 + draw(storm, HANDSHAKE_STEPS));
	if (sequel == 1)
		sim("break-again %u", 1 + draw(storm, LONGEST_FUSE));
	sim("break-qp %u %s requests=%u packets=%u %s", fuse, when, requests, packets, who);
}

/* Before each step of the traffic, of which so many operations are done. */
static void rage(struct storm *storm, size_t done)
{
	storm->idle_steps = done == storm->done ? storm->idle_steps + 1 : 0;
	storm->done = done;
	if (storm->armed && storm->idle_steps >= IDLE_STEPS)
		sim("break-now");
	if (storm->armed && sim("count broken-qps") > storm->broken) {
		storm->armed = false;
		storm->calm_until = done + storm->lull;
	}
	if (!storm->armed && done >= storm->calm_until)
		arm(storm);
}

static struct storm new_storm(void)
{
	unsigned int seed = number_from("FABTESTS_SEED", 1);

	/* On iWARP a request that is first in line at three breaks in a row counts as refused. */
	return (struct storm){ .seed = seed,
			       .random = seed,
			       .wanted = number_from("FABTESTS_BREAKS", 10000),
			       .earlier_qps = sim("count broken-qps"),
			       .earlier_handshakes = sim("count broken-handshakes"),
			       .lull = is_iwarp() ? MAX(TRAFFIC_DEPTH, WRITE_MODEL_DEPTH) + 1 : 1 };
}

static bool lacks_breaks(const struct storm *storm)
{
	return breaks_so_far() - storm->earlier_qps - storm->earlier_handshakes < storm->wanted;
}

static void print_breaks(const struct storm *storm)
{
	long handshakes = sim("count broken-handshakes") - storm->earlier_handshakes;

	printf("%ld breaks at requests, and %ld in handshakes\n",
	       sim("count broken-qps") - storm->earlier_qps, handshakes);
	require(handshakes >= storm->wanted / 100);
}

static void advance_writes(struct storm *storm, struct write_model *model)
{
	size_t done = write_model_done(model);

	spin_until((rage(storm, done), write_model_step(model), write_model_done(model) > done));
}

static struct write_totals run_write_round(struct storm *storm, uint64_t caps)
{
	const struct config config = { .type = FI_EP_RDM, .caps = ONE_SIDED | caps };
	struct node *nodes[] = { node_open(&config), node_open(&config), node_open(&config) };
	struct write_model *model =
		write_model_start(nodes[0], nodes[1], nodes[2], draw(storm, RAND_MAX));
	struct write_totals totals;

	storm->armed = false;
	storm->calm_until = 0;
	while (lacks_breaks(storm) && write_model_done(model) < ROUND_COUNT)
		advance_writes(storm, model);
	disarm_breaks();
	totals = write_model_drain(model);
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
		require_eq(peer_totals(nodes[i]).failed, 0);
	close_and_count_objects();
	return totals;
}

TEST(random_breaks, no_write_lands_twice_and_one_that_succeeds_lands_once)
{
	struct storm storm = new_storm();
	struct write_totals sum = { 0 };

	for (unsigned int round = 1; lacks_breaks(&storm); round++) {
		struct write_totals totals;

		in_case("round %u with FABTESTS_SEED=%u", round, storm.seed);
		totals = run_write_round(&storm, round % 2 ? 0 : FI_RMA_EVENT);
		if (resumes_writes())
			require_eq(totals.interrupted, 0);
		sum.writes += totals.writes;
		sum.interrupted += totals.interrupted;
		sum.turns += totals.turns;
	}
	print_breaks(&storm);
	printf("%zu writes, %zu of them to the shared word; %zu failed with FI_EINTR\n", sum.writes,
	       sum.turns, sum.interrupted);
	require(sum.turns > 1 && sum.interrupted < sum.writes / 2);
}

static void start_traffic_round(struct storm *storm)
{
	storm->traffic =
		start_traffic(storm->pair, .kinds = TRAFFIC_EVERYTHING, .count = ROUND_COUNT,
			      .both_ways = true, .seed = draw(storm, RAND_MAX));
	storm->calm_until = 0;
}

static void open_storm_pair(struct storm *storm, uint64_t caps)
{
	repeat_writes_unless_resumed();
	storm->pair = open_pair(.type = FI_EP_RDM, .caps = ONE_SIDED | caps);
	storm->armed = false;
}

/* Returns when another operation is done in each direction, or false when all are. */
static bool advance(struct storm *storm)
{
	size_t done = traffic_done(storm->traffic);
	bool more;

	spin_until((rage(storm, done), !(more = traffic_step(storm->traffic))) ||
		   traffic_done(storm->traffic) > done);
	return more;
}

static void calm_down(struct storm *storm)
{
	disarm_breaks();
	traffic_finish(storm->traffic);
	require_eq(peer_totals(storm->pair.a).failed + peer_totals(storm->pair.b).failed, 0);
	close_and_count_objects();
}

TEST(random_breaks, nothing_is_lost_doubled_or_reordered)
{
	struct storm storm = new_storm();

	for (unsigned int round = 1; lacks_breaks(&storm); round++) {
		long before = breaks_so_far();

		in_case("round %u with FABTESTS_SEED=%u", round, storm.seed);
		open_storm_pair(&storm, round % 2 ? 0 : FI_RMA_EVENT);
		start_traffic_round(&storm);
		while (lacks_breaks(&storm) && advance(&storm))
			;
		calm_down(&storm);
		require(breaks_so_far() > before);
	}
	print_breaks(&storm);
}

static void weather(struct storm *storm)
{
	if (advance(storm))
		return;
	disarm_breaks();
	storm->armed = false;
	traffic_finish(storm->traffic);
	start_traffic_round(storm);
}

static bool both_are_on_spare(struct storm *storm, bool spare)
{
	struct fi_keel_peer_totals a = peer_totals(storm->pair.a), b = peer_totals(storm->pair.b);

	return a.connected && b.connected && a.on_spare_path == spare && b.on_spare_path == spare;
}

static void weather_move(struct storm *storm, bool to_spare)
{
	long until;

	retry_until((weather(storm), both_are_on_spare(storm, to_spare)), "the move");
	until = breaks_so_far() + storm->wanted / 40;
	retry_until((weather(storm), breaks_so_far() >= until), "the breaks after the move");
}

/* The fault is by turns one that the ports report, and one that only silence shows. */
static void set_rail(unsigned int rail, unsigned int round, const char *state)
{
	if (round % 2) {
		sim("carrier sim%u:1 %s", rail, state);
		return;
	}
	sim("path sim%u:1 sim%u:1 %s", rail, rail, state);
	sim("path sim0:1 sim1:1 %s", state);
}

TEST(spare_adapter, breaks_on_the_spare_path_and_during_moves_lose_nothing)
{
	const unsigned int rounds = 4;
	struct storm storm = new_storm();

	notice_faults_quickly();
	open_storm_pair(&storm, 0);
	pair_warm(storm.pair);
	poll_for(100);
	start_traffic_round(&storm);
	for (unsigned int round = 1; round <= rounds; round++) {
		in_case("leaving in round %u with FABTESTS_SEED=%u", round, storm.seed);
		set_rail(0, round, "down");
		weather_move(&storm, true);

		/* The first time nothing forces the return. */
		in_case("returning in round %u with FABTESTS_SEED=%u", round, storm.seed);
		set_rail(0, round, "up");
		if (round > 1)
			set_rail(1, round, "down");
		weather_move(&storm, false);
		set_rail(1, round, "up");
	}
	require(peer_totals(storm.pair.a).moved >= 2UL * rounds);
	calm_down(&storm);
	printf("%ld breaks\n", breaks_so_far());
}
