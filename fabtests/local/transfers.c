/* SPDX-License-Identifier: BSD-2-Clause */
/* What goes through shared memory, what stays on the adapter, and the order between the two. */
#include <sys/resource.h>

#include "../common/traffic.h"
#include "../foreign/local_mock.h"
#include "local.h"

TEST(transfers, messages_of_each_size_take_no_qp)
{
	struct pair pair = open_pair(.type = FI_EP_RDM);
	long qps = sim("count qps");

	exchange_each_size(pair);
	exchange(pair.a, pair.b, 0);
	exchange(pair.a, pair.b, 24 * MIB + 1);
	exchange_largest_inject(pair.a, pair.b);
	require_adapter_unused();
	require_eq(sim("count qps"), qps);
	require_eq(run_here(pair.a, count_local_peers, 0), 1);
}

TEST(transfers, the_totals_count_local_bytes)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	struct fi_keel_domain_totals a = domain_totals(pair.a), b = domain_totals(pair.b);

	exchange(pair.a, pair.b, EAGER_LEN);
	require_eq(domain_totals(pair.a).bytes_local - a.bytes_local,
		   sizeof(struct header) + EAGER_LEN);
	exchange(pair.a, pair.b, MIB);
	require((domain_totals(pair.b).bytes_local - b.bytes_local) / KIB == KIB);
	require_eq(domain_totals(pair.b).bytes_zero_copy - b.bytes_zero_copy, MIB);
	require_eq(domain_totals(pair.a).registrations + domain_totals(pair.b).registrations, 0);
}

TEST(transfers, an_endpoint_sends_to_itself_with_no_qp)
{
	struct node *node = node_open(&(struct config){ .type = FI_EP_RDM });

	exchange_each_size(pair_introduce(node, node));
	require_adapter_unused();
}

TEST(transfers, endpoints_of_one_domain_share_a_pool)
{
	struct node *first = node_open(&(struct config){ .type = FI_EP_RDM });
	struct node *second = node_open(&(struct config){ .type = FI_EP_RDM, .beside = first });
	struct node *third = node_open(&(struct config){ .type = FI_EP_RDM, .beside = first });

	exchange_each_size(pair_introduce(first, second));
	release(&second->ep->fid);
	exchange_each_size(pair_introduce(first, third));
	require_adapter_unused();
}

TEST(transfers, atomics_vectors_and_counted_sends_take_no_qp)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .caps = ONE_SIDED, .counters = true);

	traffic_finish(start_traffic(
		pair, TRAFFIC_SEND | TRAFFIC_DELIVERY_COMPLETE | TRAFFIC_ATOMIC | TRAFFIC_VECTOR,
		2000, .both_ways = true));
	require_eq(fi_cntr_read(pair.a->counter[COUNT_SEND]),
		   fi_cntr_read(pair.b->counter[COUNT_RECV]));
	require(fi_cntr_read(pair.a->counter[COUNT_SEND]) > 0);
	require_adapter_unused();
}

TEST(transfers, the_first_write_takes_a_qp_and_messages_stay_local)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = ONE_SIDED);
	long bytes;

	write_and_read(pair.a, pair.b, EAGER_LEN);
	require_eq(sim("count requests"), 1);
	bytes = sim("count bytes");
	exchange_each_size(pair);
	require(sim("count bytes") - bytes < (long)KIB);
	require_eq(run_here(pair.a, count_local_peers, 0), 1);
}

TEST(transfers, requests_that_cross_make_one_channel)
{
	for (int round = 0; round < 50; round++) {
		struct pair pair = open_pair(.type = FI_EP_RDM);

		in_case("round %d", round);
		traffic_finish(start_traffic(pair, TRAFFIC_SEND, 20, .both_ways = true));
		/* Of each side: its ring and its pool, and the other's ring, pool and doorbell. */
		wait_until(count_mappings(getpid(), NULL) == 10);
		release_all();
	}
	require_adapter_unused();
	require_eq(count_mappings(getpid(), NULL), 0);
}

/* Words in which a reader that is one lap on would find the stamp that it waits for. */
static void fill_with_stamps(struct buffer buf, uint32_t position)
{
	for (size_t at = SLOT_SIZE - RECORD_HEAD - sizeof(struct header); at + 4 <= buf.len;
	     at += SLOT_SIZE) {
		position += SLOT_SIZE;
		memcpy(buf.data + at, &(uint32_t){ position + RING_SIZE + 1 }, sizeof(uint32_t));
	}
}

TEST(transfers, a_payload_is_never_taken_for_a_record)
{
	/* The test does not know how many slots the handshake has used. */
	for (uint32_t used = 0; used < 8; used++) {
		struct pair pair = open_warm_pair(.type = FI_EP_RDM);
		struct buffer out = new_buffer(pair.a, .len = 480),
			      in = new_buffer(pair.b, .len = 480);

		in_case("%u slots", used);
		fill_with_stamps(out, used * SLOT_SIZE);
		start_recv(pair.b, .buf = in);
		start_send(pair.a, .buf = out);
		await_success(pair.b->rx_cq, in.data);
		must(memcmp(in.data, out.data, out.len));
		await_sent(pair.a, out);
		for (int i = 0; i < 2 * RING_SIZE / SLOT_SIZE; i++)
			exchange(pair.a, pair.b, 8);
		release_all();
	}
}

