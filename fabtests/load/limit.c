/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_KEEL_UNEXPECTED_LIMIT: a sender that outruns the receives is paused, and loses nothing. It
 * then keeps the payloads, so its sends complete only when they are received.
 */
#include <stdio.h>

#include "../common/fixture.h"
#include "../common/log.h"
#include "../common/process.h"
#include "../sim/sim.h"
#include "hub.h"
#include "numbered.h"

#define TAG 7
#define LEN EAGER_LEN
#define QUEUE 16
/* Messages that were on their way when the receiver reached the limit. */
#define SLACK 160
#define STALL_MS 30

struct flood {
	struct pair pair;
	struct buffer source, in;
	size_t limit, sent, completed, received;
};

static void set_limit(size_t limit)
{
	char text[32];

	snprintf(text, sizeof(text), "%zu", limit);
	must(setenv("FI_KEEL_UNEXPECTED_LIMIT", text, 1));
}

static struct flood flood_on(struct pair pair, size_t limit)
{
	return (struct flood){ .pair = pair_warm(pair),
			       .source = numbered_source(pair.a),
			       .in = new_buffer(pair.b, .len = LEN),
			       .limit = limit };
}

/* Returns the number of sends that have not completed. */
static size_t count_held(struct flood *flood)
{
	struct completion done;

	progress();
	for (; poll_completion(flood->pair.a->tx_cq, &done); flood->completed++)
		must(done.err);
	require(flood->completed <= flood->received + flood->limit / LEN + SLACK);
	return flood->sent - flood->completed;
}

static void send_next(struct flood *flood)
{
	start_send(flood->pair.a, .tag = TAG, .buf = numbered(flood->source, flood->sent++, LEN));
}

/* Sends most of the limit, and then until the latest sends have not completed for a while. */
static void send_until_paused(struct flood *flood)
{
	size_t most_held;

	do {
		most_held = count_held(flood) + QUEUE;
		send_next(flood);
	} while (flood->sent - flood->received < flood->limit / LEN * 3 / 4);
	for (int64_t sent_at = now_ms(); now_ms() - sent_at < STALL_MS;) {
		if (count_held(flood) < most_held) {
			send_next(flood);
			sent_at = now_ms();
		} else {
			sleep_ms(1);
		}
	}
}

static void require_mostly_at_receiver(const struct flood *flood)
{
	require(flood->completed + SLACK >= flood->received + flood->limit / LEN * 3 / 4);
}

static void receive_up_to(struct flood *flood, size_t end)
{
	for (; flood->received < end; flood->received++) {
		start_recv(flood->pair.b, .buf = flood->in, .tag = TAG);
		require_eq(await_success(flood->pair.b->rx_cq, flood->in.data).len, LEN);
		require_numbered(flood->in, flood->source, flood->received, LEN);
	}
	if (end == flood->sent)
		spin_until(!count_held(flood));
}

TEST_RDM_AND_FRAMED(limit, memory_stays_near_it_with_one_log_line_and_all_arrives_in_order)
{
	const size_t limit = 8 * MIB;
	struct flood flood;
	size_t before;

	log_capture();
	set_limit(limit);
	flood = flood_on(open_pair(.type = type, .queue_size = QUEUE), limit);
	before = heap_in_use();
	for (int round = 0; round < 3; round++) {
		in_case("round %d", round);
		send_until_paused(&flood);
		require_mostly_at_receiver(&flood);
		require(heap_in_use() < before + limit + limit / 4);
		receive_up_to(&flood, flood.received + limit / LEN / 2);
	}
	receive_up_to(&flood, flood.sent);
	exchange(flood.pair.a, flood.pair.b, RENDEZVOUS_LEN);
	require_eq(log_count("FI_KEEL_UNEXPECTED_LIMIT"), 1);
}

