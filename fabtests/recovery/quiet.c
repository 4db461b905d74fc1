/* SPDX-License-Identifier: BSD-2-Clause */
/* What a healthy connection posts for the sake of recovery: nothing, unless the peer is silent. */
#include "peers.h"

/* keel sends a keepalive to a silent peer about every 2 s. */
#define TWO_KEEPALIVES_MS 5000
#define NEVER_TAG 9

static struct pair open_waiting_pair(void)
{
	struct pair pair = open_pair_on_ports(1, 1);

	start_recv(pair.a, .peer = &pair.a->peer, .tag = NEVER_TAG, .context = pair.a);
	start_recv(pair.b, .peer = &pair.b->peer, .tag = NEVER_TAG, .context = pair.b);
	poll_for(100);
	return pair;
}

static uint64_t keepalives_of(struct pair pair)
{
	return peer_totals(pair.a).probes + peer_totals(pair.b).probes;
}

static void keep_busy(bool both_ways)
{
	struct pair pair = open_waiting_pair();
	long posts = sim("count posts"), messages = 0;
	/* Otherwise acks need packets of their own, however healthy the peer is. */
	bool needs_no_ack = !is_iwarp() && (both_ways || sim("count srqs"));

	for (int64_t end = now_ms() + TWO_KEEPALIVES_MS; now_ms() < end; sleep_ms(1)) {
		await_arrival(pair.a, pair.b);
		if (both_ways)
			await_arrival(pair.b, pair.a);
		messages += 1 + both_ways;
	}
	require_eq(keepalives_of(pair), 0);
	if (needs_no_ack)
		require_eq(sim("count posts") - posts, messages);
}

TEST(quiet, a_ping_pong_posts_nothing_extra_though_directed_receives_wait)
{
	keep_busy(true);
}

TEST(quiet, a_stream_one_way_posts_nothing_extra_though_directed_receives_wait)
{
	keep_busy(false);
}

TEST(quiet, an_idle_connection_posts_nothing_until_a_receive_waits_on_it)
{
	struct pair pair = open_pair_on_ports(1, 1);
	long posts;

	poll_for(100);
	posts = sim("count posts");
	poll_for(TWO_KEEPALIVES_MS);
	require_eq(sim("count posts"), posts);

	start_recv(pair.a, .peer = &pair.a->peer, .context = &pair);
	wait_until(peer_totals(pair.a).probes && sim("count posts") > posts);
	require_eq(peer_totals(pair.b).probes, 0);
}
