/* SPDX-License-Identifier: BSD-2-Clause */
/* Which receive an RDM message goes to, and what happens when it does not fit or is cancelled. */
#include "../common/fixture.h"

static const size_t eager_and_rendezvous[] = { EAGER_LEN, RENDEZVOUS_LEN };

TEST(rdm_tagged, the_earliest_receive_that_matches_wins_whether_exact_or_wildcard)
{
	static const struct {
		uint64_t tag, ignore;
	} receives[] = { { 0x21, 0 }, { 0x11, 0 }, { 0x10, 0x0f }, { 0x11, 0 }, { 0, ~0ULL } };
	static const struct {
		uint64_t tag;
		size_t receive;
	} sends[] = {
		{ 0x11, 1 }, { 0x11, 2 }, { 0x11, 3 }, { 1ULL << 63 | 0x21, 4 }, { 0x21, 0 }
	};
	struct pair pair = open_pair(.type = FI_EP_RDM);
	struct buffer in = new_buffer(pair.b, .len = ARRAY_SIZE(receives) * TINY_LEN);

	for (size_t i = 0; i < ARRAY_SIZE(receives); i++)
		start_recv(pair.b, .buf = slot(in, i, TINY_LEN), .tag = receives[i].tag,
			   .ignore = receives[i].ignore);

	/* An untagged message passes even the receive that takes any tag. */
	exchange(pair.a, pair.b, TINY_LEN);

	for (size_t i = 0; i < ARRAY_SIZE(sends); i++) {
		struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1 + i);

		in_case("send %zu", i);
		start_send(pair.a, .buf = out, .tag = sends[i].tag);
		require_eq(await_received(pair.b, slot(in, sends[i].receive, TINY_LEN), out).tag,
			   sends[i].tag);
	}
}

TEST_RDM_AND_FRAMED(tagged, unexpected_messages_of_mixed_sizes_match_in_the_order_sent)
{
	static const size_t lens[] = { RENDEZVOUS_LEN, TINY_LEN, EAGER_LIMIT + 1, 0, EAGER_LIMIT };
	struct pair pair = open_pair(.type = type);
	struct buffer in = new_buffer(pair.b, .len = RENDEZVOUS_LEN);
	struct buffer out[ARRAY_SIZE(lens)];

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		out[i] = new_buffer(pair.a, .len = lens[i], .seed = 1 + i);
		start_send(pair.a, .buf = out[i], .tag = 5);
	}
	await_arrival(pair.a, pair.b);
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		start_recv(pair.b, .buf = in, .tag = 5, .ignore = i % 2 ? ~0ULL : 0);
		await_received(pair.b, in, out[i]);
	}
	await_successes(pair.a->tx_cq, ARRAY_SIZE(lens));
}

static void check_directed(struct node *senders[2], const fi_addr_t addrs[2], struct node *receiver,
			   uint64_t tag, bool unexpected)
{
	struct buffer in = new_buffer(receiver, .len = 2 * TINY_LEN);
	struct buffer out[2];

	/* Sender 0 goes first, and the receive for sender 1 is posted first. */
	in_case("tag %d, %s", (int)tag, unexpected ? "unexpected" : "expected");
	for (int i = 1; i >= 0 && !unexpected; i--)
		start_recv(receiver, .buf = slot(in, i, TINY_LEN), .tag = tag, .peer = &addrs[i]);
	for (int i = 0; i < 2; i++) {
		out[i] = new_buffer(senders[i], .len = TINY_LEN, .seed = 1 + i);
		start_send(senders[i], .buf = out[i], .tag = tag);
		if (unexpected)
			await_arrival(senders[i], receiver);
		else
			await_received(receiver, slot(in, i, TINY_LEN), out[i]);
	}
	for (int i = 1; i >= 0 && unexpected; i--) {
		start_recv(receiver, .buf = slot(in, i, TINY_LEN), .tag = tag, .peer = &addrs[i]);
		await_received(receiver, slot(in, i, TINY_LEN), out[i]);
	}
}

TEST(rdm_directed, a_receive_takes_only_its_own_sender)
{
	const struct config config = { .type = FI_EP_RDM, .caps = FI_DIRECTED_RECV };
	struct node *receiver = node_open(&config);
	struct node *senders[2];
	fi_addr_t addrs[2];

	for (int i = 0; i < 2; i++) {
		senders[i] = node_open(&config);
		node_learn(senders[i], name_of(&receiver->ep->fid));
		addrs[i] = node_learn(receiver, name_of(&senders[i]->ep->fid));
	}
	for (uint64_t tag = 0; tag < 2; tag++) {
		check_directed(senders, addrs, receiver, tag, false);
		check_directed(senders, addrs, receiver, tag, true);
	}
}

