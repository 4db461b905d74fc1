/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Writes of several work requests, of which only some are done. The suite `writes` needs an adapter
 * that reports refusals, which iWARP does not. `writes_with_credits` also needs one with no SRQ.
 */
#include "../common/access.h"
#include "../common/remote.h"
#include "peers.h"

#define LARGE_LEN (4 * CHUNK_LEN)

/* No new connection is made until the simulator releases the requests. */
static void refuse_while_unreachable(struct pair pair, size_t len, uint64_t flags)
{
	struct buffer out = new_buffer(pair.a, .len = len, .seed = 1);
	struct buffer target = region_over(pair.b, new_buffer(pair.b, .len = len), FI_REMOTE_READ);

	sim("hold-requests 1000");
	start_write(pair.a, .buf = out, .remote = target, .flags = flags);
	await_refusal(pair.a, out.data);
	require_eq(peer_totals(pair.a).failed, 0);
}

static void require_one_prompt_refusal(size_t len, uint64_t flags)
{
	struct pair pair;

	set_keel("PEER_TIMEOUT", "3");
	set_keel("CLOSE_TIMEOUT", "100ms");
	pair = open_pair_on_ports(1, 1);

	in_case("the peer comes back");
	refuse_while_unreachable(pair, len, flags);
	sim("hold-requests 0");
	pair_warm(pair);
	require_quiet(pair.a->tx_cq);

	in_case("the peer is given up");
	refuse_while_unreachable(pair, len, flags);
	wait_until(peer_totals(pair.a).failed);
	require_quiet(pair.a->tx_cq);
	require_quiet(pair.b->rx_cq);
}

TEST(writes, a_refused_one_with_cq_data_fails_once_and_without_a_new_connection)
{
	require_one_prompt_refusal(WORD, FI_REMOTE_CQ_DATA);
}

TEST(writes, a_refused_large_one_fails_once_and_without_a_new_connection)
{
	require_one_prompt_refusal(LARGE_LEN, 0);
}

/* Gives the parent a region to write to, and waits to be killed. */
static void be_target(struct remote *parent)
{
	struct node *node = remote_meet(parent);
	struct buffer region = new_region(node, .len = LARGE_LEN);

	start_send(node, .tag = 1, .context = node, .flags = FI_DELIVERY_COMPLETE);
	await_success(node->tx_cq, node);
	require_eq(write(parent->channel, &region, sizeof(region)), sizeof(region));
	remote_await(parent);
}

static struct buffer meet_target(struct remote *child, struct node *node)
{
	struct buffer region;

	remote_introduce(child, node);
	require_eq(read(child->channel, &region, sizeof(region)), sizeof(region));
	poll_for(100);
	return region;
}

/* The successor has no such region, so any more of the write's bytes would end in FI_EACCES. */
static void require_write_dies_with_target(struct remote *child, struct node *node,
					   struct buffer out)
{
	struct node *successor;

	remote_kill(child);
	spin_until(!peer_totals(node).connected);
	disarm_breaks();
	successor = node_open_at(name_of_peer(node));
	node_learn(successor, name_of(&node->ep->fid));
	sim("hold-requests 0");
	await_error(node->tx_cq, out.data, FI_ECONNRESET);
	pair_warm((struct pair){ node, successor });
	require_quiet(successor->rx_cq);
	require_quiet(node->tx_cq);
}

TEST(writes, a_restarted_target_does_not_get_the_rest_of_one_that_was_partly_done)
{
	struct remote child = remote_fork(be_target);
	struct node *node = open_on_port(1);
	struct buffer target = meet_target(&child, node);
	struct buffer out = new_buffer(node, .len = LARGE_LEN, .seed = 1);
	long bytes = sim("count bytes");

	/* A fragment and its flush go at once. The break stops what automatic progress posts. */
	sim("hold-requests 1000");
	sim("break-qp 3 before");
	start_write(node, .buf = out, .remote = target, .flags = FI_REMOTE_CQ_DATA);
	spin_until(sim("count bytes") >= bytes + (long)CHUNK_LEN / 2);
	require_write_dies_with_target(&child, node, out);
}

static void break_one_request(const char *how, size_t landed)
{
	struct remote child = remote_fork(be_target);
	struct node *node = open_on_port(1);
	struct buffer target = slice(meet_target(&child, node), 0, RENDEZVOUS_LEN);
	struct buffer out = new_buffer(node, .len = RENDEZVOUS_LEN, .seed = 1);
	long bytes = sim("count bytes");

	sim("hold-requests 1000");
	sim("break-qp 1 %s", how);
	start_write(node, .buf = out, .remote = target, .flags = FI_REMOTE_CQ_DATA);
	spin_until(breaks_so_far());
	require_eq(sim("count bytes") - bytes, landed);
	require_write_dies_with_target(&child, node, out);
}

TEST(writes, a_restarted_target_does_not_get_the_rest_of_one_that_stopped_between_packets)
{
	break_one_request("within packets=2", 8 * KIB);
}

TEST(writes, a_restarted_target_gets_nothing_of_one_whose_acknowledgement_was_lost)
{
	break_one_request("after", RENDEZVOUS_LEN);
}

/*
 * A stopped target returns no credits. The bytes need none, and the packet with the CQ data does.
 */
TEST(writes_with_credits, a_restarted_target_does_not_get_the_cq_data_of_bytes_that_went_to_the_old)
{
	struct remote child = remote_fork(be_target);
	struct node *node = open_on_port(1);
	struct buffer target = slice(meet_target(&child, node), 0, WORD);
	struct buffer out = new_buffer(node, .len = WORD, .seed = 1);

	remote_freeze(&child);
	for (;;) {
		long posts = sim("count posts");

		start_write(node, .buf = out, .remote = target, .flags = FI_REMOTE_CQ_DATA);
		if (sim("count posts") == posts + 1)
			break;
		await_sent(node, out);
	}
	require_quiet(node->tx_cq);
	require_write_dies_with_target(&child, node, out);
}
