/* SPDX-License-Identifier: BSD-2-Clause */
/* Operations that fail, after which the endpoint has to go on working. */
#include "dgram.h"

/* With 2 SGEs there is none for the excess, so the adapter fails the receive and the QP. */
static bool keeps_the_excess_apart(const struct node *node)
{
	return node->info->rx_attr->iov_limit > 1;
}

static void truncate_one(struct pair pair, size_t room, size_t len)
{
	struct buffer out = new_buffer(pair.a, .len = len, .seed = 1);
	struct buffer area = new_buffer(pair.b, .len = len), in = slice(area, 0, room);
	struct completion done;

	in_case("%zu bytes into %zu", len, room);
	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = out);
	done = await_error(pair.b->rx_cq, in.data, FI_ETRUNC);
	await_sent(pair.a, out);
	require(holds(slice(area, room, len - room), 0));
	if (!keeps_the_excess_apart(pair.b)) {
		reach(pair.a, pair.b);
		return;
	}
	require_eq(done.len, room);
	require_eq(done.olen, len - room);
	require(holds(in, out.seed));
	exchange(pair.a, pair.b, TINY_LEN);
}

TEST_PLAIN_AND_SUMMED(errors, a_short_receive_gives_fi_etrunc_and_the_next_datagram_arrives)
{
	struct pair pair = open_dgram_pair(.checksums = checksums, .counters = true);

	truncate_one(pair, 0, 1);
	truncate_one(pair, 101, 102);
	truncate_one(pair, 1, max_payload(pair.a));
	require_eq(fi_cntr_readerr(pair.b->counter[COUNT_RECV]), 3);
}

/* The memory is valid, and lies outside the region that its descriptor names. */
static struct buffer misdescribed(struct node *node)
{
	struct buffer buf = new_buffer(node, .len = UNCOPIED_LEN, .seed = 1);

	buf.desc = new_buffer(node, .len = UNCOPIED_LEN).desc;
	return buf;
}

TEST_PLAIN_AND_SUMMED(errors, a_bad_descriptor_fails_one_send_and_the_receives_stay_posted)
{
	struct pair pair = pair_warm(open_dgram_pair(.checksums = checksums));
	struct buffer waiting = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer reply = new_buffer(pair.b, .len = TINY_LEN, .seed = 4);
	struct buffer bad = misdescribed(pair.a);
	struct completion done;

	start_recv(pair.a, .buf = waiting);
	start_send(pair.a, .buf = bad);
	done = next_completion(pair.a->tx_cq);
	require(done.err && done.context == bad.data);
	exchange(pair.a, pair.b, UNCOPIED_LEN);
	start_send(pair.b, .buf = reply);
	await_received(pair.a, waiting, reply);
}

TEST(errors, the_sends_around_a_bad_one_arrive_once_or_are_reported_as_canceled)
{
	struct pair pair = pair_warm(open_dgram_pair());
	struct buffer out[] = { new_buffer(pair.a, .len = 1), misdescribed(pair.a),
				new_buffer(pair.a, .len = 2) };
	struct buffer in = new_buffer(pair.b, .len = UNCOPIED_LEN);
	int errors[ARRAY_SIZE(out)], arrivals[ARRAY_SIZE(out)] = { 0 };
	struct completion done;

	for (size_t i = 0; i < 2 * ARRAY_SIZE(out); i++)
		start_recv(pair.b, .buf = in);
	for (size_t i = 0; i < ARRAY_SIZE(out); i++)
		start_send(pair.a, .buf = out[i], .flags = i < 2 ? FI_MORE : 0);
	for (size_t i = 0; i < ARRAY_SIZE(out); i++) {
		done = next_completion(pair.a->tx_cq);
		require(done.context == out[i].data);
		errors[i] = done.err;
	}
	/* An empty one marks the end. */
	start_send(pair.a, .call = CALL_INJECT);
	while ((done = await_success(pair.b->rx_cq, in.data)).len) {
		require(done.len <= 2);
		arrivals[done.len == 1 ? 0 : 2]++;
	}

	/* rxe and bnxt_re do not say which send was bad, so there the others may fail too. */
	require(errors[1] == FI_EACCES || errors[1] == FI_ECANCELED);
	for (size_t i = 0; i < ARRAY_SIZE(out); i += 2) {
		in_case("send %zu", i);
		if (errors[i])
			require(errors[i] == FI_ECANCELED && errors[1] == FI_ECANCELED &&
				arrivals[i] <= 1);
		else
			require_eq(arrivals[i], 1);
	}
}

TEST_PLAIN_AND_SUMMED(errors, a_bad_descriptor_fails_one_receive)
{
	struct pair pair = open_dgram_pair(.checksums = checksums);
	struct buffer out = new_buffer(pair.a, .len = UNCOPIED_LEN, .seed = 2);
	struct buffer bad = misdescribed(pair.b);
	struct completion done;

	start_recv(pair.b, .buf = bad);
	start_send(pair.a, .buf = out);
	done = next_completion(pair.b->rx_cq);
	require(done.err && done.context == bad.data && holds(bad, bad.seed));
	await_sent(pair.a, out);
	reach(pair.a, pair.b);
	reach(pair.b, pair.a);
}

TEST(errors, a_send_to_where_nobody_listens_fails_and_holds_up_no_other)
{
	struct pair pair = open_dgram_pair();
	struct node *gone = open_dgram();
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
	fi_addr_t living = pair.a->peer, nobody = node_learn(pair.a, name_of(&gone->ep->fid));

	release(&gone->ep->fid);
	pair.a->peer = living;
	start_send(pair.a, .buf = out, .peer = &nobody);
	exchange(pair.a, pair.b, TINY_LEN);
	await_error(pair.a->tx_cq, out.data, FI_ECONNREFUSED);
	exchange(pair.a, pair.b, TINY_LEN);
}