TEST_RDM_AND_FRAMED(limit, a_sender_that_is_paused_still_serves_the_other_direction)
{
	const size_t limit = 256 * KIB;
	struct flood flood;
	struct pair pair;

	set_limit(limit);
	pair = open_pair(.type = type, .caps = FI_RMA, .queue_size = QUEUE);
	flood = flood_on(pair, limit);
	send_until_paused(&flood);
	for (size_t n = 0; n < 40; n++)
		exchange(pair.b, pair.a, mixed_len(n));
	exchange(pair.b, pair.a, 3 * CHUNK_LEN);
	write_and_read(pair.b, pair.a, RENDEZVOUS_LEN);
	send_until_paused(&flood);
	receive_up_to(&flood, flood.sent);
}

TEST_RDM_AND_FRAMED(limit, two_peers_that_pause_each_other_both_go_on)
{
	const size_t limit = 64 * KIB;
	struct flood floods[2];
	struct pair pair;

	set_limit(limit);
	pair = open_pair(.type = type, .queue_size = QUEUE);
	floods[0] = flood_on(pair, limit);
	floods[1] = flood_on((struct pair){ pair.b, pair.a }, limit);
	for (int round = 0; round < 6; round++) {
		send_until_paused(&floods[0]);
		send_until_paused(&floods[1]);
		receive_up_to(&floods[round % 2], floods[round % 2].sent);
	}
	receive_up_to(&floods[0], floods[0].sent);
}

TEST(rdm_limit, other_peers_go_on)
{
	const size_t limit = 256 * KIB;
	struct flood flood;
	struct node *other;

	set_limit(limit);
	flood = flood_on(open_pair(.type = FI_EP_RDM, .queue_size = QUEUE), limit);
	other = node_open(&(struct config){ .type = FI_EP_RDM });
	node_learn(other, name_of(&flood.pair.b->ep->fid));
	send_until_paused(&flood);
	for (size_t n = 0; n < 200; n++) {
		struct buffer out = new_buffer(other, .len = mixed_len(n), .seed = 1 + n);
		struct buffer in = new_buffer(flood.pair.b, .len = out.len);

		start_send(other, .buf = out);
		await_arrival(other, flood.pair.b);
		start_recv(flood.pair.b, .buf = in);
		await_received(flood.pair.b, in, out);
		await_sent(other, out);
	}
	receive_up_to(&flood, flood.sent);
}

TEST_RDM_AND_FRAMED(limit, a_shared_context_has_one_and_an_endpoint_that_closes_frees_its_share)
{
	const size_t limit = MIB;
	struct flood first, second;
	struct pair *hub;

	set_limit(limit);
	hub = open_hub(2, .type = type, .shared_rx = true, .queue_size = QUEUE);
	first = flood_on(hub[0], limit);
	second = flood_on(hub[1], 64 * KIB);
	send_until_paused(&first);
	send_until_paused(&second);
	release(&hub[0].b->ep->fid);
	second.limit = limit;
	send_until_paused(&second);
	require_mostly_at_receiver(&second);
	receive_up_to(&second, second.sent);
}

/* A cycle has some 50 work requests, so the breaks also hit the PAUSE and the resumption. */
TEST(rdm_limit, it_pauses_and_resumes_across_a_qp_that_breaks_at_any_point)
{
	static const char *const ways[] = { "before", "after", "before both", "after both" };
	const size_t limit = 64 * KIB;
	struct flood flood;

	set_limit(limit);
	flood = flood_on(open_pair(.type = FI_EP_RDM, .queue_size = QUEUE), limit);
	for (int request = 24; request < 48; request++) {
		long broken = sim("count broken-qps");

		in_case("request %d, %s", request, ways[request % 4]);
		sim("break-qp %d %s", request, ways[request % 4]);
		while (sim("count broken-qps") == broken) {
			send_until_paused(&flood);
			receive_up_to(&flood, flood.sent);
		}
	}

	in_case("while the sender is paused");
	send_until_paused(&flood);
	sim("break-qp 1 before both");
	exchange(flood.pair.b, flood.pair.a, RENDEZVOUS_LEN);
	send_until_paused(&flood);
	sim("break-qp 1 after both");
	receive_up_to(&flood, flood.sent);
}
