/* SPDX-License-Identifier: BSD-2-Clause */
/* Keys, rights, ranges and protection domains. */
#include "departures.h"

enum flaw {
	WRONG_KEY,
	STALE_KEY,
	OTHER_PD,
	PAST_THE_END,
	NO_RIGHT,
	FLAWS
};

#define ACCESS_SIZE 8

/* Returns a key that is unfit, in one way, for ACCESS_SIZE bytes at the start of the buffer. */
static uint32_t flawed_key(struct end *end, enum flaw flaw, int right, bool remote)
{
	/* Remote writes and atomics cannot be granted without local writes. */
	int others = right == IBV_ACCESS_LOCAL_WRITE ? IBV_ACCESS_REMOTE_READ : ALL_RIGHTS & ~right;
	struct ibv_pd *pd = flaw == OTHER_PD ? ibv_alloc_pd(end->context) : end->pd;
	struct ibv_mr *mr;
	uint32_t key;

	require(pd);
	mr = ibv_reg_mr(pd, end->buffer, ACCESS_SIZE - (flaw == PAST_THE_END),
			flaw == NO_RIGHT ? others : ALL_RIGHTS);
	require(mr);
	key = remote ? mr->rkey : mr->lkey;
	if (flaw == STALE_KEY)
		must(ibv_dereg_mr(mr));
	return flaw == WRONG_KEY ? key ^ 1 : key;
}

static void open_filled(struct end *a, struct end *b)
{
	pair_open(a, b, (struct shape){ 0 });
	memset(a->buffer, 'a', ACCESS_SIZE);
	memset(b->buffer, 'b', ACCESS_SIZE);
}

static void expect_refusal(struct end *a, struct end *b, struct work *work, int status)
{
	must(post(a, work));
	expect_completion(a, status);
	expect_failed(a);
	require(is_filled(a->buffer, 'a', ACCESS_SIZE) && is_filled(b->buffer, 'b', ACCESS_SIZE));
}

static void try_local_flaw(enum ibv_wr_opcode opcode, enum flaw flaw)
{
	struct work work;
	struct end a, b;

	in_case("(opcode %d, flaw %d)", opcode, flaw);
	open_filled(&a, &b);
	prepare(&work, &a, opcode, ACCESS_SIZE);
	work.sge.lkey = flawed_key(&a, flaw, IBV_ACCESS_LOCAL_WRITE, false);
	expect_refusal(&a, &b, &work,
		       opcode == IBV_WR_RDMA_READ ? IBV_WC_LOC_PROT_ERR : outcome(BAD_SOURCE_KEY));
}

IB_TEST(protection, a_source_needs_a_fit_lkey)
{
	/* Reading one's own memory takes no right. */
	for (enum flaw flaw = 0; flaw < NO_RIGHT; flaw++)
		try_local_flaw(IBV_WR_RDMA_WRITE, flaw);
}

TEST(protection, the_sink_of_a_read_needs_a_fit_lkey)
{
	for (enum flaw flaw = 0; flaw < FLAWS; flaw++)
		try_local_flaw(IBV_WR_RDMA_READ, flaw);
}

static void try_remote_flaws(enum ibv_wr_opcode opcode, int right)
{
	for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
		struct work work;
		struct end a, b;

		in_case("(flaw %d)", flaw);
		open_filled(&a, &b);
		a.remote.rkey = flawed_key(&b, flaw, right, true);
		prepare(&work, &a, opcode, ACCESS_SIZE);
		expect_refusal(&a, &b, &work,
			       outcome(opcode == IBV_WR_RDMA_WRITE ? REFUSED_WRITE : REFUSED_READ));
		/* There the target's event and state depend on the flaw. */
		if (on_iwarp())
			continue;
		if (outcome(TARGET_HEARS_OF_VIOLATION))
			require(expect_event(b.context, IBV_EVENT_QP_ACCESS_ERR).element.qp ==
				b.qp);
		else
			expect_no_event(b.context);
		expect_failed(&b);
	}
}

TEST(protection, a_write_needs_a_fit_rkey)
{
	try_remote_flaws(IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE);
}

TEST(protection, a_read_needs_a_fit_rkey)
{
	try_remote_flaws(IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ);
}

IB_TEST(protection, an_atomic_needs_a_fit_rkey)
{
	try_remote_flaws(IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC);
}

IB_TEST(protection, the_targets_qp_must_allow_the_operation)
{
	struct ibv_qp_attr attr = { .qp_access_flags = IBV_ACCESS_REMOTE_READ };
	struct work work;
	struct end a, b;

	open_filled(&a, &b);
	must(ibv_modify_qp(b.qp, &attr, IBV_QP_ACCESS_FLAGS));
	prepare(&work, &a, IBV_WR_RDMA_WRITE, ACCESS_SIZE);
	expect_refusal(&a, &b, &work, IBV_WC_REM_INV_REQ_ERR);
}

TEST(protection, remote_write_is_not_granted_without_local_write)
{
	struct end end;

	end_open(&end, (struct shape){ 0 });
	require(!ibv_reg_mr(end.pd, end.buffer, 8, IBV_ACCESS_REMOTE_WRITE) && errno == EINVAL);
	require(!ibv_reg_mr(end.pd, end.buffer, 8, IBV_ACCESS_REMOTE_ATOMIC) && errno == EINVAL);
}

IB_TEST(protection, a_receive_needs_a_fit_lkey)
{
	for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
		struct work work;
		struct end a, b;

		in_case("(flaw %d)", flaw);
		open_filled(&a, &b);
		must(post_receive_into(&b, 0, ACCESS_SIZE,
				       flawed_key(&b, flaw, IBV_ACCESS_LOCAL_WRITE, false)));
		prepare(&work, &a, IBV_WR_SEND, ACCESS_SIZE);
		expect_refusal(&a, &b, &work, IBV_WC_REM_OP_ERR);
		expect_completion(&b, outcome(BAD_RECEIVE_KEY_AT_RECEIVER));
	}
}
