/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/self_test.h"

#include "nic/datapath.h"
#include "nic/loopback.h"
#include "nic/queues.h"
#include "util/log.h"

enum {
	MOST_RUNS = 4,
	/* A passing fault of the QP is not to be taken for what the adapter can do. */
	TRIES_IN_RUN = 2,
};

static bool execute(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad_wr;

	wr->send_flags |= IBV_SEND_SIGNALED;
	return !keel_dp_post_verbs(qp, wr, &bad_wr) && keel_loopback_await_success(qp);
}

static bool write_one_packet(struct ibv_qp *qp, const struct ibv_mr *scratch)
{
	struct ibv_sge sge = { (uintptr_t)scratch->addr, 1, scratch->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .wr.rdma = { sge.addr, scratch->rkey } };

	return execute(qp, &wr);
}

/* A driver that ignores the flag takes the key, which is none, and fails the QP. */
static bool write_inline(struct ibv_qp *qp, const struct ibv_mr *scratch)
{
	const uint8_t byte = 0;
	struct ibv_sge sge = { (uintptr_t)&byte, 1, 0 };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_INLINE,
				  .wr.rdma = { (uintptr_t)scratch->addr, scratch->rkey } };

	return execute(qp, &wr);
}

static bool has_taken_one_packet(struct ibv_qp *qp)
{
	uint32_t psn;

	return !ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE) &&
	       keel_qp_query_final_psn(qp, &psn) && psn == 1;
}

/* Some drivers advertise windows and cannot allocate one, and some cannot bind one. */
static bool bind_window(struct ibv_qp *qp, void *byte)
{
	struct ibv_mw *window = ibv_alloc_mw(qp->pd, IBV_MW_TYPE_2);
	struct ibv_mr *region = window ? (ibv_reg_mr)(qp->pd, byte, 1, IBV_ACCESS_MW_BIND) : NULL;
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW };
	bool bound = false;

	if (region) {
		keel_dp_describe_bind(&wr, window, region, byte, 1);
		bound = execute(qp, &wr);
	}
	if (window)
		ibv_dealloc_mw(window);
	if (region)
		ibv_dereg_mr(region);
	return bound;
}

/* False if any step has failed. */
static bool run_on(struct keel_nic *nic, struct ibv_qp *qp, uint32_t inline_size)
{
	bool has_windows = nic->caps.attr.device_cap_flags & KEEL_TYPE_2_WINDOWS;
	struct keel_self_test *test = &nic->self_test;

	if (!write_one_packet(qp, nic->scratch))
		return false;
	test->finished = true;
	test->sends_inline |= inline_size && write_inline(qp, nic->scratch);
	test->binds_windows |= has_windows && bind_window(qp, nic->scratch->addr);
	test->counts_packets |= nic->caps.reports_psn && has_taken_one_packet(qp);
	return (test->sends_inline || !inline_size) && test->binds_windows == has_windows &&
	       test->counts_packets == nic->caps.reports_psn;
}

static bool try_once(struct keel_nic *nic, const union keel_addr *addr, uint32_t *inline_size)
{
	struct ibv_cq *cq = keel_nic_open_scratch(nic) ? NULL : keel_hw_cq_create(nic, 2, NULL, 0);
	struct ibv_qp *qp = cq ? keel_loopback_create(nic, cq, addr, inline_size) : NULL;
	bool passed = qp && run_on(nic, qp, *inline_size);

	if (qp)
		ibv_destroy_qp(qp);
	if (cq)
		ibv_destroy_cq(cq);
	return passed;
}

void keel_self_test_run(struct keel_nic *nic, const union keel_addr *addr)
{
	struct keel_self_test *test = &nic->self_test;
	uint32_t inline_size = keel_self_test_decides_inline(nic) ? nic->settings->inline_size : 0;

	/* On iWARP a QP cannot be its own peer. */
	if (test->finished || test->runs == MOST_RUNS || nic->caps.iwarp)
		return;
	test->runs++;
	for (int i = 0; i < TRIES_IN_RUN && !try_once(nic, addr, &inline_size); i++)
		;
	if (!test->finished)
		return;
	if (inline_size && !test->sends_inline)
		keel_info(DOMAIN, "%s grants inline space and cannot use it", nic->caps.name);
	keel_info(DOMAIN, "%s: a write that a broken connection cuts off %s; a large send %s",
		  nic->caps.name, test->counts_packets ? "is resumed" : "may fail",
		  test->binds_windows ? "binds a window" : "registers its buffer");
}
