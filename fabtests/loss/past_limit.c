/* SPDX-License-Identifier: BSD-2-Clause */
/* Past FI_KEEL_UNEXPECTED_LIMIT payloads wait at the sender, and later messages still match. */
#include "../common/process.h"
#include "loss.h"

#define LIMIT (128 * KIB)
/* Of mixed lengths, about twelve times the limit. */
#define MANY ((size_t)560)
/* For a step that passes from 100 MiB to a million messages. */
#define HUGE_STEP_MS 200000

static void use_small_limit(void)
{
	set_keel("UNEXPECTED_LIMIT", "128k");
}

static struct workers open_for_long_stream(enum fi_ep_type type)
{
	struct workers both;

	allow_long_waits(HUGE_STEP_MS);
	both = open_warm_workers(.type = type);
	run(both.sender, poll_often, 0);
	run(both.receiver, poll_often, 0);
	return both;
}

/* As a barrier does: it passes only if a message behind all the others can be received. */
static void pass_later_message(struct workers both)
{
	run(both.sender, send_all, .count = 3, .tag = LATER_TAG, .inject = true);
	run(both.receiver, receive_all, .count = 3, .tag = LATER_TAG);
}

/* The receiver's word to keep payloads has reached the sender when this returns. */
static void exceed_limit(struct workers both, struct batch batch)
{
	worker_begin(both.sender, send_all, batch);
	finish(both.sender);
	pass_later_message(both);
	pass_later_message((struct workers){ both.receiver, both.sender });
}

static void drain(struct workers both, struct batch batch)
{
	worker_begin(both.receiver, receive_all, batch);
	if (!batch.inject)
		must(run(both.sender, await_sends, .count = batch.count));
	finish(both.receiver);
}

static void receive_in_every_way(enum fi_ep_type type, bool inject)
{
	use_small_limit();
	for (const struct shape *shape = NULL; (shape = next_shape(shape, type));) {
		struct batch batch = {
			.count = MANY, .tag = shape->tag, .way = shape->way, .inject = inject
		};
		struct workers both = workers_open(config_of_shape(shape, type));

		exceed_limit(both, batch);
		drain(both, batch);
		end_workers();
	}
}

TEST_RDM_AND_FRAMED(past_limit, a_later_message_matches_and_sends_then_arrive_in_order)
{
	receive_in_every_way(type, false);
}

TEST_RDM_AND_FRAMED(past_limit, a_later_message_matches_and_injects_then_arrive_in_order)
{
	receive_in_every_way(type, true);
}

TEST_RDM_AND_FRAMED(past_limit, each_kind_of_send_crosses_it_again_and_again)
{
	static const struct batch batches[] = {
		{ .count = MANY, .flags = FI_INJECT },
		{ .count = MANY, .flags = FI_INJECT_COMPLETE },
		{ .count = MANY, .flags = FI_TRANSMIT_COMPLETE },
		{ .count = MANY, .flags = FI_DELIVERY_COMPLETE },
		{ .count = MANY, .flags = FI_MATCH_COMPLETE },
		{ .count = MANY, .len = EAGER_LIMIT },
		{ .count = 4 * MANY, .len = EAGER_LIMIT + 1 },
		{ .count = 8 * MANY, .len = 32, .inject = true },
		{ .count = 8 * MANY, .len = 33, .inject = true },
	};
	struct workers both;

	use_small_limit();
	both = open_workers(.type = type);
	for (size_t i = 0; i < ARRAY_SIZE(batches); i++) {
		in_case("batch %zu", i);
		exceed_limit(both, batches[i]);
		drain(both, batches[i]);
	}
	end_workers();
}

static long measure_heap(struct node *node, const struct batch *batch)
{
	return heap_in_use();
}

