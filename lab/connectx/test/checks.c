/* SPDX-License-Identifier: BSD-2-Clause */
/* Mistakes in doorbells and WQEs, which only the trap can see. */
#include "direct.h"

enum {
	WHOLE = BLOCK_SIZE / sizeof(uint64_t)
};

static struct end a, b;
static struct direct direct;

static union write_wqe *begin(void)
{
	capture_reports();
	pair_open(&a, &b, (struct shape){ 0 });
	direct_open(&direct, &a);
	return build_write(&direct, 0);
}

static void expect_caught(const char *report)
{
	expect_completion(&a, IBV_WC_LOC_QP_OP_ERR);
	expect_failed(&a);
	expect_report(report);
	require(is_filled(b.buffer, 0, MARK_SIZE));
}

TEST(checks, a_copy_that_differs_from_the_ring_in_any_word_fails_its_work)
{
	for (size_t word = 1; word < 3 * 16 / sizeof(uint64_t); word++) {
		union write_wqe copy = *begin();

		in_case("(word %zu)", word);
		update_record(&direct);
		copy.words[word] ^= 0x100;
		ring(&direct, &copy, WHOLE);
		expect_caught("the BlueFlame copy of WQE 0 has");
		expect_event(a.context, IBV_EVENT_QP_FATAL);
	}
}

TEST(checks, a_copy_may_have_anything_after_its_last_segment)
{
	union write_wqe copy = *begin();

	update_record(&direct);
	copy.words[WHOLE - 1] = 1;
	ring(&direct, &copy, WHOLE);
	expect_success(&a);
}

TEST(checks, a_copy_that_stops_short_starts_nothing_and_is_caught_at_the_next_doorbell)
{
	union write_wqe *wqe = begin();

	update_record(&direct);
	ring(&direct, wqe, WHOLE - 2);
	expect_no_completion(&a);
	wqe = build_write(&direct, 0);
	update_record(&direct);
	ring(&direct, wqe, WHOLE);
	expect_caught("stopped short");
	expect_completion(&a, IBV_WC_WR_FLUSH_ERR);
}

TEST(checks, a_doorbell_that_differs_from_the_ring_fails_the_work)
{
	union write_wqe copy = *begin();

	update_record(&direct);
	copy.ctrl.qpn_ds ^= htobe32(1);
	ring(&direct, &copy, 1);
	expect_caught("but WQE 0 in the ring begins");
}

TEST(checks, a_doorbell_for_no_qp_fails_the_work_that_it_was_for)
{
	union write_wqe copy = *begin();

	update_record(&direct);
	copy.words[0] = __builtin_bswap64(copy.words[0]);
	ring(&direct, &copy, 1);
	expect_caught("not on that doorbell page");
}

TEST(checks, a_doorbell_before_the_record_fails_the_work)
{
	ring(&direct, begin(), WHOLE);
	update_record(&direct);
	expect_caught("ends at block 1, but the doorbell record is 0");
}

TEST(checks, a_doorbell_has_to_be_of_the_last_wqe)
{
	union write_wqe *first = begin();

	build_write(&direct, 0);
	update_record(&direct);
	ring(&direct, first, 1);
	expect_caught("ends at block 1, but the doorbell record is 2");
}

TEST(checks, a_neighbours_doorbell_does_not_stand_for_a_missing_one)
{
	struct end near[2], far[2];
	struct direct directs[2];

	open_neighbours(near, far, directs, 2);
	build_write(&directs[0], 0);
	update_record(&directs[0]);
	for (int i = 0; i < 4; i++) {
		union write_wqe *wqe = build_write(&directs[1], 0);

		update_record(&directs[1]);
		ring(&directs[1], wqe, WHOLE);
		expect_success(&near[1]);
	}
	expect_no_completion(&near[0]);
}

TEST(checks, a_malformed_wqe_is_named)
{
	static const char *const reports[] = { "it has another index", "no such opcode",
					       "run past its size" };

	for (size_t flaw = 0; flaw < COUNT_OF(reports); flaw++) {
		union write_wqe *wqe = begin();

		in_case("(%s)", reports[flaw]);
		if (flaw == 0)
			wqe->ctrl.opmod_idx_opcode |= htobe32(5 << 8);
		else if (flaw == 1)
			wqe->ctrl.opmod_idx_opcode |= htobe32(0xff);
		else
			wqe->header.byte_count = htobe32(MLX5_INLINE_SEG | 13);
		wqe = build_write(&direct, 0);
		update_record(&direct);
		ring(&direct, wqe, 1);
		expect_caught(reports[flaw]);
	}
}
