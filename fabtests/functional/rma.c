/* SPDX-License-Identifier: BSD-2-Clause */
/* RMA reads and writes. On RDM the local buffers are unregistered, with NULL descriptors. */
#include "../common/fixture.h"
#include "../common/traffic.h"

static const size_t lens[] = { 1, EAGER_LEN, RENDEZVOUS_LEN };

static struct buffer local_for(struct node *node, enum call call, size_t len, unsigned int seed)
{
	size_t pieces = call_has_iov(call) ? node->info->tx_attr->iov_limit : 1;

	return new_buffer(node, .len = len, .seed = seed, .pieces = MIN(pieces, len));
}

static struct buffer remote_for(struct pair pair, enum call call, size_t len, unsigned int seed)
{
	size_t pieces = call == CALL_MSG ? pair.a->info->tx_attr->rma_iov_limit : 1;

	return new_region(pair.b, .len = len, .seed = seed, .pieces = MIN(pieces, len));
}

static void check_write(struct pair pair, enum call call, size_t len, bool has_data)
{
	struct buffer out = local_for(pair.a, call, len, 1 + call);
	struct buffer target = remote_for(pair, call, len, 0);

	in_case("write call %d, %zu bytes", call, len);
	if (has_data && !has_cq_data(pair.a)) {
		require_eq(op_write(pair.a, &(struct op){ .call = call,
							  .buf = out,
							  .remote = target,
							  .flags = FI_REMOTE_CQ_DATA }),
			   -FI_EOPNOTSUPP);
		return;
	}
	if (has_data && (pair.b->info->mode & FI_RX_CQ_DATA))
		start_recv(pair.b, .buf = new_buffer(pair.b, .len = 1));
	start_write(pair.a, .call = call, .buf = out, .remote = target, .data = widest_data(pair.a),
		    .flags = has_data ? FI_REMOTE_CQ_DATA : 0);
	if (call_injects(call))
		fill(out, 0);
	else
		require_flags(await_sent(pair.a, out).flags, FI_RMA | FI_WRITE);

	if (has_data) {
		struct completion notice = next_completion(pair.b->rx_cq);

		require(holds(target, out.seed));
		must(notice.err);
		require_flags(notice.flags, FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		require_eq(notice.data, widest_data(pair.a));
	}
	wait_until(holds(target, out.seed));
}

TEST_EACH_TYPE(rma, every_write_call_places_its_bytes_and_only_cq_data_tells_the_target)
{
	struct pair pair = open_pair(.type = type, .caps = FI_RMA);
	size_t inject_size = pair.a->info->tx_attr->inject_size;

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		for (int call = CALL_MSG; call <= CALL_INJECT_DATA; call++)
			check_write(pair, call,
				    call_injects(call) ? MIN(lens[i], inject_size) : lens[i],
				    call_has_data(call));
		check_write(pair, CALL_MSG, lens[i], true);
	}
	require_quiet(pair.a->tx_cq);
	require_quiet(pair.b->rx_cq);
}

TEST_MSG_AND_RDM(rma, every_read_call_fetches_its_bytes)
{
	struct pair pair = open_pair(.type = type, .caps = FI_RMA);

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		for (int call = CALL_MSG; call <= CALL_VECTOR; call++) {
			struct buffer in = local_for(pair.a, call, lens[i], 0);
			struct buffer source = remote_for(pair, call, lens[i], 1 + call);

			in_case("read call %d, %zu bytes", call, lens[i]);
			start_read(pair.a, .call = call, .buf = in, .remote = source);
			require_flags(await_sent(pair.a, in).flags, FI_RMA | FI_READ);
			require(holds(in, source.seed));
		}
	}
	write_and_read(pair.b, pair.a, 2 * CHUNK_LEN + 3);
}

TEST_MSG_AND_RDM(rma, reads_and_writes_mix_with_messages_in_both_directions)
{
	unsigned int kinds = type == FI_EP_RDM ? TRAFFIC_ALL : TRAFFIC_ALL & ~TRAFFIC_WRITE_DATA;

	traffic_finish(start_traffic(open_pair(.type = type, .caps = FI_RMA), .kinds = kinds,
				     .count = 200, .both_ways = true));
}

TEST_EACH_TYPE(rma, a_read_is_reported_once_and_after_its_bytes_though_sends_follow_it)
{
	struct pair pair = open_warm_pair(.type = type, .caps = FI_RMA);
	struct buffer source = new_region(pair.b, .len = RENDEZVOUS_LEN, .seed = 1);
	struct buffer back = new_buffer(pair.a, .len = source.len);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 2);
	struct buffer in = new_buffer(pair.b, .len = out.len);

	for (int round = 0; round < 10; round++) {
		struct completion first, second;

		fill(back, 0);
		start_recv(pair.b, .buf = in);
		start_read(pair.a, .buf = back, .remote = source);
		start_send(pair.a, .buf = out, .flags = FI_INJECT_COMPLETE);
		wait_until(poll_completion(pair.a->tx_cq, &first));
		require(first.context != back.data || holds(back, source.seed));
		second = next_completion(pair.a->tx_cq);
		require(!first.err && !second.err && first.context != second.context);
		require(holds(back, source.seed));
		/* MSG promises completions in order. */
		require(type != FI_EP_MSG || first.context == back.data);
		await_received(pair.b, in, out);
	}
	require_quiet(pair.a->tx_cq);
}

