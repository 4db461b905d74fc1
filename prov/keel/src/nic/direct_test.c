/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/direct_test.h"

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#include "nic/datapath.h"
#include "nic/loopback.h"
#include "util/clock.h"

enum {
	DEPTH = 4,
	IN_CQE = 8,	  /* such a message arrives in its CQE */
	IN_2_BLOCKS = 96, /* and such a one is the longest */
};

struct memory {
	uint8_t source[IN_2_BLOCKS], sink[IN_2_BLOCKS];
};

struct test {
	struct keel_nic *nic;
	struct keel_work work; /* of every work request */
	unsigned int completions;
	bool failed;
	struct memory *memory;
	struct ibv_mr *mr;
	struct ibv_mw *window; /* NULL if the adapter has none */
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct keel_mlx5_cq direct_cq;
	struct keel_mlx5_srq direct_srq;
	struct keel_mlx5_qp direct_qp;
};

static void count_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct test *test = keel_container_of(work, struct test, work);

	test->completions++;
	test->failed |= wc->status != IBV_WC_SUCCESS;
}

static bool await(struct test *test, unsigned int completions)
{
	uint64_t deadline = keel_now() + KEEL_LOOPBACK_LIMIT;
	bool late;

	/* The last poll follows the deadline, in case the process was stopped before it. */
	test->completions = 0;
	do {
		late = keel_now() >= deadline;
		while (keel_mlx5_has_cqe(&test->direct_cq))
			keel_mlx5_handle_cqe(&test->direct_cq);
	} while (test->completions < completions && !test->failed && !late && !sched_yield());
	return test->completions == completions && !test->failed;
}

/* Whether the bytes go from the source to the sink. */
static bool moves(struct test *test, enum ibv_wr_opcode opcode, uint32_t len, bool is_inline,
		  uint32_t rkey)
{
	struct memory *memory = test->memory;
	struct ibv_sge sge = { (uintptr_t)memory->sink, len, test->mr->lkey };
	struct ibv_recv_wr *bad_wr, wr = { (uintptr_t)&test->work, NULL, &sge, 1 };
	bool reads = opcode == IBV_WR_RDMA_READ;
	const struct keel_dp_request request = {
		.work = &test->work,
		.opcode = opcode,
		.is_inline = is_inline,
		.signaled = true,
		.data = reads ? memory->sink : memory->source,
		.len = len,
		.lkey = test->mr->lkey,
		.remote_addr = (uintptr_t)(reads ? memory->source : memory->sink),
		.rkey = rkey,
	};
	bool sends = !keel_dp_is_rdma(&request);

	memset(memory->sink, 0, len);
	if (sends && keel_mlx5_post_srq_recv(&test->direct_srq, &wr, &bad_wr))
		return false;
	keel_mlx5_post(&test->direct_qp, &request);
	return await(test, 1 + sends) && !memcmp(memory->sink, memory->source, len);
}

static bool binds_window(struct test *test)
{
	struct ibv_send_wr wr = { .wr_id = (uintptr_t)&test->work,
				  .opcode = IBV_WR_BIND_MW,
				  .send_flags = IBV_SEND_SIGNALED };

	keel_dp_describe_bind(&wr, test->window, test->mr, test->memory->source, IN_2_BLOCKS);
	return !keel_mlx5_post_send(&test->direct_qp, &wr) && await(test, 1) &&
	       moves(test, IBV_WR_RDMA_READ, IN_2_BLOCKS, false, wr.bind_mw.rkey) &&
	       moves(test, IBV_WR_SEND_WITH_INV, IN_CQE, true, wr.bind_mw.rkey);
}

static bool raises_event(struct test *test)
{
	struct pollfd readable = { .fd = test->channel->fd, .events = POLLIN };
	struct ibv_cq *cq;
	void *unused;
	int ret;

	keel_mlx5_arm(&test->direct_cq, false);
	if (!moves(test, IBV_WR_RDMA_WRITE, IN_CQE, true, test->mr->rkey))
		return false;
	do
		ret = poll(&readable, 1, KEEL_LOOPBACK_LIMIT / KEEL_MILLISECOND);
	while (ret < 0 && errno == EINTR);
	if (ret <= 0 || ibv_get_cq_event(test->channel, &cq, &unused))
		return false;
	ibv_ack_cq_events(cq, 1);
	test->direct_cq.events++;
	return true;
}

