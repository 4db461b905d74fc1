/* SPDX-License-Identifier: BSD-2-Clause */
/* Many connections that are made at once. */
#include <stdio.h>
#include <sys/resource.h>

#include "recovery.h"

#define MOST_NODES 64

struct crowd {
	size_t size;
	struct node *nodes[MOST_NODES];
	fi_addr_t handles[MOST_NODES]; /* the same in every table */
	struct buffer in[MOST_NODES][MOST_NODES];
};

static struct crowd *open_crowd(size_t size)
{
	struct fi_info *info = entries_for(hints_for(&(struct config){ .type = FI_EP_RDM }));
	struct crowd *crowd = scratch(sizeof(*crowd));
	struct rlimit files;

	must(getrlimit(RLIMIT_NOFILE, &files));
	must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }));
	crowd->size = size;
	for (size_t i = 0; i < size; i++)
		crowd->nodes[i] = node_open(&(struct config){ .type = FI_EP_RDM, .info = info });
	for (size_t i = 0; i < size * size; i++)
		crowd->handles[i % size] = node_learn(crowd->nodes[i / size],
						      name_of(&crowd->nodes[i % size]->ep->fid));
	return crowd;
}

static unsigned int seed_for(size_t from, size_t to)
{
	return from * MOST_NODES + to + 1;
}

static void greet(struct crowd *crowd, size_t from, size_t to, size_t len)
{
	crowd->in[to][from] = new_buffer(crowd->nodes[to], .len = len);
	start_recv(crowd->nodes[to], .buf = crowd->in[to][from], .tag = from + 1);
	start_send(crowd->nodes[from], .peer = &crowd->handles[to], .tag = from + 1,
		   .buf = new_buffer(crowd->nodes[from], .len = len, .seed = seed_for(from, to)));
}

/* The simulator delays both connection requests until both have been sent. */
static void cross(struct crowd *crowd, size_t one, size_t other)
{
	const size_t ends[] = { one, other };
	uint64_t attempts[2];

	for (size_t i = 0; i < 2; i++)
		attempts[i] = peer_totals(crowd->nodes[ends[i]]).attempts;
	sim("hold-requests 2");
	greet(crowd, one, other, TINY_LEN);
	greet(crowd, other, one, TINY_LEN);
	for (size_t i = 0; i < 2; i++) {
		struct node *node = crowd->nodes[ends[i]];

		await_successes(node->rx_cq, 1);
		await_successes(node->tx_cq, 1);
		require(holds(crowd->in[ends[i]][ends[!i]], seed_for(ends[!i], ends[i])));
		require(peer_totals(node).attempts > attempts[i]);
	}
}

/* Checks that each pair has one connection, and that no message arrived twice. */
static void require_settled(struct crowd *crowd)
{
	struct completion done;

	for (size_t i = 0; i < crowd->size; i++) {
		struct node *node = crowd->nodes[i];

		wait_until(peer_totals(node).connected == crowd->size - 1);
		require_eq(peer_totals(node).failed, 0);
		require(!poll_completion(node->rx_cq, &done) &&
			!poll_completion(node->tx_cq, &done));
	}
}

TEST(crowds, two_thousand_crossing_connects_all_finish)
{
	const size_t wanted = 2000, size = 16;

	for (size_t made = 0; made < wanted;) {
		struct crowd *crowd = open_crowd(size);

		for (size_t one = 0; one < size; one++) {
			for (size_t other = 0; other < one; other++) {
				in_case("connection %zu", ++made);
				cross(crowd, made % 2 ? one : other, made % 2 ? other : one);
			}
		}
		require_settled(crowd);
		wait_until(sim("count qps") == (long)(size * (size - 1)));
		close_and_count_objects();
	}
}

#define FLOOD_TAG 1000
#define FLOOD_DEPTH 256

/* From one of the first two nodes to the other, numbered in CQ data. */
struct flood {
	struct buffer out, in;
	uint64_t sent, received;
};

static void pour(struct crowd *crowd, struct flood *flood, size_t from)
{
	for (; flood->sent < flood->received + FLOOD_DEPTH; flood->sent++) {
		start_recv(crowd->nodes[!from], .buf = flood->in, .tag = FLOOD_TAG);
		start_send(crowd->nodes[from], .call = CALL_INJECT_DATA, .buf = flood->out,
			   .peer = &crowd->handles[!from], .tag = FLOOD_TAG, .data = flood->sent);
	}
}

/* Returns how many of the node's other operations have completed. */
static size_t take(struct crowd *crowd, struct flood floods[2], size_t to)
{
	struct node *node = crowd->nodes[to];
	struct completion done;
	size_t count = 0;

	while (poll_completion(node->rx_cq, &done) || poll_completion(node->tx_cq, &done)) {
		must(done.err);
		if (done.flags & FI_RECV && done.tag == FLOOD_TAG)
			require_eq(done.data, floods[!to].received++);
		else
			count++;
	}
	return count;
}

static size_t keep_flooding(struct crowd *crowd, struct flood floods[2])
{
	size_t count = take(crowd, floods, 0) + take(crowd, floods, 1);

	for (size_t from = 0; from < 2; from++)
		pour(crowd, &floods[from], from);
	return count;
}

static size_t take_all(struct crowd *crowd, struct flood floods[2])
{
	size_t count = keep_flooding(crowd, floods);

	for (size_t i = 2; i < crowd->size; i++)
		count += take(crowd, floods, i);
	return count;
}

TEST(crowds, sixty_four_endpoints_all_reach_all_from_cold_while_one_pair_floods)
{
	struct crowd *crowd = open_crowd(MOST_NODES);
	size_t left = 2UL * MOST_NODES * (MOST_NODES - 1), taken;
	struct flood floods[2];

	for (size_t i = 0; i < 2; i++)
		floods[i] = (struct flood){ .out = new_buffer(crowd->nodes[i], .len = TINY_LEN),
					    .in = new_buffer(crowd->nodes[!i], .len = TINY_LEN) };
	spin_until(!keep_flooding(crowd, floods) && floods[0].received && floods[1].received);
	for (size_t step = 1; step < MOST_NODES; step++) {
		for (size_t from = 0; from < MOST_NODES; from++)
			greet(crowd, from, (from + step) % MOST_NODES,
			      step % 8 ? TINY_LEN : EAGER_LIMIT + 1);
		left -= keep_flooding(crowd, floods);
	}
	for (; left; left -= taken) {
		spin_until((taken = take_all(crowd, floods)));
		require(taken <= left);
	}
	for (size_t to = 0; to < MOST_NODES; to++) {
		for (size_t from = 0; from < MOST_NODES; from++)
			require(from == to || holds(crowd->in[to][from], seed_for(from, to)));
	}
	for (size_t from = 0; from < 2; from++)
		wait_until(!take(crowd, floods, !from) &&
			   floods[from].received == floods[from].sent);
	printf("%zu messages flooded meanwhile\n", (size_t)(floods[0].sent + floods[1].sent));
	require_settled(crowd);
	close_and_count_objects();
}