TEST_RDM_AND_FRAMED(past_limit, the_receiver_holds_only_envelopes_and_sends_wait_for_receives)
{
	const struct batch batch = { .count = 4000, .len = INJECT_LIMIT, .tag = TAG };
	const size_t in_flight = 4 * MIB, envelope = 256;
	struct workers both;
	size_t completed;
	long before;

	use_small_limit();
	both = open_warm_workers(.type = type);
	before = run(both.receiver, measure_heap, 0);
	exceed_limit(both, batch);
	require(run(both.receiver, measure_heap, 0) - before <
		(long)(LIMIT + in_flight + batch.count * envelope));
	completed = run(both.sender, count_sent, 0);
	require(completed > 0 && completed * batch.len < LIMIT + in_flight);

	worker_begin(both.receiver, receive_all, batch);
	must(run(both.sender, await_sends, .count = batch.count - completed));
	finish(both.receiver);

	in_case("with the backlog gone, a send completes without its receive");
	pass_later_message((struct workers){ both.receiver, both.sender });
	run(both.sender, send_all, .count = 1, .len = INJECT_LIMIT);
	must(run(both.sender, await_sends, .count = 1));
	end_workers();
}

TEST_RDM_AND_FRAMED(past_limit, two_peers_that_are_both_past_it_pass_a_barrier)
{
	const struct batch batch = { .count = MANY, .tag = TAG };
	struct workers both, back;

	use_small_limit();
	both = open_workers(.type = type);
	back = (struct workers){ both.receiver, both.sender };
	exceed_limit(both, batch);
	exceed_limit(back, batch);
	worker_begin(both.sender, receive_all, batch);
	worker_begin(both.receiver, receive_all, batch);
	finish(both.sender);
	finish(both.receiver);
	must(run(both.sender, await_sends, .count = MANY));
	must(run(both.receiver, await_sends, .count = MANY));
	end_workers();
}

TEST(rdm_past_limit, sends_to_itself_do_not_deadlock)
{
	struct worker *worker;

	use_small_limit();
	worker = worker_open((struct config){ 0 });
	worker_learn(worker, worker);
	for (int inject = 0; inject < 2; inject++) {
		run(worker, send_all, .count = MANY, .tag = TAG, .inject = inject);
		pass_later_message((struct workers){ worker, worker });
		run(worker, receive_all, .count = MANY, .tag = TAG);
	}
	must(run(worker, await_sends, .count = MANY));
	end_workers();
}

TEST(rdm_past_limit, several_senders_pass_a_barrier_and_so_does_one_that_comes_later)
{
	struct workers pairs[5];
	struct worker *receiver;

	use_small_limit();
	receiver = worker_open((struct config){ 0 });
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		pairs[i] = (struct workers){ worker_open((struct config){ 0 }), receiver };
		worker_learn(pairs[i].sender, receiver);
		worker_learn(receiver, pairs[i].sender);
		exceed_limit(pairs[i], (struct batch){ .count = MANY, .tag = 10 + i });
	}
	for (size_t i = ARRAY_SIZE(pairs); i-- > 0;)
		drain(pairs[i], (struct batch){ .count = MANY, .tag = 10 + i });
	end_workers();
}

/* An inject has no completion for the fence to wait for. */
TEST_RDM_AND_FRAMED(past_limit, a_fenced_message_behind_held_injects_matches)
{
	const struct batch batch = { .count = MANY, .tag = TAG, .inject = true };
	struct workers both;

	use_small_limit();
	both = open_workers(.type = type, .caps = ONE_SIDED);
	exceed_limit(both, batch);
	run(both.sender, send_all, .count = 1, .flags = FI_FENCE);
	run(both.receiver, receive_all, .count = 1);
	must(run(both.sender, await_sends, .count = 1));
	drain(both, batch);
	end_workers();
}

TEST(rdm_past_limit, nothing_is_lost_or_reordered_by_a_qp_that_breaks_at_any_point)
{
	static const char *const ways[] = { "before", "after", "before both", "after both" };
	struct workers both;

	use_small_limit();
	both = open_warm_workers(.type = FI_EP_RDM);
	/* A round has more work requests than this, the last ones in the draining. */
	for (int request = 1, round = 0; request < 260; request += 9, round++) {
		const struct batch batch = {
			.first = 1000 * round, .count = 250, .tag = TAG, .inject = round % 3 == 0
		};

		in_case("request %d, %s", request, ways[round % 4]);
		sim("break-qp %d %s", request, ways[round % 4]);
		exceed_limit(both, batch);
		require_eq(sim("count broken-qps"), 2 * round + 1);
		sim("break-qp %d %s", 1 + round, ways[round % 4]);
		drain(both, batch);
		while (sim("count broken-qps") == 2 * round + 1)
			pass_later_message(both);
	}
	run(both.receiver, require_no_message, .tag = TAG);
	end_workers();
}

