/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory windows. Invalidating a type 2 window that is not bound crashes Linux 6.12's rxe, so
 * every invalidation here follows a bind that is known to have succeeded.
 */
#include "departures.h"

#define WINDOW_SIZE 128

static struct ibv_mw *open_window(struct end *a, struct end *b, enum ibv_mw_type type)
{
	struct ibv_mw *mw;

	pair_open(a, b, (struct shape){ 0 });
	memset(a->buffer, 'a', BUFFER_SIZE);
	mw = ibv_alloc_mw(b->pd, type);
	require(mw);
	return mw;
}

/* Returns the window's new key. */
static uint32_t post_bind(struct end *end, struct ibv_mw *mw, struct ibv_mr *mr, uint64_t size)
{
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { mr, (uintptr_t)end->buffer, size, IBV_ACCESS_REMOTE_WRITE },
	};
	struct work work;

	if (mw->type == IBV_MW_TYPE_1) {
		must(ibv_bind_mw(end->qp, mw, &bind));
		return mw->rkey;
	}
	prepare(&work, end, IBV_WR_BIND_MW, 0);
	work.wr.bind_mw.mw = mw;
	work.wr.bind_mw.rkey = ibv_inc_rkey(mw->rkey);
	work.wr.bind_mw.bind_info = bind.bind_info;
	must(post(end, &work));
	mw->rkey = work.wr.bind_mw.rkey;
	return mw->rkey;
}

static void bind_and_use(struct end *a, struct end *b, struct ibv_mw *mw)
{
	memset(b->buffer, 0, WINDOW_SIZE);
	a->remote.rkey = post_bind(b, mw, b->mr, WINDOW_SIZE);
	require_eq(expect_success(b).opcode, IBV_WC_BIND_MW);
	must(post_simple(a, IBV_WR_RDMA_WRITE, WINDOW_SIZE));
	expect_success(a);
	require(is_filled(b->buffer, 'a', WINDOW_SIZE));
}

static void expect_denied(struct end *end, enum ibv_wr_opcode opcode)
{
	must(post_simple(end, opcode, WINDOW_SIZE));
	expect_completion(end, IBV_WC_REM_ACCESS_ERR);
}

IB_TEST(windows, binding_type_1_again_revokes_the_old_key)
{
	struct end a, b;
	struct ibv_mw *mw = open_window(&a, &b, IBV_MW_TYPE_1);
	uint32_t old_key;

	bind_and_use(&a, &b, mw);
	old_key = a.remote.rkey;
	bind_and_use(&a, &b, mw);
	a.remote.rkey = old_key;
	expect_denied(&a, IBV_WR_RDMA_WRITE);
}

IB_TEST(windows, one_has_its_own_rights_and_holds_its_region)
{
	struct end a, b;
	struct ibv_mw *mw = open_window(&a, &b, IBV_MW_TYPE_1);

	bind_and_use(&a, &b, mw);
	expect_denied(&a, IBV_WR_RDMA_READ);
	require(ibv_dereg_mr(b.mr));
	must(ibv_dealloc_mw(mw));
	must(ibv_dereg_mr(b.mr));
}

IB_TEST(windows, one_has_its_own_bounds)
{
	struct end a, b;

	bind_and_use(&a, &b, open_window(&a, &b, IBV_MW_TYPE_1));
	must(post_simple(&a, IBV_WR_RDMA_WRITE, WINDOW_SIZE + 1));
	expect_completion(&a, outcome(WRITE_BEYOND_WINDOW));
}

IB_TEST(windows, type_2_is_revoked_locally_or_by_a_send)
{
	for (int by_send = 0; by_send <= 1; by_send++) {
		struct end a, b;
		struct work work;
		struct ibv_wc wc;

		in_case("(by send: %d)", by_send);
		bind_and_use(&a, &b, open_window(&a, &b, IBV_MW_TYPE_2));
		if (by_send) {
			must(post_receive(&b, 0));
			prepare(&work, &a, IBV_WR_SEND_WITH_INV, 1);
			work.wr.invalidate_rkey = a.remote.rkey;
			must(post(&a, &work));
			expect_success(&a);
			wc = expect_success(&b);
			require(wc.wc_flags & outcome(FLAG_OF_INVALIDATION));
			require_eq(wc.invalidated_rkey, a.remote.rkey);
		} else {
			prepare(&work, &b, IBV_WR_LOCAL_INV, 0);
			work.wr.invalidate_rkey = a.remote.rkey;
			must(post(&b, &work));
			require_eq(expect_success(&b).opcode, IBV_WC_LOCAL_INV);
		}
		expect_denied(&a, IBV_WR_RDMA_WRITE);
	}
}

