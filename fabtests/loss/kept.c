/* SPDX-License-Identifier: BSD-2-Clause */
/* A message that has arrived whole can be received, whatever becomes of its sender. */
#include "loss.h"

#define EACH ((size_t)7)
#define CLIENTS 3

static const struct config plain = { .type = FI_EP_RDM };

static void deliver(struct worker *client, size_t first, uint64_t tag)
{
	run(client, send_all, .first = first, .count = EACH, .tag = tag,
	    .flags = FI_DELIVERY_COMPLETE);
	must(run(client, await_sends, .count = EACH));
}

static void close_client(struct worker *client)
{
	must(run(client, close_endpoint, 0));
}

static struct worker *restart(const struct worker *client, const struct worker *server)
{
	struct worker *successor = worker_open_at(client->name, plain);

	worker_learn(successor, server);
	return successor;
}

static void receive_after_restarts(void (*end_client)(struct worker *))
{
	for (const struct shape *shape = NULL; (shape = next_shape(shape, FI_EP_RDM));) {
		struct workers both = workers_open(config_of_shape(shape, FI_EP_RDM));
		struct worker *client = both.sender;

		for (size_t n = 0; n < CLIENTS; n++) {
			if (n)
				client = restart(client, both.receiver);
			deliver(client, n * EACH, shape->tag);
			end_client(client);
		}
		run(both.receiver, receive_all, .count = CLIENTS * EACH, .tag = shape->tag,
		    .way = shape->way);
		end_workers();
	}
}

TEST(rdm_kept, messages_of_clients_that_closed_at_one_address_are_all_received_in_order)
{
	receive_after_restarts(close_client);
}

TEST(rdm_kept, messages_of_clients_that_were_killed_at_one_address_are_all_received_in_order)
{
	receive_after_restarts(worker_kill);
}

TEST(rdm_kept, injects_of_clients_that_closed_at_once_are_all_received)
{
	struct workers both = workers_open(plain);
	struct worker *client = both.sender;

	for (size_t n = 0; n < 3 * CLIENTS; n++) {
		run(client, send_all, .first = n * EACH, .count = EACH, .inject = true);
		close_client(client);
		client = restart(client, both.receiver);
	}
	run(both.receiver, receive_all, .count = 3 * CLIENTS * EACH);
	run(both.receiver, require_no_message, 0);
	end_workers();
}

TEST_RDM_AND_FRAMED(kept, messages_of_a_killed_sender_are_received_in_every_way)
{
	for (const struct shape *shape = NULL; (shape = next_shape(shape, type));) {
		struct workers both = workers_open(config_of_shape(shape, type));

		deliver(both.sender, 0, shape->tag);
		worker_kill(both.sender);
		wait_until(sim("count qps-with retry-count 6") == 0);
		run(both.receiver, receive_all, .count = EACH, .tag = shape->tag,
		    .way = shape->way);
		end_workers();
	}
}

/* These sends complete when the adapter has the message, and the receiver's CPU has seen none. */
TEST_RDM_AND_FRAMED(kept, sends_that_completed_while_the_receiver_was_stopped_outlive_the_sender)
{
	struct workers both = open_warm_workers(.type = type);
	size_t completed;

	worker_stop(both.receiver);
	run(both.sender, send_all, .count = EACH, .tag = TAG, .flags = FI_TRANSMIT_COMPLETE);
	sleep_ms(300);
	completed = run(both.sender, count_sent, 0);
	worker_kill(both.sender);
	if (type == FI_EP_RDM) {
		both.sender = restart(both.sender, both.receiver);
		run(both.sender, send_all, .count = EACH, .tag = LATER_TAG, .inject = true);
	}
	worker_continue(both.receiver);
	if (type == FI_EP_RDM)
		run(both.receiver, receive_all, .count = EACH, .tag = LATER_TAG);
	run(both.receiver, receive_all, .count = completed, .tag = TAG);
	end_workers();
	/* An iWARP adapter does not report arrival, so there they wait for the receiver's CPU. */
	require(completed || is_iwarp());
}

TEST(rdm_kept, only_the_large_messages_of_a_restarted_sender_are_dropped)
{
	struct workers both = workers_open(plain);

	for (size_t n = 0; n < 2; n++) {
		run(both.sender, send_all, .count = 2, .len = UNBUFFERED_LEN, .tag = TAG);
		deliver(both.sender, n * EACH, TAG);
	}
	worker_kill(both.sender);
	both.sender = restart(both.sender, both.receiver);
	deliver(both.sender, 2 * EACH, TAG);
	run(both.sender, send_all, .first = 5, .count = 1, .len = UNBUFFERED_LEN, .tag = TAG);

	run(both.receiver, receive_all, .count = 3 * EACH, .tag = TAG);
	run(both.receiver, receive_all, .first = 5, .count = 1, .len = UNBUFFERED_LEN, .tag = TAG);
	run(both.receiver, require_no_message, .tag = TAG);
	must(run(both.sender, await_sends, .count = 1));
	end_workers();
}