TEST(rdm_directed, the_address_is_ignored_without_the_capability)
{
	struct pair pair = open_pair(.type = FI_EP_RDM);
	fi_addr_t somebody_else = node_learn(pair.b, name_of(&pair.b->ep->fid));
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	start_recv(pair.b, .buf = in, .peer = &somebody_else);
	start_send(pair.a, .buf = out);
	await_received(pair.b, in, out);
}

TEST(rdm_source, a_sender_is_named_from_when_it_is_inserted_even_if_it_connected_earlier)
{
	const struct config config = { .type = FI_EP_RDM, .caps = FI_SOURCE | FI_DIRECTED_RECV };
	struct node *sender = node_open(&config);
	struct node *receiver = node_open(&config);
	struct buffer out = new_buffer(sender, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(receiver, .len = TINY_LEN);
	fi_addr_t addr;

	node_learn(sender, name_of(&receiver->ep->fid));
	require_eq(exchange(sender, receiver, TINY_LEN).source, FI_ADDR_NOTAVAIL);
	start_send(sender, .call = CALL_INJECT, .buf = out, .tag = 1);
	await_arrival(sender, receiver);

	/* Something else takes index 0, which a source left unset would also read as. */
	node_learn(receiver, name_of(&receiver->ep->fid));
	addr = node_learn(receiver, name_of(&sender->ep->fid));

	start_recv(receiver, .buf = in, .tag = 1, .peer = &addr);
	require_eq(await_received(receiver, in, out).source, addr);
	require_eq(exchange(sender, receiver, TINY_LEN).source, addr);
	require_eq(exchange(sender, receiver, RENDEZVOUS_LEN).source, addr);
	require_eq(exchange(receiver, sender, TINY_LEN).source, sender->peer);
}

static void check_truncation(struct pair pair, size_t len, size_t room, bool unexpected)
{
	struct buffer out = new_buffer(pair.a, .len = len, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = len);
	struct op recv = { .buf = slice(in, 0, room), .tag = 0x70, .ignore = 0x0f };
	struct completion cut;

	in_case("%zu bytes into %zu, %s", len, room, unexpected ? "unexpected" : "expected");
	if (!unexpected)
		op_post(op_recv, pair.b, &recv);
	start_send(pair.a, .call = CALL_DATA, .buf = out, .tag = 0x77, .data = widest_data(pair.a));
	if (unexpected) {
		await_arrival(pair.a, pair.b);
		op_post(op_recv, pair.b, &recv);
	}

	cut = await_error(pair.b->rx_cq, in.data, FI_ETRUNC);
	require_eq(cut.len, room);
	require_eq(cut.olen, len - room);
	require_eq(cut.tag, 0x77);
	require_eq(cut.data, widest_data(pair.a));
	require_flags(cut.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
	require(holds(recv.buf, out.seed) && holds(slice(in, room, len - room), 0));
	await_sent(pair.a, out);
}

TEST_RDM_AND_FRAMED(tagged, truncation_fills_the_buffer_and_reports_the_rest)
{
	struct pair pair = open_pair(.type = type);

	for (size_t i = 0; i < ARRAY_SIZE(eager_and_rendezvous); i++) {
		size_t len = eager_and_rendezvous[i];

		for (int unexpected = 0; unexpected < 2; unexpected++) {
			check_truncation(pair, len, len - 1, unexpected);
			check_truncation(pair, len, TINY_LEN, unexpected);
			check_truncation(pair, len, 0, unexpected);
		}
	}
	pair_warm(pair);
}

TEST(rdm_cancel, only_the_named_receive_is_cancelled_and_only_once)
{
	static const struct op kinds[] = { { .tag = 0 }, { .tag = 3 }, { .tag = 3, .ignore = 4 } };
	struct pair pair = open_pair(.type = FI_EP_RDM);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1);
		struct buffer cancelled = new_buffer(pair.b, .len = TINY_LEN);
		struct buffer kept = new_buffer(pair.b, .len = TINY_LEN);

		in_case("kind %zu", i);
		start_recv(pair.b, .buf = cancelled, .tag = kinds[i].tag,
			   .ignore = kinds[i].ignore);
		start_recv(pair.b, .buf = kept, .tag = kinds[i].tag, .ignore = kinds[i].ignore);
		must(fi_cancel(&pair.b->ep->fid, cancelled.data));
		require_flags(await_error(pair.b->rx_cq, cancelled.data, FI_ECANCELED).flags,
			      FI_RECV);

		start_send(pair.a, .buf = out, .tag = kinds[i].tag);
		await_received(pair.b, kept, out);
		require(holds(cancelled, 0));

		/* It is too late for both. The call may say so or not, but must add no entry. */
		fi_cancel(&pair.b->ep->fid, cancelled.data);
		fi_cancel(&pair.b->ep->fid, kept.data);
		require_quiet(pair.b->rx_cq);
	}
}