/* Binds it without a completion, in one list with the message that would carry its key. */
static uint32_t bind_and_announce(struct end *owner, struct end *peer, struct ibv_mw *mw,
				  struct ibv_mr *mr)
{
	struct work bind, send;

	prepare(&bind, owner, IBV_WR_BIND_MW, 0);
	prepare(&send, owner, IBV_WR_SEND, 0);
	bind.wr.send_flags = 0;
	bind.wr.next = &send.wr;
	bind.wr.bind_mw.mw = mw;
	bind.wr.bind_mw.rkey = ibv_inc_rkey(mw->rkey);
	bind.wr.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ mr, (uintptr_t)owner->buffer, WINDOW_SIZE,
					   IBV_ACCESS_REMOTE_READ };
	must(post_receive(peer, 0));
	must(post(owner, &bind));
	require_eq(expect_success(owner).opcode, IBV_WC_SEND);
	expect_success(peer);
	mw->rkey = bind.wr.bind_mw.rkey;
	return mw->rkey;
}

IB_TEST(windows, type_2_lends_a_closed_region_again_and_again_and_takes_no_packet)
{
	const int rounds = 3;
	struct end a, b;
	struct ibv_mw *mw = open_window(&a, &b, IBV_MW_TYPE_2);
	struct ibv_mr *mr = end_register(&b, WINDOW_SIZE, IBV_ACCESS_MW_BIND);

	for (int round = 1; round <= rounds; round++) {
		struct work done;

		in_case("(round %d)", round);
		memset(b.buffer, round, WINDOW_SIZE);
		a.remote.rkey = bind_and_announce(&b, &a, mw, mr);
		must(post_simple(&a, IBV_WR_RDMA_READ, WINDOW_SIZE));
		expect_success(&a);
		require(is_filled(a.buffer, round, WINDOW_SIZE));

		must(post_receive(&b, 0));
		prepare(&done, &a, IBV_WR_SEND_WITH_INV, 1);
		done.wr.invalidate_rkey = a.remote.rkey;
		must(post(&a, &done));
		expect_success(&a);
		require_eq(expect_success(&b).invalidated_rkey, a.remote.rkey);
	}
	require_eq(end_packets_taken(&a), rounds);
	must(ibv_dereg_mr(mr));
}

IB_TEST(windows, type_2_holds_its_region_and_its_key_until_it_is_deallocated)
{
	struct end a, b;
	struct ibv_mw *mw = open_window(&a, &b, IBV_MW_TYPE_2);
	struct ibv_mr *mr = end_register(&b, WINDOW_SIZE, IBV_ACCESS_MW_BIND);

	a.remote.rkey = bind_and_announce(&b, &a, mw, mr);
	require(ibv_dereg_mr(mr));
	must(ibv_dealloc_mw(mw));
	expect_denied(&a, IBV_WR_RDMA_READ);
	must(ibv_dereg_mr(mr));
}

IB_TEST(windows, type_2_serves_only_its_qp_and_is_not_bound_twice)
{
	struct end a, b, outsider, sibling;
	struct ibv_mw *mw = open_window(&a, &b, IBV_MW_TYPE_2);
	struct ibv_qp_init_attr request = end_qp_request(&b);

	bind_and_use(&a, &b, mw);
	sibling = b;
	sibling.qp = ibv_create_qp(b.pd, &request);
	require(sibling.qp);
	end_open(&outsider, (struct shape){ 0 });
	pair_connect(&outsider, &sibling);
	outsider.remote.rkey = a.remote.rkey;
	expect_denied(&outsider, IBV_WR_RDMA_WRITE);

	post_bind(&b, mw, b.mr, WINDOW_SIZE);
	expect_completion(&b, outcome(BAD_BIND));
	must(ibv_dealloc_mw(mw));
}

IB_TEST(windows, a_bind_needs_the_regions_consent_its_range_and_one_pd)
{
	enum {
		NO_RIGHT,
		TOO_LONG,
		OTHER_PD,
		FLAWS
	};

	for (int flaw = 0; flaw < FLAWS; flaw++) {
		struct end a, b;
		struct ibv_mw *mw = open_window(&a, &b, IBV_MW_TYPE_2);
		struct ibv_mr *mr = end_register(
			&b, WINDOW_SIZE, flaw == NO_RIGHT ? IBV_ACCESS_LOCAL_WRITE : ALL_RIGHTS);

		in_case("(flaw %d)", flaw);
		if (flaw == OTHER_PD) {
			struct ibv_pd *pd = ibv_alloc_pd(b.context);

			require(pd);
			mw = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
			require(mw);
		}
		post_bind(&b, mw, mr, WINDOW_SIZE + (flaw == TOO_LONG));
		expect_completion(&b, outcome(BAD_BIND));
		expect_failed(&b);
	}
}