TEST_EACH_TYPE(rma, an_empty_read_succeeds_among_other_reads)
{
	const size_t count = 20;
	struct pair pair = open_warm_pair(.type = type, .caps = FI_RMA);
	struct buffer source = new_region(pair.b, .len = EAGER_LEN, .seed = 1);
	struct buffer back = new_buffer(pair.a, .len = source.len);

	for (size_t i = 0; i < count; i++) {
		start_read(pair.a, .buf = back, .remote = source, .flags = FI_MORE);
		start_read(pair.a, .buf = slice(back, 0, 0), .remote = slice(source, 0, 0));
	}
	await_successes(pair.a->tx_cq, 2 * count);
	require(holds(back, source.seed));
}

TEST_EACH_TYPE(rma, both_sides_read_more_at_once_than_an_adapter_keeps_in_flight)
{
	const size_t count = 200;
	struct pair pair = open_warm_pair(.type = type, .caps = FI_RMA);
	struct node *nodes[] = { pair.a, pair.b };
	struct buffer source[2], back[2];

	for (int n = 0; n < 2; n++) {
		source[n] = new_region(nodes[!n], .len = count * TINY_LEN, .seed = 1 + n);
		back[n] = new_buffer(nodes[n], .len = source[n].len);
	}
	for (size_t i = 0; i < 2 * count; i++)
		start_read(nodes[i % 2], .buf = slot(back[i % 2], i / 2, TINY_LEN),
			   .remote = slot(source[i % 2], i / 2, TINY_LEN));
	for (int n = 0; n < 2; n++) {
		await_successes(nodes[n]->tx_cq, count);
		require(holds(back[n], source[n].seed));
	}
}

/* Puts an operation that the target must refuse between two good ones. */
static void check_refused(struct pair pair, op_call *call, struct buffer forbidden, const char *why)
{
	struct buffer local = new_buffer(pair.a, .len = 3 * TINY_LEN);
	struct buffer allowed = new_region(pair.b, .len = local.len);
	struct buffer source = call == op_write ? local : allowed;
	struct buffer sink = call == op_write ? allowed : local;
	unsigned int completed = 0;

	in_case("%s %s", call == op_write ? "write" : "read", why);
	for (size_t i = 0; i < 3; i++) {
		fill(slot(source, i, TINY_LEN), 1 + i);
		op_post(call, pair.a,
			&(struct op){ .buf = slot(local, i, TINY_LEN),
				      .remote = i == 1 ? forbidden : slot(allowed, i, TINY_LEN),
				      .flags = call == op_write ? FI_DELIVERY_COMPLETE : 0 });
	}
	for (int n = 0; n < 3; n++) {
		struct completion done = next_completion(pair.a->tx_cq);
		size_t i = ((uintptr_t)done.context - (uintptr_t)local.data) / TINY_LEN;

		require(i < 3);
		require_eq(done.err, i == 1 ? FI_EACCES : 0);
		require(holds(slot(sink, i, TINY_LEN), i == 1 ? 0 : 1 + i));
		completed |= 1U << i;
	}
	require_eq(completed, 07);
	require(holds(forbidden, forbidden.seed));
}

TEST(rdm_rma, a_refused_access_fails_alone_and_the_peer_stays_usable)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_RMA);
	struct buffer wrong_key = new_region(pair.b, .len = TINY_LEN, .seed = 9);
	struct buffer outside = wrong_key;
	struct buffer closed = new_region(pair.b, .len = TINY_LEN, .seed = 9);

	wrong_key.key ^= 0x0005550000055500;
	check_refused(pair, op_write, wrong_key, "with a wrong key");
	check_refused(pair, op_read, wrong_key, "with a wrong key");

	outside.addr += MIB;
	check_refused(pair, op_write, outside, "outside the region");

	check_refused(pair, op_write,
		      new_buffer(pair.b, .len = TINY_LEN, .seed = 9, .access = FI_REMOTE_READ),
		      "without the right to");

	release(&closed.mr->fid);
	check_refused(pair, op_read, closed, "of a closed region");
	pair_warm(pair);
}

TEST(rdm_rma, a_read_is_not_blamed_for_the_refused_write_behind_it)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = FI_RMA);
	struct buffer source = new_region(pair.b, .len = EAGER_LEN, .seed = 1);
	struct buffer back = new_buffer(pair.a, .len = source.len);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 2);
	struct buffer forbidden = new_buffer(pair.b, .len = out.len, .access = FI_REMOTE_READ);
	struct completion done[2]; /* in either order */

	start_read(pair.a, .buf = back, .remote = source, .flags = FI_MORE);
	start_write(pair.a, .buf = out, .remote = forbidden, .flags = FI_DELIVERY_COMPLETE);
	for (int i = 0; i < 2; i++) {
		done[i] = next_completion(pair.a->tx_cq);
		require(done[i].context == back.data || done[i].context == out.data);
		require_eq(done[i].err, done[i].context == out.data ? FI_EACCES : 0);
	}
	require(done[0].context != done[1].context);
	require(holds(back, source.seed) && holds(forbidden, 0));
}