/* Both nodes are in this process. MANY injects wait for receives. */
static struct pair open_pair_past_limit(enum fi_ep_type type)
{
	struct pair pair;

	use_small_limit();
	pair = open_pair(.type = type, .caps = ONE_SIDED);
	run_here(pair.a, send_all, .count = MANY, .tag = TAG, .inject = true);
	await_arrival(pair.a, pair.b);
	await_arrival(pair.b, pair.a);
	return pair;
}

/* Returns a message whose payload is still at the sender. */
static struct buffer hold_message(struct pair pair, uint64_t tag, size_t pieces)
{
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN, .seed = tag, .pieces = pieces);

	start_send(pair.a, .buf = out, .tag = tag, .data = tag, .flags = FI_REMOTE_CQ_DATA);
	await_arrival(pair.a, pair.b);
	require_quiet(pair.a->tx_cq);
	return out;
}

TEST_RDM_AND_FRAMED(past_limit, a_held_message_can_be_peeked_discarded_truncated_and_scattered)
{
	struct pair pair = open_pair_past_limit(type);
	struct completion done;
	struct fi_context peek;
	struct buffer out, in;

	in_case("peek, and discard");
	out = hold_message(pair, 10, 1);
	start_recv(pair.b, .tag = 10, .flags = FI_PEEK, .context = &peek);
	done = await_success(pair.b->rx_cq, &peek);
	require(done.len == out.len && done.data == 10);
	start_recv(pair.b, .tag = 10, .flags = FI_PEEK | FI_DISCARD, .context = &peek);
	await_success(pair.b->rx_cq, &peek);
	await_sent(pair.a, out);

	in_case("truncation");
	out = hold_message(pair, 11, 1);
	in = new_buffer(pair.b, .len = 100);
	start_recv(pair.b, .buf = in, .tag = 11);
	require_eq(await_error(pair.b->rx_cq, in.data, FI_ETRUNC).olen, out.len - in.len);
	require(holds(in, out.seed));
	await_sent(pair.a, out);

	in_case("pieces, and a source that is overwritten when the send completes");
	out = hold_message(pair, 12, 4);
	in = new_buffer(pair.b, .len = out.len, .pieces = 3);
	start_recv(pair.b, .buf = in, .tag = 12);
	await_sent(pair.a, out);
	fill(out, 0);
	require_eq(await_received(pair.b, in, out).data, 12);

	run_here(pair.b, receive_all, .count = MANY, .tag = TAG);
}

TEST_RDM_AND_FRAMED(past_limit, a_fence_waits_for_a_held_send_that_has_a_completion)
{
	struct pair pair = open_pair_past_limit(type);
	struct buffer out = hold_message(pair, 10, 1), in = new_buffer(pair.b, .len = out.len);
	struct buffer flag = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer target = new_region(pair.b, .len = flag.len);

	start_write(pair.a, .buf = flag, .remote = target,
		    .flags = FI_FENCE | FI_DELIVERY_COMPLETE);
	require_quiet(pair.a->tx_cq);
	require(holds(target, 0));
	start_recv(pair.b, .buf = in, .tag = 10);
	await_sent(pair.a, out);
	await_sent(pair.a, flag);
	require(holds(target, flag.seed));
	await_received(pair.b, in, out);
	run_here(pair.b, receive_all, .count = MANY, .tag = TAG);
}