TEST(long_transfers, a_position_wraps_after_4_gib_of_records)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);
	uint64_t out[60] = { 0 }, in[ARRAY_SIZE(out)];
	struct fi_cq_tagged_entry entry;

	for (; out[0] < (UINT64_C(1) << 32) / LONGEST_RECORD + 1000; out[0]++) {
		must(fi_recv(pair.b->ep, in, sizeof(in), NULL, FI_ADDR_UNSPEC, NULL));
		must(fi_inject(pair.a->ep, out, sizeof(out), pair.a->peer));
		if (fi_cq_read(pair.b->rx_cq, &entry, 1) != 1)
			await_success(pair.b->rx_cq, NULL);
		require_eq(in[0], out[0]);
	}
	exchange_each_size(pair);
}

TEST(order, every_kind_of_operation_keeps_its_order_across_both_ways)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .caps = ONE_SIDED | FI_RMA_EVENT);

	traffic_finish(start_traffic(pair, TRAFFIC_EVERYTHING, 3000, .both_ways = true));
	require_eq(run_here(pair.a, count_local_peers, 0), 1);
}

/* On a device with late_writes the adapter's ack does not show that the CPU can see a write. */
TEST(order, a_send_or_an_atomic_does_not_pass_a_write)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = ONE_SIDED);
	struct buffer region = new_region(pair.b, .len = 64 * KIB),
		      out = new_buffer(pair.a, .len = region.len);
	struct buffer note = new_buffer(pair.a, .len = WORD), in = new_buffer(pair.b, .len = WORD);

	for (unsigned int round = 1; round <= 100; round++) {
		bool has_completed = round % 4 < 2;

		in_case("round %u", round);
		start_recv(pair.b, .buf = in);
		start_write(pair.a, .buf = fill(out, round), .remote = region);
		if (has_completed)
			await_sent(pair.a, out);
		if (round % 2) {
			op_post(op_atomic_read, pair.a,
				&(struct op){ .buf = note, .remote = slice(region, 0, WORD) });
			await_successes(pair.a->tx_cq, has_completed ? 1 : 2);
			require_eq(word_in(note), word_in(out));
		}
		start_send(pair.a, .call = CALL_INJECT, .buf = note);
		await_success(pair.b->rx_cq, in.data);
		require(holds(region, round));
		if (!has_completed && round % 2 == 0)
			await_sent(pair.a, out);
	}
}

TEST(order, a_fenced_write_waits_for_a_send_in_shared_memory)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = ONE_SIDED);
	struct buffer out = new_buffer(pair.a, .len = UNBUFFERED_LEN, .seed = 1),
		      in = new_buffer(pair.b, .len = out.len);
	struct buffer flag = new_buffer(pair.a, .len = WORD, .seed = 2),
		      region = new_region(pair.b, .len = WORD);

	start_read(pair.a, .buf = slice(out, 0, WORD),
		   .remote = new_region(pair.b, .len = WORD, .seed = 1));
	await_sent(pair.a, out);
	start_send(pair.a, .buf = out);
	start_write(pair.a, .buf = flag, .remote = region, .flags = FI_FENCE);
	require_quiet(pair.a->tx_cq);
	require(holds(region, 0));
	start_recv(pair.b, .buf = in);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
	await_sent(pair.a, flag);
}

TEST(order, a_fence_from_before_the_peer_was_local_holds_a_write_back)
{
	struct node *a = node_open(&(struct config){ .type = FI_EP_RDM, .caps = ONE_SIDED });
	struct node *b = node_open(&(struct config){ .type = FI_EP_RDM, .caps = ONE_SIDED });
	struct buffer out = new_buffer(a, .len = MIB, .seed = 1), in = new_buffer(b, .len = MIB);
	struct buffer flag = new_buffer(a, .len = WORD, .seed = 2),
		      region = new_region(b, .len = WORD);

	reopen_disabled(b);
	pair_introduce(a, b);
	start_send(a, .buf = out);
	start_send(a, .flags = FI_FENCE, .tag = TAG);
	must(fi_enable(b->ep));
	wait_until(run_here(a, count_local_peers, 0));
	start_write(a, .buf = flag, .remote = region);
	for (int i = 0; i < 10; i++)
		require_quiet(a->tx_cq);
	start_recv(b, .buf = in);
	await_received(b, in, out);
	await_successes(a->tx_cq, 3);
}

