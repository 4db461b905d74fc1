/* SPDX-License-Identifier: BSD-2-Clause */
/* The connection breaks at the first step of a protocol, then at the second, until none is left. */
#include <pthread.h>
#include <stdio.h>

#include "../common/access.h"
#include "recovery.h"

#define LONG_LEN (2 * CHUNK_LEN + 1)

static const char *const manners[] = { "before", "after", "within both", "after both" };

#define for_each_manner(manner)                                                               \
	for (const char *const *(manner) = manners; (manner) < manners + ARRAY_SIZE(manners); \
	     (manner)++)

struct protocol {
	const char *name;
	unsigned int kinds;
	size_t len;
	uint64_t caps;
	size_t requests; /* the fewest that one operation can take */
};

/* Arms the faults, runs the protocol, and returns whether the fault at this step fired. */
typedef bool trial(const struct protocol *protocol, size_t step, const char *manner);

static size_t try_each_step(trial *try, const struct protocol *protocol, const char *manner)
{
	size_t steps = 0;

	do
		in_case("%s, step %zu, %s", protocol->name, ++steps, manner);
	while (try(protocol, steps, manner));
	return steps - 1;
}

static struct pair open_for(const struct protocol *protocol)
{
	repeat_writes_unless_resumed();
	return open_pair(.type = FI_EP_RDM, .caps = ONE_SIDED | protocol->caps);
}

static struct pair open_settled(const struct protocol *protocol)
{
	return settle(pair_warm(open_for(protocol)));
}

/* The caller has armed the faults. Returns how many of them fired. */
static long run(struct pair pair, const struct protocol *protocol, size_t count, bool both_ways,
		long breaks_before)
{
	struct traffic *traffic = start_traffic(pair, .kinds = protocol->kinds, .count = count,
						.len = protocol->len, .both_ways = both_ways);

	spin_until(!traffic_step(traffic));
	/* The request that counts a read follows its completion, and is a step too. */
	spin_until(traffic_is_counted(traffic));
	disarm_breaks();
	traffic_finish(traffic);
	close_beside_peer(pair);
	close_and_count_objects();
	return breaks_so_far() - breaks_before;
}

static bool break_request(const struct protocol *protocol, size_t step, const char *manner,
			  bool both_ways)
{
	struct pair pair = open_settled(protocol);
	long before = breaks_so_far();

	sim("break-qp %zu %s", step, manner);
	return run(pair, protocol, 2, both_ways, before);
}

static bool break_one_way(const struct protocol *protocol, size_t step, const char *manner)
{
	return break_request(protocol, step, manner, false);
}

static bool break_both_ways(const struct protocol *protocol, size_t step, const char *manner)
{
	return break_request(protocol, step, manner, true);
}

static void break_each_request(const struct protocol *protocols, size_t count)
{
	for (const struct protocol *protocol = protocols; protocol < protocols + count;
	     protocol++) {
		for_each_manner(manner)
		{
			require(try_each_step(break_one_way, protocol, *manner) >=
				2 * protocol->requests);
			if (protocol->len != LONG_LEN)
				require(try_each_step(break_both_ways, protocol, *manner) >=
					4 * protocol->requests);
		}
	}
	printf("%ld breaks\n", breaks_so_far());
}

TEST(steps, messages_outlive_a_break_at_each_request)
{
	static const struct protocol protocols[] = {
		{ "inline", TRAFFIC_SEND, TINY_LEN, 0, 1 },
		{ "eager", TRAFFIC_SEND, INJECT_LIMIT, 0, 1 },
		{ "delivery-complete", TRAFFIC_DELIVERY_COMPLETE, EAGER_LEN, 0, 1 },
		{ "rendezvous", TRAFFIC_SEND, RENDEZVOUS_LEN, 0, 3 },
		{ "rendezvous in fragments", TRAFFIC_SEND, LONG_LEN, 0, 3 },
		{ "three segments", TRAFFIC_VECTOR, RENDEZVOUS_LEN, 0, 9 },
	};

	break_each_request(protocols, ARRAY_SIZE(protocols));
}

TEST(steps, one_sided_operations_outlive_a_break_at_each_request)
{
	static const struct protocol protocols[] = {
		{ "inline write", TRAFFIC_WRITE, TINY_LEN, 0, 1 },
		{ "copied write", TRAFFIC_WRITE, EAGER_LEN, 0, 1 },
		{ "write in fragments", TRAFFIC_WRITE, LONG_LEN, 0, 3 },
		{ "write with data", TRAFFIC_WRITE_DATA, RENDEZVOUS_LEN, 0, 2 },
		{ "copied read", TRAFFIC_READ, EAGER_LEN, 0, 1 },
		{ "read in fragments", TRAFFIC_READ, LONG_LEN, 0, 3 },
		{ "atomic", TRAFFIC_ATOMIC, TINY_LEN, 0, 2 },
		{ "fence", TRAFFIC_FENCE, RENDEZVOUS_LEN, 0, 1 },
		{ "counted write", TRAFFIC_WRITE, EAGER_LEN, FI_RMA_EVENT, 2 },
		{ "counted read", TRAFFIC_READ, RENDEZVOUS_LEN, FI_RMA_EVENT, 2 },
	};

	break_each_request(protocols, ARRAY_SIZE(protocols));
}

static const struct protocol mixture = { "mixture", TRAFFIC_EVERYTHING, 0, FI_RMA_EVENT, 1 };

