/* SPDX-License-Identifier: BSD-2-Clause */
/* More messages than any queue was sized for. */
#include <pthread.h>
#include <stdio.h>

#include "../common/fixture.h"
#include "../common/process.h"
#include "hub.h"
#include "numbered.h"

#define DEPTH 4
#define FLOOD 3000

TEST(rdm_million, unexpected_words_cost_under_128_bytes_each_and_arrive_in_order)
{
	const uint64_t count = 1000000;
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	uint64_t word;
	struct buffer buf = { .data = (uint8_t *)&word, .len = sizeof(word) };
	size_t before = heap_in_use(), cost;

	for (word = 0; word < count; word++)
		start_send(pair.a, .call = CALL_INJECT, .buf = buf, .tag = 1 + word);
	await_arrival(pair.a, pair.b);
	cost = heap_in_use() - before;
	fprintf(stderr, "each message takes %.1f bytes\n", (double)cost / (double)count);
	require(cost >= sizeof(word) * count && cost < 128 * count);

	for (uint64_t n = 0; n < count; n++) {
		start_recv(pair.b, .call = CALL_PLAIN, .buf = buf, .ignore = ~0ULL);
		require_eq(await_success(pair.b->rx_cq, &word).tag, 1 + n);
		require_eq(word, n);
	}
	require(heap_in_use() < before + cost / 4);
}

/* One end of a flood in both directions, which only its own thread touches. */
struct flooder {
	struct node *node;
	struct buffer source, in;
	size_t sent, sends_done, posted, received;
	size_t awaited[DEPTH]; /* one more than the number of the message for each slot, or 0 */
	pthread_t thread;
};

static void send_until_refused(struct flooder *end)
{
	for (; end->sent < FLOOD; end->sent++) {
		ssize_t ret = try_send(
			end->node, .buf = numbered(end->source, end->sent, mixed_len(end->sent)));

		if (ret == -FI_EAGAIN)
			return;
		must(ret);
	}
}

static void post_free_slots(struct flooder *end)
{
	for (size_t i = 0; i < DEPTH && end->posted < FLOOD; i++) {
		if (end->awaited[i])
			continue;
		must(try_recv(end->node, .buf = slot(end->in, i, RENDEZVOUS_LEN),
			      .context = &end->awaited[i]));
		end->awaited[i] = ++end->posted;
	}
}

/* Sending always comes first, and each turn reads only one completion. */
static bool take_turn(struct flooder *end)
{
	struct completion done;
	size_t *awaited;

	send_until_refused(end);
	post_free_slots(end);
	if (!poll_completion(end->node->rx_cq, &done))
		return false;
	must(done.err);
	if (done.flags & FI_SEND) {
		end->sends_done++;
		return true;
	}
	awaited = done.context;
	require_eq(done.len, mixed_len(*awaited - 1));
	require_numbered(slot(end->in, awaited - end->awaited, RENDEZVOUS_LEN), end->source,
			 *awaited - 1, done.len);
	*awaited = 0;
	end->received++;
	return true;
}

static void *flood(void *arg)
{
	struct flooder *end = arg;

	for (size_t turn = 0; end->sends_done < FLOOD || end->received < FLOOD; turn++) {
		/* Once for long enough that keel's own thread takes over. */
		if (turn % 500 == 0) {
			send_until_refused(end);
			sleep_ms(turn == 1000 ? 250 : 5);
		}
		spin_until(take_turn(end));
	}
	return NULL;
}

TEST_EACH_TYPE(shallow, queues_of_four_flooded_both_ways_and_polled_late_do_not_deadlock)
{
	struct pair pair =
		open_pair(.type = type, .queue_size = DEPTH, .cq_size = DEPTH, .one_cq = true);
	struct flooder ends[] = { { .node = pair.a }, { .node = pair.b } };

	require(sends_wait_for_receives(pair.a));
	for (int i = 0; i < 2; i++) {
		ends[i].source = numbered_source(ends[i].node);
		ends[i].in = new_buffer(ends[i].node, .len = DEPTH * RENDEZVOUS_LEN);
	}
	for (int i = 0; i < 2; i++)
		must(pthread_create(&ends[i].thread, NULL, flood, &ends[i]));
	for (int i = 0; i < 2; i++)
		must(pthread_join(ends[i].thread, NULL));
	require_quiet(pair.a->rx_cq);
	require_quiet(pair.b->rx_cq);
}

TEST_EACH_TYPE(crowded_cq, thirty_two_endpoints_on_one_cq_of_16_and_one_av_lose_no_completion)
{
	const size_t endpoints = 32, each = 28, total = 2 * endpoints * each;
	struct pair *hub = open_hub(endpoints, .type = type, .shared_queues = true, .one_cq = true,
				    .cq_size = 16);
	struct buffer in = new_buffer(hub->b, .len = endpoints * each * (EAGER_LIMIT + 1));
	struct buffer source = numbered_source(hub->b);
	bool *ended = scratch(total), *next = ended;

	for (size_t i = 0; i < endpoints; i++) {
		struct buffer peer_source = numbered_source(hub[i].a);
		struct buffer peer_in = new_buffer(hub[i].a, .len = EAGER_LIMIT + 1);

		for (size_t n = i * each; n < (i + 1) * each; n++) {
			start_recv(hub[i].a, .buf = peer_in);
			start_recv(hub[i].b, .buf = slot(in, n, peer_in.len), .context = next++);
			start_send(hub[i].a, .buf = numbered(peer_source, n, mixed_len(n)));
			start_send(hub[i].b, .buf = numbered(source, n, mixed_len(n)),
				   .context = next++);
		}
	}
	/* The peers are done before the first entry of the hub's CQ is read. */
	for (size_t i = 0; i < endpoints; i++)
		await_successes(hub[i].a->rx_cq, 2 * each);
	require_eq(await_each_ending(hub->b->rx_cq, ended, total), 0);
	for (size_t n = 0; n < endpoints * each; n++)
		require_numbered(slot(in, n, EAGER_LIMIT + 1), source, n, mixed_len(n));
}