TEST(order, a_fenced_send_waits_for_a_read_on_the_adapter)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = ONE_SIDED);
	struct buffer region = new_region(pair.b, .len = 8 * MIB, .seed = 1),
		      copy = new_buffer(pair.a, .len = region.len);
	struct buffer note = new_buffer(pair.a, .len = WORD), in = new_buffer(pair.b, .len = WORD);

	start_recv(pair.b, .buf = in);
	start_read(pair.a, .buf = copy, .remote = region);
	start_send(pair.a, .buf = note, .flags = FI_FENCE);
	await_success(pair.b->rx_cq, in.data);
	require(holds(copy, 1));
	await_successes(pair.a->tx_cq, 2);
}

/* With the cable out, the sends wait for the ack that shows the write. */
TEST(order, a_whole_send_queue_can_wait_behind_a_write)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .caps = ONE_SIDED);
	struct buffer out = new_buffer(pair.a, .len = WORD, .seed = 1);
	size_t size = pair.a->info->tx_attr->size;

	start_write(pair.a, .buf = out, .remote = new_region(pair.b, .len = WORD));
	await_sent(pair.a, out);
	sim("carrier sim0:1 down");
	for (size_t i = 0; i < size; i++)
		must(try_send(pair.a, .tag = TAG));
	require_eq(try_send(pair.a, .tag = TAG), -FI_EAGAIN);
	sim("carrier sim0:1 up");
	await_successes(pair.a->tx_cq, size);
}

TEST(order, messages_go_on_while_the_cable_is_out)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM);

	sim("carrier sim0:1 down");
	exchange_each_size(pair);
	sleep_ms(300);
	exchange_each_size(pair);
	require_eq(run_here(pair.a, count_local_peers, 0), 1);
}

/* Such a send completes in its call, so the CQ is never empty when it is read. */
TEST(waiting, a_loop_that_sends_and_reads_its_completions_also_receives)
{
	struct pair pair = open_warm_pair(.type = FI_EP_RDM, .one_cq = true);
	struct buffer in = new_buffer(pair.a, .len = WORD);
	struct completion done = { 0 };

	/* At first the control thread has reads poll now and then. */
	sleep_ms(300);
	progress();
	for (int i = 0; i < 10; i++)
		start_send(pair.a, .tag = TAG);
	start_recv(pair.a, .buf = in);
	start_send(pair.b, .call = CALL_INJECT, .buf = in);
	for (int reads = 0; done.context != in.data; reads++) {
		require(reads < 50);
		start_send(pair.a, .tag = TAG);
		require(poll_completion(pair.a->rx_cq, &done));
	}
}

TEST(waiting, a_sender_that_never_polls_is_paused_in_time)
{
	const size_t count = 64 * MIB / INJECT_LIMIT;
	struct fi_keel_peer_totals totals;
	size_t before, sent = 0;
	struct buffer out;
	struct pair pair;

	must(setenv("FI_KEEL_UNEXPECTED_LIMIT", "1M", 1));
	pair = open_warm_pair(.type = FI_EP_RDM);
	out = new_buffer(pair.a, .len = INJECT_LIMIT);
	before = domain_totals(pair.a).bytes_local;
	for (; sent < count && !try_send(pair.a, .call = CALL_INJECT, .buf = out); sent++)
		require_eq(fi_cq_read(pair.b->rx_cq, NULL, 0), -FI_EAGAIN);
	require(domain_totals(pair.a).bytes_local - before < 5 * MIB);
	while (sent--) {
		start_recv(pair.b, .buf = out);
		await_success(pair.b->rx_cq, out.data);
	}
	must(fi_get_val(&pair.b->ep->fid, FI_KEEL_PEER_TOTALS, &totals));
	require_eq(totals.suspended, 0);
}

static long wakeups_and_cpu_ms(void)
{
	struct rusage usage;

	must(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw + (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

static long receive_asleep(struct node *node, const struct batch *batch)
{
	long before = wakeups_and_cpu_ms();

	receive_all(node, batch);
	return wakeups_and_cpu_ms() - before;
}

/* After a busy spell the sender no longer rings the doorbell, until the receiver asks it to. */
TEST(waiting, a_receiver_that_has_been_polling_sleeps_and_wakes)
{
	static const enum way ways[] = { BY_DESCRIPTOR, BY_COUNTER };
	struct workers both = open_workers(.type = FI_EP_RDM, .cq_wait = FI_WAIT_FD,
					   .counters = true, .selective = true);

	for (size_t i = 0; i < 2 * ARRAY_SIZE(ways); i++) {
		const struct batch one = { .count = 1, .len = i < 2 ? 8 : MIB, .way = ways[i % 2] };

		in_case("way %d, %zu bytes", one.way, one.len);
		begin(both.receiver, receive_all, .count = 5000, .len = 8);
		run(both.sender, send_all, .count = 5000, .len = 8, .inject = true);
		finish(both.receiver);
		worker_begin(both.receiver, receive_asleep, one);
		sleep_ms(600);
		worker_begin(both.sender, send_all, one);
		finish(both.sender);
		require(finish(both.receiver) < 150);
		must(run(both.sender, await_sends, .count = 1));
	}
	require_adapter_unused();
	end_workers();
}
