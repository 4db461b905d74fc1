/* SPDX-License-Identifier: BSD-2-Clause */
/* RDM peers that close, die or stop while operations for them are outstanding. */
#include <rdma/fi_ext_keel.h>

#include "../common/access.h"
#include "../common/fixture.h"
#include "../common/remote.h"

static void wait_to_be_ended(struct remote *parent)
{
	struct node *node = remote_meet(parent);
	struct buffer in = new_buffer(node, .len = TINY_LEN);

	start_recv(node, .buf = in, .tag = 1);
	await_success(node->rx_cq, in.data);
	remote_notify(parent);
	remote_await(parent);
}

static struct node *connect_to(struct remote *child)
{
	struct node *node = remote_meet(child);
	struct buffer out = new_buffer(node, .len = TINY_LEN);

	start_send(node, .buf = out, .tag = 1);
	await_sent(node, out);
	remote_await(child);
	return node;
}

TEST(rdm_peer_loss, a_killed_peer_fails_what_waits_on_it_and_is_reached_again_after_a_restart)
{
	struct remote child = remote_fork(wait_to_be_ended);
	struct node *node = connect_to(&child), *successor;
	struct buffer out = new_buffer(node, .len = UNBUFFERED_LEN);
	struct name name = { .len = sizeof(name.addr) };

	start_send(node, .buf = out, .tag = 2);
	remote_kill(&child);
	await_error(node->tx_cq, out.data, FI_ECONNREFUSED);

	must(fi_av_lookup(node->av, node->peer, &name.addr, &name.len));
	successor = node_open_at(name);
	node_learn(successor, name_of(&node->ep->fid));
	pair_warm((struct pair){ node, successor });
}

TEST(rdm_peer_loss, a_restarted_peer_gets_nothing_that_was_under_way_to_the_old_one)
{
	struct remote child = remote_fork(wait_to_be_ended);
	struct node *node = connect_to(&child), *successor;
	struct buffer out = new_buffer(node, .len = UNBUFFERED_LEN);
	struct name name = { .len = sizeof(name.addr) };

	start_send(node, .buf = out);
	must(fi_av_lookup(node->av, node->peer, &name.addr, &name.len));
	remote_kill(&child);
	successor = node_open_at(name);
	node_learn(successor, name_of(&node->ep->fid));

	/* On a slow machine, refused connections may have failed the peer before it restarted. */
	require(next_completion(node->tx_cq).err != 0);
	pair_warm((struct pair){ node, successor });
}

static void receive_a_large_message(struct remote *parent)
{
	struct node *node = remote_meet(parent);
	struct buffer in = new_buffer(node, .len = RENDEZVOUS_LEN);

	for (int tag = 1; tag <= 2; tag++) {
		start_recv(node, .buf = in, .tag = tag);
		await_success(node->rx_cq, in.data);
		remote_notify(parent);
	}
	remote_await(parent);
}

/* The adapter retransmits from the message that found no buffer, and rxe repeats later binds. */
TEST(rdm_peer_loss, a_large_send_behind_a_stalled_message_breaks_no_connection)
{
	struct remote child = remote_fork(receive_a_large_message);
	struct node *node = connect_to(&child);
	struct buffer out = new_buffer(node, .len = RENDEZVOUS_LEN);
	struct fi_keel_peer_totals totals;

	remote_freeze(&child);
	/* A few more than the peer has receive buffers. */
	for (int n = 0; n < 140; n++)
		start_send(node, .call = CALL_INJECT, .buf = slice(out, 0, TINY_LEN), .tag = 3);
	start_send(node, .buf = out, .tag = 2);
	require_quiet(node->tx_cq);
	remote_thaw(&child);
	await_sent(node, out);
	must(fi_get_val(&node->ep->fid, FI_KEEL_PEER_TOTALS, &totals));
	require_eq(totals.suspended + totals.replayed, 0);
	remote_notify(&child);
	remote_join(&child);
}