#define MIXED_COUNT 12
/* On iWARP: each side's move to INIT, the request and the answer. */
#define FEWEST_HANDSHAKE_STEPS 4

static bool break_first_handshake(const struct protocol *protocol, size_t step, const char *manner)
{
	struct pair pair = open_for(protocol);
	long before = breaks_so_far();

	sim("break-handshake %zu", step);
	return run(pair, protocol, MIXED_COUNT, !strcmp(manner, "crossing"), before);
}

TEST(steps, the_first_handshake_outlives_a_break_at_each_step)
{
	require(try_each_step(break_first_handshake, &mixture, "alone") >= FEWEST_HANDSHAKE_STEPS);
	require(try_each_step(break_first_handshake, &mixture, "crossing") >=
		FEWEST_HANDSHAKE_STEPS);
	printf("%ld breaks\n", breaks_so_far());
}

/* On siw, a side that withdrew its request would hold up the answer to it for ten seconds. */
TEST(steps, requests_that_cross_are_settled_without_a_timeout)
{
	const int64_t time_out_ms = 10000;

	/* The sides take turns to connect first, since only one of them drops its request. */
	for (int round = 0; round < 16; round++) {
		struct pair pair = open_for(&mixture);
		int64_t start = now_ms();

		sim("hold-requests 2");
		run(round % 2 ? (struct pair){ pair.b, pair.a } : pair, &mixture, 2, true, 0);
		require(now_ms() - start < time_out_ms);
	}
}

/* The first break comes when both sides have work in flight. */
static bool break_twice(const struct protocol *protocol, const char *second, size_t step,
			const char *manner)
{
	struct pair pair = open_settled(protocol);
	long before = breaks_so_far(), struck;

	sim("%s %zu", second, step);
	sim("break-qp %d %s", MIXED_COUNT / 2, manner);
	struck = run(pair, protocol, MIXED_COUNT, true, before);
	require(struck >= 1);
	return struck == 2;
}

static bool break_second_handshake(const struct protocol *protocol, size_t step, const char *manner)
{
	return break_twice(protocol, "break-handshake", step, manner);
}

static bool break_replay(const struct protocol *protocol, size_t step, const char *manner)
{
	return break_twice(protocol, "break-again", step, manner);
}

TEST(steps, recovery_outlives_a_second_break_at_each_step_of_its_handshake_and_replay)
{
	for_each_manner(manner)
	{
		require(try_each_step(break_second_handshake, &mixture, *manner) >=
			FEWEST_HANDSHAKE_STEPS);
		require(try_each_step(break_replay, &mixture, *manner) >= MIXED_COUNT);
	}
	printf("%ld breaks\n", breaks_so_far());
}

#define FINAL_SENDS 2

static struct survivor {
	struct node *node;
	size_t step;
	const char *manner;
} survivors[64];

static size_t survivor_count;

static bool break_close(const struct protocol *protocol, size_t step, const char *manner)
{
	struct pair pair = open_settled(protocol);
	struct buffer out[FINAL_SENDS], in[FINAL_SENDS];
	long before = breaks_so_far();

	sim("break-qp %zu %s", step, manner);
	for (size_t i = 0; i < FINAL_SENDS; i++) {
		out[i] = new_buffer(pair.a, .len = protocol->len, .seed = i + 1);
		in[i] = new_buffer(pair.b, .len = protocol->len);
		start_recv(pair.b, .buf = in[i]);
		start_send(pair.a, .buf = out[i]);
	}
	close_beside_peer(pair);
	disarm_breaks();
	for (size_t i = 0; i < FINAL_SENDS; i++)
		await_received(pair.b, in[i], out[i]);
	require(survivor_count < ARRAY_SIZE(survivors));
	survivors[survivor_count++] = (struct survivor){ pair.b, step, manner };
	return breaks_so_far() > before;
}

TEST(steps, a_close_outlives_a_break_at_each_request_and_is_no_failure)
{
	static const struct protocol closing = { "close", TRAFFIC_SEND, EAGER_LEN, 0, 1 };

	for_each_manner(manner)
		require(try_each_step(break_close, &closing, *manner) > FINAL_SENDS);
	poll_for(PAST_REFUSALS_MS);
	for (size_t i = 0; i < survivor_count; i++) {
		struct completion done;

		in_case("the survivor of step %zu, %s", survivors[i].step, survivors[i].manner);
		require(!poll_completion(survivors[i].node->rx_cq, &done));
		require_eq(peer_totals(survivors[i].node).failed, 0);
	}
	close_and_count_objects();
	printf("%ld breaks\n", breaks_so_far());
}

static void *restore_path_soon(void *unused)
{
	sleep_ms(100);
	sim("path sim0:1 sim0:1 up");
	return NULL;
}

TEST(crossing_close, an_answer_to_a_request_that_crosses_the_close_is_no_loss)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = one_sided_caps(FI_EP_RDM));
	struct buffer word = new_buffer(pair.a, .len = WORD),
		      target = new_region(pair.b, .len = WORD);
	pthread_t thread;

	sim("path sim0:1 sim0:1 down");
	op_post(op_fetch_add, pair.a, &(struct op){ .buf = word, .remote = target });
	must(pthread_create(&thread, NULL, restore_path_soon, NULL));
	release(&pair.b->ep->fid);
	must(pthread_join(thread, NULL));
	require(next_completion(pair.a->tx_cq).context == word.data);
}
