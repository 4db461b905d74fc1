/* SPDX-License-Identifier: BSD-2-Clause */
/* Local peers that stop, close, fork or die. */
#include <signal.h>
#include <sys/wait.h>

#include "local.h"

#define FEW ((size_t)8)
/* Far less than the time for which keel tries to reach a peer on the adapter. */
#define AT_ONCE_MS 1500

static const struct config directed = { .type = FI_EP_RDM, .caps = FI_DIRECTED_RECV | FI_SOURCE };

static struct worker *open_peer_of(struct worker *worker)
{
	struct worker *peer = worker_open(directed);

	worker_learn(peer, worker);
	worker_learn(worker, peer);
	return workers_warm((struct workers){ worker, peer }).receiver;
}

/* Together they take every block of the pool. */
TEST(faults, stopped_peers_hold_up_nobody_else)
{
	struct worker *sender = worker_open(directed), *stopped[10];
	size_t accepted[ARRAY_SIZE(stopped)];

	for (size_t i = 0; i < ARRAY_SIZE(stopped); i++) {
		stopped[i] = open_peer_of(sender);
		worker_stop(stopped[i]);
		accepted[i] = run(sender, send_until_refused, .count = 300, .len = INJECT_LIMIT,
				  .inject = true);
	}
	pass_each_size(sender, open_peer_of(sender));
	for (size_t i = 0; i < ARRAY_SIZE(stopped); i++) {
		in_case("peer %zu", i);
		worker_continue(stopped[i]);
		run(stopped[i], receive_all, .count = accepted[i], .len = INJECT_LIMIT);
	}
	require_adapter_unused();
	end_workers();
}

static long post_directed_receive(struct node *node, const struct batch *batch)
{
	start_recv(node, .tag = TAG + 1, .peer = &node->peer, .context = node);
	return 0;
}

static long await_failed_receive(struct node *node, const struct batch *batch)
{
	await_error(node->rx_cq, node, FI_ECONNREFUSED);
	return 0;
}

static void require_death_is_seen_at_once(struct worker *survivor, struct worker *victim)
{
	int64_t start;

	run(survivor, post_directed_receive, 0);
	run(survivor, send_all, .count = FEW, .len = UNBUFFERED_LEN, .tag = TAG);
	start = now_ms();
	worker_kill(victim);
	require_eq(run(survivor, await_sends, .count = FEW), FEW);
	run(survivor, await_failed_receive, 0);
	require(now_ms() - start < AT_ONCE_MS);
}

TEST(faults, a_killed_peer_fails_its_own_operations_at_once)
{
	struct worker *survivor = worker_open(directed), *bystander = open_peer_of(survivor);

	run(survivor, send_all, .count = FEW, .len = UNBUFFERED_LEN, .tag = TAG);
	require_death_is_seen_at_once(survivor, open_peer_of(survivor));
	run(bystander, receive_all, .count = FEW, .len = UNBUFFERED_LEN, .tag = TAG);
	must(run(survivor, await_sends, .count = FEW));
	end_workers();
}

static long fork_sleeper(struct node *node, const struct batch *batch)
{
	pid_t pid = fork();

	if (!pid) {
		sleep_ms(PATIENCE_MS);
		_exit(0);
	}
	return pid;
}

TEST(faults, a_child_keeps_neither_the_memory_nor_the_socket)
{
	struct worker *survivor = worker_open(directed), *parent = open_peer_of(survivor);
	pid_t child = (pid_t)run(parent, fork_sleeper, 0);

	require(child > 0 && count_mappings(parent->remote.pid, NULL));
	require_eq(count_mappings(child, NULL), 0);
	pass_each_size(parent, survivor);
	require_death_is_seen_at_once(survivor, parent);
	must(kill(child, SIGKILL));
	end_workers();
}

TEST(faults, what_a_killed_sender_has_written_is_received)
{
	struct workers both = open_warm_workers(.type = FI_EP_RDM);

	worker_stop(both.receiver);
	run(both.sender, send_all, .count = 2 * FEW, .tag = TAG);
	must(run(both.sender, await_sends, .count = 2 * FEW));
	worker_kill(both.sender);
	worker_continue(both.receiver);
	run(both.receiver, receive_all, .count = 2 * FEW, .tag = TAG);
	end_workers();
}

TEST(faults, a_peer_that_restarts_under_its_name_is_local_again)
{
	struct worker *survivor = worker_open(directed), *peer = open_peer_of(survivor);
	const struct name name = peer->name;

	require_death_is_seen_at_once(survivor, peer);
	peer = worker_open_at(name, directed);
	worker_learn(peer, survivor);
	pass_each_size(survivor, peer);
	require_adapter_unused();
	end_workers();
}

TEST(faults, a_first_write_to_a_peer_that_has_just_closed_fails_at_once)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = ONE_SIDED);
	struct buffer out = new_buffer(pair.a, .len = WORD),
		      region = new_region(pair.b, .len = WORD);
	int64_t start;

	release(&pair.b->ep->fid);
	start = now_ms();
	start_write(pair.a, .buf = out, .remote = region);
	await_error(pair.a->tx_cq, out.data, FI_ECONNRESET);
	require(now_ms() - start < AT_ONCE_MS);
}

/* The pool is the domain's, and outlives the endpoint. */
TEST(faults, the_blocks_of_a_closed_endpoint_are_not_reused_until_they_are_read)
{
	struct worker *receiver = worker_open(directed);
	struct node *lasting = node_open(&directed);
	struct node *closing = node_open(&(struct config){ .type = FI_EP_RDM, .beside = lasting });
	struct pair others = pair_warm(pair_introduce(lasting, node_open(&directed)));
	size_t descriptors = count_descriptors();

	node_learn(closing, receiver->name);
	run_here(closing, send_all, .count = 1, .inject = true);
	run(receiver, receive_all, .count = 1);
	worker_stop(receiver);
	run_here(closing, send_all, .count = FEW, .len = INJECT_LIMIT, .inject = true);
	release(&closing->ep->fid);
	for (int i = 0; i < 200; i++)
		exchange(others.a, others.b, INJECT_LIMIT);
	worker_continue(receiver);
	run(receiver, receive_all, .count = FEW, .len = INJECT_LIMIT);
	wait_until(count_descriptors() < descriptors);
	end_workers();
}
