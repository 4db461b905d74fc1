/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters count the application's operations, each once, and nothing of the provider's own. */
#include "../common/fixture.h"

static void require_counts(struct node *node, const uint64_t want[COUNTERS])
{
	for (int i = 0; i < COUNTERS; i++)
		wait_until(fi_cntr_read(node->counter[i]) >= want[i]);
	require_quiet(node->tx_cq);
	for (int i = 0; i < COUNTERS; i++) {
		in_case("counter %d", i);
		require_eq(fi_cntr_read(node->counter[i]), want[i]);
		require_eq(fi_cntr_readerr(node->counter[i]), 0);
	}
}

TEST_EACH_TYPE(counters, messages_count_once_and_never_as_reads_or_writes)
{
	struct pair pair = open_pair(.type = type, .caps = FI_RMA, .counters = true);

	exchange(pair.a, pair.b, TINY_LEN);
	exchange(pair.a, pair.b, EAGER_LEN);
	exchange(pair.a, pair.b, 2 * CHUNK_LEN + 1);
	exchange_largest_inject(pair.a, pair.b);
	require_counts(pair.a, (uint64_t[COUNTERS]){ [COUNT_SEND] = 4 });
	require_counts(pair.b, (uint64_t[COUNTERS]){ [COUNT_RECV] = 4 });
}

TEST_MSG_AND_RDM(counters, rma_without_completions_counts_once_its_data_has_moved)
{
	struct pair pair =
		open_pair(.type = type, .caps = FI_RMA, .counters = true, .selective = true);
	struct buffer big = new_buffer(pair.a, .len = CHUNK_LEN + 1, .seed = 1);
	struct buffer small = new_buffer(pair.a, .len = TINY_LEN, .seed = 2);
	struct buffer back = new_buffer(pair.a, .len = big.len);
	struct buffer big_target = new_region(pair.b, .len = big.len);
	struct buffer small_target = new_region(pair.b, .len = small.len);

	start_write(pair.a, .call = CALL_PLAIN, .buf = big, .remote = big_target);
	start_write(pair.a, .call = CALL_INJECT, .buf = small, .remote = small_target);
	wait_until(fi_cntr_read(pair.a->counter[COUNT_WRITE]) >= 2);
	require(holds(big_target, big.seed) && holds(small_target, small.seed));

	start_read(pair.a, .call = CALL_PLAIN, .buf = back, .remote = big_target);
	wait_until(fi_cntr_read(pair.a->counter[COUNT_READ]) >= 1);
	require(holds(back, big.seed));

	require_counts(pair.a, (uint64_t[COUNTERS]){ [COUNT_WRITE] = 2, [COUNT_READ] = 1 });
	require_counts(pair.b, (uint64_t[COUNTERS]){ 0 });
}

TEST(rdm_counters, a_failure_counts_as_an_error_and_values_can_be_changed)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .counters = true);
	struct fid_cntr *counter = pair.b->counter[COUNT_RECV];
	struct buffer in = new_buffer(pair.b, .len = 1);

	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = new_buffer(pair.a, .len = TINY_LEN));
	await_error(pair.b->rx_cq, in.data, FI_ETRUNC);
	require_eq(fi_cntr_read(counter), 0);
	require_eq(fi_cntr_readerr(counter), 1);

	must(fi_cntr_set(counter, 40));
	must(fi_cntr_add(counter, 2));
	must(fi_cntr_seterr(counter, 5));
	must(fi_cntr_adderr(counter, 2));
	require_eq(fi_cntr_read(counter), 42);
	require_eq(fi_cntr_readerr(counter), 7);
}

TEST(rdm_counters, after_a_reset_the_value_that_was_last_read_counts_as_a_change)
{
	struct node *node = node_open(&(struct config){ .type = FI_EP_RDM });
	struct fid_cntr *counter = counter_open(node);
	struct fid *fid = &counter->fid;

	for (int round = 0; round < 2; round++) {
		in_case("success %d", round);
		must(fi_cntr_add(counter, 1));
		require_eq(fi_trywait(node->fabric, &fid, 1), -FI_EAGAIN);
		require_eq(fi_cntr_read(counter), 1);
		must(fi_cntr_set(counter, 0));
	}
	for (int round = 0; round < 2; round++) {
		in_case("error %d", round);
		must(fi_cntr_adderr(counter, 1));
		require_eq(fi_cntr_wait(counter, 1, 100), -FI_EAVAIL);
		require_eq(fi_cntr_readerr(counter), 1);
		must(fi_cntr_seterr(counter, 0));
	}
}

TEST_MSG_AND_RDM(counters, remote_events_need_fi_rma_event_only_where_they_can_occur)
{
	for (int with_rma = 0; with_rma <= 1; with_rma++) {
		struct node *node =
			node_open(&(struct config){ .type = type, .caps = with_rma ? FI_RMA : 0 });
		struct fid_cntr *counter = counter_open(node);
		struct fid_ep *ep;

		must(fi_endpoint(node->domain, node->info, &ep, NULL));
		require_eq(
			fi_ep_bind(ep, &counter->fid, FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE),
			with_rma ? -FI_EBADFLAGS : 0);
		must(fi_close(&ep->fid));
	}
}