TEST(rdm_peer_loss, injects_to_a_peer_that_has_closed_raise_no_error_entry)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);

	release(&pair.b->ep->fid);
	start_send(pair.a, .call = CALL_INJECT, .buf = out, .tag = 1);
	start_send(pair.a, .buf = out, .tag = 1);
	await_error(pair.a->tx_cq, out.data, FI_ECONNRESET);
	require_quiet(pair.a->tx_cq);
}

TEST(rdm_peer_loss, a_rendezvous_whose_sender_has_closed_fails_its_receive)
{
	struct buffer out, in;
	struct pair pair;

	must(setenv("FI_KEEL_CLOSE_TIMEOUT", "100ms", 1));
	pair = open_pair(.type = FI_EP_RDM);
	out = new_buffer(pair.a, .len = UNBUFFERED_LEN);
	in = new_buffer(pair.b, .len = out.len);
	start_send(pair.a, .buf = out, .tag = 1);
	await_arrival(pair.a, pair.b);
	require_eq(try_release(&pair.a->ep->fid), -FI_ETIMEDOUT);
	start_recv(pair.b, .buf = in, .tag = 1);
	require(next_completion(pair.b->rx_cq).err != 0);
}

TEST(rdm_peer_loss, the_close_timeout_bounds_the_wait_for_a_stopped_peer_and_the_loss_is_reported)
{
	struct remote child = remote_fork(wait_to_be_ended);
	struct node *node;
	struct buffer out;
	int64_t start;

	must(setenv("FI_KEEL_CLOSE_TIMEOUT", "1", 1));
	node = connect_to(&child);
	out = new_buffer(node, .len = TINY_LEN);
	remote_freeze(&child);

	/* More messages than the peer has receive buffers. */
	for (int n = 0; n < 600; n++)
		start_send(node, .call = CALL_INJECT, .buf = out, .tag = 2);
	start = now_ms();
	require_eq(try_release(&node->ep->fid), -FI_ETIMEDOUT);
	require(now_ms() - start >= 1000 && now_ms() - start < 8000);
	remote_kill(&child);
}

#define SUMS ((size_t)8)

/* The second half are sure to be pending: they are fenced behind a message that nobody receives. */
static struct buffer start_sums(struct node *node, struct buffer target)
{
	struct buffer words = new_buffer(node, .len = (SUMS + 1) * WORD);

	for (size_t i = 0; i < SUMS; i++) {
		if (i == SUMS / 2)
			start_send(node, .buf = new_buffer(node, .len = UNBUFFERED_LEN), .tag = 2,
				   .context = slot(words, SUMS, WORD).data);
		op_post(op_fetch_add, node,
			&(struct op){ .buf = with_word(slot(words, i, WORD), 1),
				      .remote = target,
				      .flags = i == SUMS / 2 ? FI_FENCE : 0 });
	}
	return words;
}

/* Returns how many succeeded. */
static size_t await_each_once(struct node *node, struct buffer words)
{
	bool ended[SUMS + 1] = { false };
	size_t successes = 0;

	for (size_t n = 0; n <= SUMS; n++) {
		struct completion done = next_completion(node->tx_cq);
		size_t i = ((uintptr_t)done.context - (uintptr_t)words.data) / WORD;

		require(i <= SUMS && !ended[i]);
		ended[i] = true;
		require(done.err || (i < SUMS / 2 && word_in(slot(words, i, WORD)) == i));
		successes += !done.err;
	}
	require_quiet(node->tx_cq);
	return successes;
}

TEST(rdm_peer_loss, pending_atomics_and_fences_end_once_when_the_peer_dies_or_closes)
{
	struct remote child = remote_fork(wait_to_be_ended);
	struct node *node = connect_to(&child);
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = one_sided_caps(FI_EP_RDM));
	struct buffer target = new_region(pair.b, .len = WORD);
	struct buffer words = start_sums(node, target);
	size_t successes;

	in_case("killed, with no such region");
	remote_kill(&child);
	require_eq(await_each_once(node, words), 0);

	in_case("closed");
	words = start_sums(pair.a, target);
	release(&pair.b->ep->fid);
	successes = await_each_once(pair.a, words);
	require(successes <= word_in(target) && word_in(target) <= SUMS / 2);
}
