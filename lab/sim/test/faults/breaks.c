/* SPDX-License-Identifier: BSD-2-Clause */
/* What a broken QP leaves at its target: packets, bytes and receives. */
#include "world.h"

static void open_filled(struct end *a, struct end *b, struct shape shape)
{
	afterwards("break-qp 0");
	pair_open(a, b, shape);
	memset(a->buffer, 'a', BUFFER_SIZE);
}

static void require_landed(const struct end *end, size_t size)
{
	require(is_filled(end->buffer, 'a', size));
	require(is_filled(end->buffer + size, 0, BUFFER_SIZE - size));
}

/* Two packets, behind those of the earlier ones. */
static void post_nth_write(struct end *end, unsigned int nth)
{
	struct work work;

	prepare(&work, end, IBV_WR_RDMA_WRITE, 2 * PATH_MTU);
	work.wr.wr_id = nth;
	work.wr.wr.rdma.remote_addr += nth * 2 * PATH_MTU;
	must(post(end, &work));
}

FAULT_TEST(breaks, the_target_counts_exactly_the_packets_that_it_has_placed)
{
	static const struct {
		const char *how;
		uint32_t packets;
	} cases[] = {
		{ "before", 0 },
		{ "after", 2 },
		{ "within", 1 },
		{ "within both packets=9", 1 },
		{ "before requests=3", 4 },
		{ "within requests=3", 5 },
		{ "after requests=3", 6 },
	};

	afterwards("break-qp 0");
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		long broken = count("broken-qps");
		struct end a, b;

		in_case("(%s)", cases[i].how);
		pair_open(&a, &b, (struct shape){ .psn = PSN_MASK - 3 });
		memset(a.buffer, 'a', BUFFER_SIZE);
		must(control("break-qp 2 %s", cases[i].how));
		for (unsigned int nth = 0; nth < 6; nth++)
			post_nth_write(&a, nth);
		expect_success(&a);
		for (unsigned int nth = 1; nth < 6; nth++)
			require_eq(expect_completion(&a, IBV_WC_WR_FLUSH_ERR).wr_id, nth);
		must(end_step(&b, IBV_QPS_ERR));
		require_eq(end_packets_taken(&b), 2 + cases[i].packets);
		require_landed(&b, (2 + cases[i].packets) * PATH_MTU);
		require_eq(count("broken-qps"), broken + 1);
	}
}

FAULT_TEST(breaks, one_that_lacks_requests_strikes_at_the_timeout_or_on_command)
{
	afterwards("break-qp 0");
	for (int hasty = 0; hasty <= 1; hasty++) {
		struct end a, b;

		in_case("(hasty: %d)", hasty);
		pair_open(&a, &b, (struct shape){ .hasty = hasty });
		must(control("break-qp 1 after both requests=3"));
		post_nth_write(&a, 0);
		if (!hasty) {
			expect_no_completion(&a);
			must(control("break-now"));
			require_eq(end_state(&a), IBV_QPS_ERR);
		}
		expect_completion(&a, IBV_WC_WR_FLUSH_ERR);
		expect_failed(&b);
		require_eq(end_packets_taken(&b), 2);
	}
}

FAULT_TEST(breaks, half_a_message_holds_its_receive_until_the_flush)
{
	afterwards("break-qp 0");
	for (int shared = 0; shared <= 1; shared++) {
		struct end a, b;

		in_case("(shared: %d)", shared);
		pair_open(&a, &b, (struct shape){ .shared = shared });
		memset(a.buffer, 'a', BUFFER_SIZE);
		must(post_receive(&b, 7));
		must(control("break-qp 1 within packets=3"));
		must(post_simple(&a, IBV_WR_SEND, BUFFER_SIZE));
		expect_completion(&a, IBV_WC_WR_FLUSH_ERR);
		expect_no_completion(&b);
		must(end_step(&b, IBV_QPS_ERR));
		require_eq(expect_completion(&b, IBV_WC_WR_FLUSH_ERR).wr_id, 7);
		require_eq(end_packets_taken(&b), 3);
		require_landed(&b, 3 * PATH_MTU);
	}
}

FAULT_TEST(breaks, half_a_read_counts_in_full)
{
	struct end a, b;

	open_filled(&a, &b, (struct shape){ 0 });
	must(control("break-qp 1 within packets=3"));
	must(post_simple(&b, IBV_WR_RDMA_READ, BUFFER_SIZE));
	expect_completion(&b, IBV_WC_WR_FLUSH_ERR);
	require_eq(end_packets_taken(&a), BUFFER_SIZE / PATH_MTU);
	require_landed(&b, 3 * PATH_MTU);
}

FAULT_TEST(breaks, on_iwarp_half_a_write_succeeds_and_there_is_no_count)
{
	struct end a, b;

	open_filled(&a, &b, (struct shape){ .device = CXGB4 });
	must(control("break-qp 1 within"));
	must(post_simple(&a, IBV_WR_RDMA_WRITE, BUFFER_SIZE));
	expect_success(&a);
	expect_failed(&b);
	require_landed(&b, 4096);
	require_eq(end_attributes(&b).rq_psn, 0);
}

FAULT_TEST(breaks, irdma_reports_the_first_number_for_ever)
{
	struct end a, b;

	open_filled(&a, &b, (struct shape){ .device = IRDMA, .psn = 77 });
	post_nth_write(&a, 0);
	expect_success(&a);
	require_eq(end_attributes(&b).rq_psn, 77);
	require_eq(count("devices-with stale_psn 1"), 1);
}

FAULT_TEST(breaks, some_connections_start_just_before_the_wrap_and_some_do_not)
{
	const int connections = 24;
	int about_to_wrap = 0;

	for (int i = 0; i < connections; i++) {
		struct connection c;

		cm_connect(&c, MLX5);
		about_to_wrap += end_attributes(&c.server).rq_psn > PSN_MASK - 64;
	}
	require(about_to_wrap && about_to_wrap < connections);
}