/* Injects are refused while the receiver works through a long backlog, but not once it stops. */
TEST_RDM_AND_FRAMED(past_limit,
		    a_receiver_that_takes_a_few_injects_and_then_waits_is_not_deadlocked)
{
	const size_t each = 1500, few = 40, rounds = 3;
	struct batch batch = { .count = each, .len = INJECT_LIMIT, .tag = TAG, .inject = true };
	struct workers both;

	use_small_limit();
	both = open_workers(.type = type);
	for (size_t round = 0; round < rounds; round++, batch.first += each) {
		exceed_limit(both, batch);
		run(both.receiver, receive_all, .first = round * few, .count = few,
		    .len = batch.len, .tag = TAG);
	}
	batch.first = rounds * few;
	batch.count = rounds * (each - few);
	drain(both, batch);
	end_workers();
}

static void lose_receiver(enum fi_ep_type type, bool closes)
{
	struct workers both;
	size_t held;

	use_small_limit();
	both = open_warm_workers(.type = type);
	exceed_limit(both, (struct batch){ .count = MANY, .len = EAGER_LEN, .tag = TAG });
	held = MANY - run(both.sender, count_sent, 0);
	require(held > 0);
	if (closes)
		must(run(both.receiver, close_endpoint, 0));
	else
		worker_kill(both.receiver);
	require_eq(run(both.sender, await_sends, .count = held), held);
	must(run(both.sender, count_sent, 0));
	end_workers();
}

TEST_RDM_AND_FRAMED(past_limit, each_held_send_fails_once_when_the_receiver_closes_or_is_killed)
{
	lose_receiver(type, true);
	lose_receiver(type, false);
}

#define SLOW_GROUP 64

static long receive_slowly(struct node *node, const struct batch *batch)
{
	struct batch group = *batch;

	group.count = SLOW_GROUP;
	for (; group.first < batch->count; group.first += group.count) {
		receive_all(node, &group);
		sleep_ms(2);
		progress();
	}
	return 0;
}

/* Returns the most that the heap has grown. */
static long send_and_watch_heap(struct node *node, const struct batch *batch)
{
	size_t before = heap_in_use(), most = before;
	struct batch group = *batch;

	group.count = SLOW_GROUP;
	for (; group.first < batch->count; group.first += group.count) {
		send_all(node, &group);
		most = MAX(most, heap_in_use());
	}
	return most - before;
}

TEST_RDM_AND_FRAMED(past_limit, a_slow_consumer_bounds_the_memory_of_a_sender_that_injects)
{
	const struct batch batch = { .count = 16384, .len = INJECT_LIMIT, .inject = true };
	struct workers both;
	long grown;

	use_small_limit();
	both = open_for_long_stream(type);
	worker_begin(both.receiver, receive_slowly, batch);
	worker_begin(both.sender, send_and_watch_heap, batch);
	grown = finish(both.sender);
	finish(both.receiver);
	printf("the sender's heap grew by %ld KiB\n", grown / 1024);
	/*
	 * It is 16 MiB and some, and 16 more each time that a loaded machine stalls the receiver.
	 */
	require(grown < (long)(batch.count * batch.len / 2));
	end_workers();
}

TEST_RDM_AND_FRAMED(huge, a_later_message_matches_behind_more_than_the_default_limit)
{
	const struct batch batch = { .count = 1100 * MIB / INJECT_LIMIT, .len = INJECT_LIMIT };
	struct workers both = open_for_long_stream(type);

	exceed_limit(both, batch);
	drain(both, batch);
	end_workers();
}

TEST_RDM_AND_FRAMED(huge, envelopes_alone_stop_a_sender_at_last_and_it_goes_on_afterwards)
{
	const size_t most = 4000000, allowance = 128 * MIB;
	size_t accepted = 0, more;
	struct workers both;
	long before;

	use_small_limit();
	both = open_for_long_stream(type);
	before = run(both.receiver, measure_heap, 0);
	do {
		more = run(both.sender, send_until_refused, .first = accepted,
			   .count = most - accepted, .len = 8, .inject = true);
		accepted += more;
		sleep_ms(500);
	} while (more);
	require(accepted > allowance / 256 && accepted < most);
	require(run(both.receiver, measure_heap, 0) - before < (long)(allowance + allowance / 4));
	run(both.receiver, receive_all, .count = accepted, .len = 8);
	pass_later_message(both);
	end_workers();
}