static const char *try_all(struct test *test)
{
	for (size_t i = 0; i < IN_2_BLOCKS; i++)
		test->memory->source[i] = i + 1;
	if (!moves(test, IBV_WR_SEND, IN_CQE, true, 0) ||
	    !moves(test, IBV_WR_SEND, IN_2_BLOCKS, true, 0) ||
	    !moves(test, IBV_WR_SEND, IN_2_BLOCKS, false, 0))
		return "a send failed in the self-test";
	if (!moves(test, IBV_WR_RDMA_WRITE, IN_2_BLOCKS, false, test->mr->rkey) ||
	    !moves(test, IBV_WR_RDMA_READ, IN_CQE, false, test->mr->rkey))
		return "a write or a read failed in the self-test";
	/* The second request has a new sequence number. */
	for (int i = 0; i < 2; i++) {
		if (!raises_event(test))
			return "a CQ raised no event in the self-test";
	}
	if (test->window && !binds_window(test))
		return "a memory window failed in the self-test";
	return NULL;
}

static bool create_objects(struct test *test)
{
	struct keel_nic *nic = test->nic;
	struct ibv_srq_init_attr srq_attr = { .attr = { .max_wr = DEPTH, .max_sge = 1 } };
	struct ibv_qp_init_attr qp_attr = { .qp_type = IBV_QPT_RC,
					    .cap = { DEPTH, 0, 1, 0, IN_2_BLOCKS } };

	if (nic->caps.attr.device_cap_flags & KEEL_TYPE_2_WINDOWS)
		test->window = ibv_alloc_mw(nic->pd, IBV_MW_TYPE_2);
	test->mr = (ibv_reg_mr)(nic->pd, test->memory, sizeof(*test->memory),
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
					IBV_ACCESS_REMOTE_WRITE |
					(test->window ? IBV_ACCESS_MW_BIND : 0));
	test->channel = test->mr ? ibv_create_comp_channel(nic->context) : NULL;
	test->cq = test->channel ? ibv_create_cq(nic->context, 2 * DEPTH, NULL, test->channel, 0)
				 : NULL;
	test->srq = test->cq ? ibv_create_srq(nic->dp.pd, &srq_attr) : NULL;
	qp_attr.send_cq = qp_attr.recv_cq = test->cq;
	qp_attr.srq = test->srq;
	test->qp = test->srq ? ibv_create_qp(nic->dp.pd, &qp_attr) : NULL;
	return test->qp;
}

static const char *prepare(struct test *test)
{
	struct keel_mlx5_device *device = &test->nic->dp.mlx5;

	if (!create_objects(test))
		return "the self-test's queues could not be created";
	if (keel_mlx5_adopt_cq(&test->direct_cq, device, test->cq) ||
	    keel_mlx5_adopt_srq(&test->direct_srq, device, test->srq) ||
	    keel_mlx5_adopt_qp(&test->direct_qp, device, test->qp, &test->direct_srq))
		return "keel does not know the layout of its queues";
	return keel_loopback_connect(test->nic, test->qp, test->qp)
		       ? NULL
		       : "no port was up for the self-test";
}

static void destroy_objects(struct test *test)
{
	if (test->window)
		ibv_dealloc_mw(test->window);
	if (test->qp)
		ibv_destroy_qp(test->qp);
	keel_mlx5_release_qp(&test->direct_qp);
	if (test->srq)
		ibv_destroy_srq(test->srq);
	keel_mlx5_release_srq(&test->direct_srq);
	if (test->cq)
		ibv_destroy_cq(test->cq);
	if (test->channel)
		ibv_destroy_comp_channel(test->channel);
	if (test->mr)
		ibv_dereg_mr(test->mr);
}

const char *keel_direct_test_run(struct keel_nic *nic)
{
	struct test test = { .nic = nic, .work.done = count_completion };
	const char *failure;

	/* A page of its own, because libibverbs may keep a registered page from a forked child. */
	test.memory = mmap(NULL, sizeof(*test.memory), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (test.memory == MAP_FAILED)
		return "there is no memory";
	failure = prepare(&test);
	if (!failure)
		failure = try_all(&test);
	destroy_objects(&test);
	munmap(test.memory, sizeof(*test.memory));
	return failure;
}