static struct fi_context claim;

static long claim_first(struct node *node, const struct batch *batch)
{
	start_recv(node, .tag = TAG, .flags = FI_PEEK | FI_CLAIM, .context = &claim);
	await_success(node->rx_cq, &claim);
	return 0;
}

static long receive_claimed(struct node *node, const struct batch *batch)
{
	struct buffer in = new_buffer(node, .len = message_len(batch, 0));

	start_recv(node, .buf = in, .tag = TAG, .flags = FI_CLAIM, .context = &claim);
	require_eq(await_success(node->rx_cq, &claim).len, in.len);
	require_message(batch, 0, in.data);
	return 0;
}

static long discard_next(struct node *node, const struct batch *batch)
{
	struct fi_context context;

	start_recv(node, .tag = TAG, .flags = FI_PEEK | FI_DISCARD, .context = &context);
	await_success(node->rx_cq, &context);
	return 0;
}

TEST(rdm_kept, a_claim_lasts_across_a_restart_and_an_old_message_can_be_discarded)
{
	struct workers both = workers_open(plain);

	deliver(both.sender, 0, TAG);
	run(both.receiver, claim_first, 0);
	worker_kill(both.sender);
	deliver(restart(both.sender, both.receiver), EACH, TAG);
	run(both.receiver, discard_next, 0);
	run(both.receiver, receive_all, .first = 2, .count = 2 * EACH - 2, .tag = TAG);
	run(both.receiver, receive_claimed, 0);
	end_workers();
}

static long remove_peer(struct node *node, const struct batch *batch)
{
	return fi_av_remove(node->av, &node->peer, 1, 0);
}

TEST(rdm_kept, messages_outlive_the_failure_of_their_sender_and_its_removal_from_the_av)
{
	struct workers both;

	use_short_timeout();
	both = open_workers(.type = FI_EP_RDM, .caps = FI_DIRECTED_RECV | FI_SOURCE);
	deliver(both.sender, 0, TAG);
	worker_kill(both.sender);
	run(both.receiver, send_all, .count = 1, .flags = FI_DELIVERY_COMPLETE);
	require_eq(run(both.receiver, await_sends, .count = 1), 1);

	in_case("a directed receive for the peer that has failed");
	run(both.receiver, receive_all, .count = 2, .tag = TAG, .way = BY_SOURCE);

	in_case("the address has been removed, and another client has it");
	must(run(both.receiver, remove_peer, 0));
	deliver(restart(both.sender, both.receiver), EACH, TAG);
	run(both.receiver, receive_all, .first = 2, .count = 2 * EACH - 2, .tag = TAG);
	end_workers();
}

TEST(rdm_kept, a_server_that_never_inserted_its_clients_keeps_their_messages)
{
	struct worker *server = worker_open(plain), *client = worker_open(plain);

	worker_learn(client, server);
	for (size_t n = 0; n < 2 * CLIENTS; n++) {
		deliver(client, n * EACH, TAG);
		(n % 2 ? close_client : worker_kill)(client);
		client = restart(client, server);
	}
	run(server, receive_all, .count = 2 * CLIENTS * EACH, .tag = TAG);
	end_workers();
}

/* Past the limit a send does not complete, since its payload is still with the sender. */
TEST(rdm_kept, each_send_that_completed_is_received_though_its_sender_died_past_the_limit)
{
	const size_t count = 400;
	struct workers both;
	size_t completed;

	set_keel("UNEXPECTED_LIMIT", "128k");
	both = workers_warm(workers_open(plain));
	for (size_t n = 0; n < count; n += 20) {
		run(both.sender, send_all, .first = n, .count = 20, .len = EAGER_LEN, .tag = TAG);
		run(both.sender, send_all, .count = 1, .len = 1, .tag = LATER_TAG, .inject = true);
		run(both.receiver, receive_all, .count = 1, .len = 1, .tag = LATER_TAG);
	}
	completed = run(both.sender, count_sent, 0);
	require(completed > 0 && completed < count);
	worker_kill(both.sender);
	deliver(restart(both.sender, both.receiver), 0, LATER_TAG);
	run(both.receiver, receive_all, .count = completed, .len = EAGER_LEN, .tag = TAG);
	run(both.receiver, receive_all, .count = EACH, .tag = LATER_TAG);
	end_workers();
}
