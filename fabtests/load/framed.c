/* SPDX-License-Identifier: BSD-2-Clause */
/* How a framed MSG connection begins and ends. fabtests/functional has what it shares with RDM. */
#include "../common/atomic.h"
#include "../common/fixture.h"
#include "../common/traffic.h"
#include "../sim/sim.h"
#include "numbered.h"

#define ONE_SIDED (FI_RMA | FI_ATOMIC | FI_FENCE)
#define OPERATIONS 40
#define RECEIVES 12

static const struct config framed = { .type = EP_FRAMED, .caps = ONE_SIDED };

/* One end with every kind of work outstanding, and receives that nothing will match. */
struct side {
	struct node *node;
	size_t accepted;
	bool operations[OPERATIONS], receives[RECEIVES];
};

static void start_receives(struct side *side, struct node *node)
{
	*side = (struct side){ .node = node };
	for (size_t i = 0; i < RECEIVES; i++)
		start_recv(node, .buf = new_buffer(node, .len = UNBUFFERED_LEN), .tag = i % 3,
			   .context = &side->receives[i]);
}

/* The connection may end meanwhile. */
static void try_operations(struct side *side, struct node *peer, bool all_matched)
{
	static op_call *const calls[] = { op_send, op_write, op_send, op_read, op_fetch_add };
	struct buffer remote = new_region(peer, .len = UNBUFFERED_LEN);

	for (size_t i = 0; i < (all_matched ? 10 : OPERATIONS); i++, side->accepted++) {
		op_call *call = calls[i % ARRAY_SIZE(calls)];
		size_t len = call == op_fetch_add || i % 3 ? sizeof(uint64_t) : UNBUFFERED_LEN;
		const struct op op = { .buf = new_buffer(side->node, .len = len),
				       .remote = slice(remote, 0, len),
				       .tag = i % 2,
				       .context = &side->operations[i] };
		ssize_t posting = call(side->node, &op);

		require(posting != -FI_EAGAIN);
		if (posting)
			return;
	}
}

static void require_no_event(struct node *node)
{
	uint64_t entry[64];
	uint32_t event;

	require_eq(fi_eq_read(node->eq, &event, entry, sizeof(entry), 0), -FI_EAGAIN);
}

/* Returns how many of its own operations failed. */
static size_t require_one_ending(struct side *side)
{
	struct node *node = side->node;
	size_t failed;

	await_event(node->eq, FI_SHUTDOWN, &node->ep->fid);
	failed = await_each_ending(node->tx_cq, side->operations, side->accepted);
	require(await_each_ending(node->rx_cq, side->receives, RECEIVES) >= RECEIVES / 3);
	require_eq(try_send(node, .call = CALL_INJECT), -FI_ENOTCONN);
	require_no_event(node);
	return failed;
}

static void start_work(struct side sides[2], struct pair pair, bool all_matched)
{
	start_receives(&sides[0], pair.a);
	start_receives(&sides[1], pair.b);
	try_operations(&sides[0], pair.b, all_matched);
	try_operations(&sides[1], pair.a, all_matched);
}

TEST(framed_ending, a_shutdown_with_work_outstanding_ends_everything_once_on_both_sides)
{
	struct side sides[2];

	for (int closer = 0; closer < 2; closer++) {
		in_case("side %d shuts down", closer);
		start_work(sides, pair_open(&framed), false);
		must(fi_shutdown(sides[closer].node->ep, 0));
		/* Some of the large messages never had a receive. */
		require(require_one_ending(&sides[closer]) > 0);
		require_one_ending(&sides[!closer]);
	}
}

TEST(framed_ending, a_close_with_work_outstanding_ends_everything_once_at_the_peer)
{
	struct side sides[2];

	must(setenv("FI_KEEL_PEER_TIMEOUT", "2", 1));
	for (int closer = 0; closer < 2; closer++) {
		in_case("side %d closes", closer);
		start_work(sides, pair_open(&framed), closer);
		/* Some of the first side's large messages never have a receive. */
		require_eq(try_release(&sides[closer].node->ep->fid) < 0, !closer);
		require_one_ending(&sides[!closer]);
	}
}

TEST(framed_ending, a_qp_that_breaks_at_any_point_ends_everything_once_on_both_sides)
{
	static const char *const ways[] = { "before", "after", "before both", "after both" };
	struct side sides[2];

	for (int request = 1; request < 60; request += 7) {
		struct pair pair = pair_warm(pair_open(&framed));

		in_case("request %d, %s", request, ways[request % 4]);
		sim("break-qp %d %s", request, ways[request % 4]);
		start_work(sides, pair, false);
		require_one_ending(&sides[0]);
		require_one_ending(&sides[1]);
		release_all();
		require_eq(sim("count objects"), 0);
	}
}

TEST(framed_ending, what_was_injected_before_a_close_can_be_received_after_the_shutdown)
{
	const size_t count = 100;
	struct pair pair = pair_open(&framed);
	struct buffer source = numbered_source(pair.a);
	struct buffer in = new_buffer(pair.b, .len = EAGER_LEN);

	for (size_t n = 0; n < count; n++)
		start_send(pair.a, .call = CALL_INJECT, .buf = numbered(source, n, in.len),
			   .tag = 1);
	release(&pair.a->ep->fid);
	await_event(pair.b->eq, FI_SHUTDOWN, &pair.b->ep->fid);
	for (size_t n = 0; n < count; n++) {
		start_recv(pair.b, .buf = in, .tag = 1);
		await_success(pair.b->rx_cq, in.data);
		require_numbered(in, source, n, in.len);
	}
	start_recv(pair.b, .buf = in, .tag = 1);
	await_error(pair.b->rx_cq, in.data, FI_ECANCELED);
}

TEST(framed_ending, a_rejection_ends_the_receives_that_were_posted)
{
	struct listener *listener = listener_open(&framed);
	struct node *client = client_connect(listener, NULL, 0);
	struct event request = await_event(listener->eq, FI_CONNREQ, &listener->pep->fid);
	struct side side;

	start_receives(&side, client);
	must(fi_reject(listener->pep, request.info->handle, NULL, 0));
	require_eq(next_event(client->eq).err, FI_ECONNREFUSED);
	require_eq(await_each_ending(client->rx_cq, side.receives, RECEIVES), RECEIVES);
	require_no_event(client);
}

TEST(framed_start, either_side_can_send_first)
{
	for (size_t n = 0; n < 7; n++) {
		struct pair first = pair_open(&framed), second = pair_open(&framed);

		exchange(first.a, first.b, mixed_len(n));
		exchange(second.b, second.a, mixed_len(n));
	}
}

TEST(framed_start, bare_and_framed_endpoints_refuse_each_other)
{
	const struct config configs[] = { { .type = FI_EP_MSG }, framed };

	for (int i = 0; i < 2; i++) {
		struct listener *listener = listener_open(&configs[i]);
		struct name name = name_of(&listener->pep->fid);
		struct node *client = node_open(&configs[!i]);

		must(fi_connect(client->ep, &name.addr, NULL, 0));
		require(next_event(client->eq).err);
		pair_warm(listener_accept(listener, client_connect(listener, NULL, 0)));
	}
}

TEST(framed_start, every_kind_of_traffic_flows_both_ways_and_is_counted)
{
	traffic_finish(start_traffic(open_pair(.type = EP_FRAMED, .caps = ONE_SIDED | FI_RMA_EVENT),
				     .kinds = TRAFFIC_EVERYTHING, .count = 2000,
				     .both_ways = true));
}
