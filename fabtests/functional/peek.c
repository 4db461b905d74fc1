/* SPDX-License-Identifier: BSD-2-Clause */
/* Peeking at, claiming and discarding unexpected tagged messages. */
#include "../common/fixture.h"

#define TAG 0x42

static const size_t lens[] = { EAGER_LEN, RENDEZVOUS_LEN };

static struct pair open_peeking_pair(void)
{
	return open_pair(.type = FI_EP_RDM, .caps = FI_DIRECTED_RECV);
}

static struct buffer leave_message(struct pair pair, size_t len, unsigned int seed)
{
	struct buffer out = new_buffer(pair.a, .len = len, .seed = seed);

	in_case("%zu bytes", len);
	start_send(pair.a, .call = CALL_DATA, .buf = out, .tag = TAG, .data = seed);
	await_arrival(pair.a, pair.b);
	return out;
}

/* Peeks with a wildcard, and must find this message. Returns the context, for a later claim. */
static struct fi_context *peek_hit(struct node *node, struct buffer message, uint64_t flags)
{
	struct fi_context *context = scratch(sizeof(*context));
	struct completion found;

	start_recv(node, .ignore = ~0ULL, .flags = FI_PEEK | flags, .context = context);
	found = await_success(node->rx_cq, context);
	require_eq(found.tag, TAG);
	if (!(flags & FI_DISCARD)) {
		require_eq(found.len, message.len);
		require_eq(found.data, message.seed);
		require_flags(found.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
	}
	return context;
}

static void peek_miss(struct node *node, uint64_t tag, const fi_addr_t *peer)
{
	struct fi_context context;

	start_recv(node, .tag = tag, .peer = peer, .flags = FI_PEEK, .context = &context);
	await_error(node->rx_cq, &context, FI_ENOMSG);
}

static void take(struct node *node, struct buffer message)
{
	struct buffer in = new_buffer(node, .len = message.len);

	start_recv(node, .buf = in, .tag = TAG);
	await_received(node, in, message);
}

TEST(rdm_peek, a_hit_reports_the_full_length_and_leaves_the_message)
{
	struct pair pair = open_peeking_pair();

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		struct buffer out = leave_message(pair, lens[i], 1 + i);

		peek_hit(pair.b, out, 0);
		peek_hit(pair.b, out, 0);
		take(pair.b, out);
		await_sent(pair.a, out);
	}
}

TEST(rdm_peek, a_miss_is_an_error_entry_and_does_not_stay_posted)
{
	struct pair pair = open_peeking_pair();
	fi_addr_t somebody_else = node_learn(pair.b, name_of(&pair.b->ep->fid));
	struct buffer out;

	peek_miss(pair.b, TAG, NULL);
	out = leave_message(pair, TINY_LEN, 1);
	peek_miss(pair.b, TAG + 1, NULL);
	peek_miss(pair.b, TAG, &somebody_else);
	take(pair.b, out);
	peek_miss(pair.b, TAG, NULL);
}

TEST(rdm_peek, a_claimed_message_goes_only_to_the_receive_with_its_context)
{
	struct pair pair = open_peeking_pair();

	/* Open MPI claims with the address of whichever peer is first in its AV. */
	fi_addr_t somebody_else = node_learn(pair.b, name_of(&pair.b->ep->fid));

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		struct buffer first = leave_message(pair, lens[i], 1);
		struct buffer second = leave_message(pair, lens[i], 2);
		struct fi_context *claim = peek_hit(pair.b, first, FI_CLAIM);
		struct buffer in = new_buffer(pair.b, .len = lens[i]);

		take(pair.b, second);
		peek_miss(pair.b, TAG, NULL);
		start_recv(pair.b, .buf = in, .tag = TAG, .peer = &somebody_else, .flags = FI_CLAIM,
			   .context = claim);
		require_eq(await_success(pair.b->rx_cq, claim).len, first.len);
		require(holds(in, first.seed));
		await_successes(pair.a->tx_cq, 2);
	}
}

TEST_RDM_AND_FRAMED(peek, a_discarded_message_is_gone_and_its_send_completes)
{
	struct pair pair = open_pair(.type = type);

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		struct buffer first = leave_message(pair, lens[i], 1);
		struct buffer second = leave_message(pair, lens[i], 2);
		struct fi_context *claim;

		peek_hit(pair.b, first, FI_DISCARD);
		claim = peek_hit(pair.b, second, FI_CLAIM);
		start_recv(pair.b, .tag = TAG, .flags = FI_CLAIM | FI_DISCARD, .context = claim);
		await_success(pair.b->rx_cq, claim);
		peek_miss(pair.b, TAG, NULL);
		await_successes(pair.a->tx_cq, 2);
	}
}
