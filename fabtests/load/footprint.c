/* SPDX-License-Identifier: BSD-2-Clause */
/* What an endpoint takes as its load grows, and gives back afterwards. */
#include "../common/fixture.h"
#include "../common/process.h"
#include "../sim/sim.h"

#define BURST 4000
#define PEERS 300

TEST(rdm_footprint, the_memory_of_a_burst_of_sends_and_receives_is_given_back)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct buffer out = new_buffer(pair.a, .len = RENDEZVOUS_LEN);
	struct buffer in = new_buffer(pair.b, .len = RENDEZVOUS_LEN);
	size_t before;

	exchange(pair.a, pair.b, RENDEZVOUS_LEN);
	before = heap_in_use();
	for (size_t n = 0; n < BURST; n++)
		start_recv(pair.b, .call = CALL_PLAIN, .buf = in, .tag = 1 + n);
	for (size_t n = 0; n < BURST; n++)
		start_send(pair.a, .buf = n % 8 ? slice(out, 0, TINY_LEN) : out, .tag = 1 + n,
			   .flags = FI_MORE);
	require(heap_in_use() > before + BURST * 256);
	await_successes(pair.b->rx_cq, BURST);
	await_successes(pair.a->tx_cq, BURST);
	wait_until(heap_in_use() < before + BURST * 96);
	exchange(pair.a, pair.b, TINY_LEN);
}

/* All are in one domain, apart from the hub. */
static struct node *open_peer(struct node *hub, struct node *first)
{
	struct node *peer = node_open(&(struct config){
		.type = FI_EP_RDM, .info = hub->info, .beside = first, .shared_queues = first });

	peer->peer = first ? first->peer : node_learn(peer, name_of(&hub->ep->fid));
	return peer;
}

TEST(rdm_many_peers, receive_buffers_grow_by_one_for_each_peer)
{
	struct node *hub = node_open(&(struct config){ .type = FI_EP_RDM });
	long with_one = 0;
	struct node *first = NULL;

	require(sim("count deepest-srq") <= 16);
	for (size_t i = 0; i < PEERS; i++) {
		struct node *peer = open_peer(hub, first);

		first = first ? first : peer;
		exchange(peer, hub, TINY_LEN);
		with_one = i ? with_one : sim("count deepest-srq");
	}
	require(with_one > 62);
	require(sim("count deepest-srq") >= with_one + PEERS - 32);
	require(sim("count deepest-srq") <= with_one + PEERS);
}

TEST(rdm_footprint, a_sender_that_finds_no_receive_buffer_waits_0_64_ms)
{
	open_warm_pair(.type = FI_EP_RDM);
	require_eq(sim("count qps-with rnr-timer 12"), 2);
}

TEST(rdm_many_peers, the_unsignaled_sends_of_idle_peers_are_retired_with_no_further_call)
{
	struct node *hub = node_open(&(struct config){ .type = FI_EP_RDM });
	struct buffer word = new_buffer(hub, .len = sizeof(uint64_t));
	const size_t peers = 40, each = 10;
	struct node *first = NULL;
	long posts;

	for (size_t i = 0; i < peers; i++) {
		struct node *peer = open_peer(hub, first);

		first = first ? first : peer;
		node_learn(hub, name_of(&peer->ep->fid));
		exchange(hub, peer, TINY_LEN);
	}
	posts = sim("count posts");
	for (size_t n = 0; n < peers * each; n++)
		start_send(hub, .call = CALL_INJECT, .buf = word,
			   .peer = &(fi_addr_t){ n % peers });
	spin_until(sim("count posts") >= posts + (long)(peers * each + peers / 2));
}
