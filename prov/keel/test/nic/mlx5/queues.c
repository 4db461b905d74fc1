/* SPDX-License-Identifier: BSD-2-Clause */
#include "queues.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>

#include "../../../../../lab/sim/connectx_probe.h"
#include "transcript.h"

enum {
	BLOCK = MLX5_SEND_WQE_BB,
	SEGMENT = 16,
	MAX_WQE = 8 * BLOCK,
	CQ_SIZE = 127,
	NO_LINK = 0xffff,
	ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

/* One call's stores to the doorbell page. Their widths may differ, but not their order. */
struct stores {
	uintptr_t start;
	size_t len;
	bool in_order;
	__be32 words[MAX_WQE / sizeof(__be32)];
};

struct adapter adapter;

static const struct keel_connectx_probe *probe;
static struct stores stores;
/* Older libmlx5 reuses an SRQ's WQEs in the order of their completions, as keel does. */
static bool srq_order_is_known, srq_order_is_keels;

static void note_store(const void *address, const void *data, size_t len)
{
	if (!stores.len)
		stores = (struct stores){ .start = (uintptr_t)address, .in_order = true };
	stores.in_order &= (uintptr_t)address == stores.start + stores.len &&
			   stores.len + len <= sizeof(stores.words);
	if (!stores.in_order)
		return;
	memcpy((char *)stores.words + stores.len, data, len);
	stores.len += len;
}

/* The trap wrote `stores`, which the compiler cannot know. */
static void transcribe_stores(const void *base, const __be32 *mask)
{
	atomic_signal_fence(memory_order_seq_cst);
	require(stores.len && stores.in_order);
	for (size_t i = 0; i < stores.len / sizeof(__be32); i++)
		stores.words[i] ^= mask[i];
	transcribe_number("the place in the doorbell page", stores.start - (uintptr_t)base);
	transcribe("the doorbell", stores.words, stores.len);
	stores.len = 0;
}

void adapter_open(void *memory, size_t len)
{
	static const struct keel_connectx_watcher watcher = { .store = note_store };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_port_attr port;

	probe = dlsym(RTLD_DEFAULT, KEEL_CONNECTX_PROBE);
	cr_assert(probe, "this program runs only on the software ConnectX; use ./dev connectx");
	probe->watch(&watcher);
	require(devices && devices[0]);
	adapter.context = ibv_open_device(devices[0]);
	ibv_free_device_list(devices);
	require(adapter.context && !ibv_query_port(adapter.context, 1, &port));
	require(port.link_layer == IBV_LINK_LAYER_INFINIBAND);
	adapter.lid = port.lid;
	adapter.pd = ibv_alloc_pd(adapter.context);
	adapter.td = ibv_alloc_td(adapter.context, &(struct ibv_td_init_attr){ 0 });
	require(adapter.pd && adapter.td);
	adapter.parent = ibv_alloc_parent_domain(
		adapter.context,
		&(struct ibv_parent_domain_init_attr){ .pd = adapter.pd, .td = adapter.td });
	adapter.mr = ibv_reg_mr(adapter.pd, memory, len,
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | ACCESS);
	require(adapter.parent && adapter.mr);
}

void adapter_take_direct_path(void)
{
	const char *obstacle = keel_mlx5_open(&adapter.direct, adapter.context);

	cr_assert_null(obstacle, "%s", obstacle);
	adapter.is_direct = true;
}

void adapter_close(void)
{
	keel_mlx5_close(&adapter.direct);
	require(!ibv_dereg_mr(adapter.mr) && !ibv_dealloc_pd(adapter.parent) &&
		!ibv_dealloc_td(adapter.td) && !ibv_dealloc_pd(adapter.pd) &&
		!ibv_close_device(adapter.context));
}

void cq_open(struct cq *cq)
{
	*cq = (struct cq){ .channel = ibv_create_comp_channel(adapter.context) };
	require(cq->channel && !fcntl(cq->channel->fd, F_SETFL, O_NONBLOCK));
	cq->verbs = ibv_create_cq(adapter.context, CQ_SIZE, NULL, cq->channel, 0);
	require(cq->verbs);
	require(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { cq->verbs, &cq->dv } },
				 MLX5DV_OBJ_CQ));
	require(!adapter.is_direct || !keel_mlx5_adopt_cq(&cq->direct, &adapter.direct, cq->verbs));
}

void cq_close(struct cq *cq)
{
	require(!ibv_destroy_cq(cq->verbs) && !ibv_destroy_comp_channel(cq->channel));
}

static void transcribe_cq_record(const struct cq *cq)
{
	transcribe("the CQ's doorbell record", cq->dv.dbrec, 2 * sizeof(__be32));
}

bool cq_poll(struct cq *cq)
{
	struct keel_work *work;
	struct ibv_wc wc;
	int polled;

	if (adapter.is_direct) {
		if (!keel_mlx5_has_cqe(&cq->direct))
			return false;
		keel_mlx5_handle_cqe(&cq->direct);
	} else {
		polled = ibv_poll_cq(cq->verbs, 1, &wc);
		require(polled >= 0);
		if (!polled)
			return false;
		work = (struct keel_work *)(uintptr_t)wc.wr_id;
		work->done(work, &wc);
	}
	transcribe_cq_record(cq);
	return true;
}

void cq_arm(struct cq *cq, bool solicited_only)
{
	const __be32 mask[MAX_WQE / sizeof(__be32)] = { 0, htobe32(cq->dv.cqn) };

	if (adapter.is_direct)
		keel_mlx5_arm(&cq->direct, solicited_only);
	else
		require(!ibv_req_notify_cq(cq->verbs, solicited_only));
	transcribe_stores(cq->dv.cq_uar, mask);
	transcribe_cq_record(cq);
}

size_t cq_take_events(struct cq *cq)
{
	struct ibv_cq *raised;
	size_t count = 0;
	void *unused;

	for (; !ibv_get_cq_event(cq->channel, &raised, &unused); count++)
		ibv_ack_cq_events(raised, 1);
	cq->direct.events += count;
	transcribe_number("the number of events", count);
	return count;
}

static struct mlx5_wqe_srq_next_seg *srq_wqe(const struct srq *srq, size_t index)
{
	return (void *)((char *)srq->dv.buf + index * srq->dv.stride);
}

void srq_open(struct srq *srq)
{
	struct ibv_srq_init_attr attr = { .attr = { RECV_DEPTH, MAX_RECV_SGES, 0 } };

	*srq = (struct srq){ .verbs = ibv_create_srq(adapter.parent, &attr) };
	require(srq->verbs);
	require(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .srq = { srq->verbs, &srq->dv } },
				 MLX5DV_OBJ_SRQ));
	srq_wqe(srq, srq->dv.tail)->next_wqe_index = NO_LINK;
	require(!adapter.is_direct ||
		!keel_mlx5_adopt_srq(&srq->direct, &adapter.direct, srq->verbs));
	srq_order_is_known = false;
}

void srq_close(struct srq *srq)
{
	require(!ibv_destroy_srq(srq->verbs));
	keel_mlx5_release_srq(&srq->direct);
}

/* Newer libmlx5 links a free WQE only when a post needs it, and prefers neighbours. */
void srq_learn_order(const struct srq *srq)
{
	if (!srq_order_is_known && !adapter.is_direct)
		srq_order_is_keels = srq_wqe(srq, srq->dv.tail)->next_wqe_index != NO_LINK;
	srq_order_is_known = true;
}

/* It follows the links, as the adapter does. */
void srq_post(struct srq *srq, struct ibv_recv_wr *wr)
{
	struct ibv_recv_wr *bad_wr;

	require(!(adapter.is_direct ? keel_mlx5_post_srq_recv(&srq->direct, wr, &bad_wr)
				    : ibv_post_srq_recv(srq->verbs, wr, &bad_wr)));
	for (; wr; wr = wr->next) {
		const struct mlx5_wqe_srq_next_seg *wqe = srq_wqe(srq, srq->dv.head);
		size_t segments = wr->num_sge + (wr->num_sge < MAX_RECV_SGES);

		if (srq_order_is_known && srq_order_is_keels)
			transcribe("an SRQ's WQE", wqe, srq->dv.stride);
		else
			transcribe("an SRQ's scatter list", wqe + 1, segments * SEGMENT);
		srq->dv.head = be16toh(wqe->next_wqe_index);
		require(srq->dv.head <= srq->dv.tail);
	}
	transcribe("the SRQ's doorbell record", srq->dv.dbrec, sizeof(__be32));
}

void qp_open(struct qp *qp, struct cq *cq, struct srq *srq)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq->verbs,
		.recv_cq = cq->verbs,
		.srq = srq ? srq->verbs : NULL,
		.cap = { SEND_DEPTH, srq ? 0 : RECV_DEPTH, MAX_SEND_SGES, srq ? 0 : MAX_RECV_SGES,
			 MAX_INLINE },
		.qp_type = IBV_QPT_RC,
	};

	*qp = (struct qp){ .verbs = ibv_create_qp(adapter.parent, &attr) };
	require(qp->verbs);
	require(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { qp->verbs, &qp->dv } },
				 MLX5DV_OBJ_QP));
	require(!adapter.is_direct || !keel_mlx5_adopt_qp(&qp->direct, &adapter.direct, qp->verbs,
							  srq ? &srq->direct : NULL));
}

static void move(struct qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	require(!ibv_modify_qp(qp->verbs, attr, IBV_QP_STATE | mask));
}

void qp_connect(struct qp *qp, const struct qp *peer)
{
	struct ibv_qp_attr attr = { .port_num = 1,
				    .qp_access_flags = ACCESS,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = peer->verbs->qp_num,
				    .ah_attr = { .dlid = adapter.lid, .port_num = 1 },
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1,
				    .timeout = 1 };

	move(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move(qp, &attr, IBV_QPS_RTR,
	     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move(qp, &attr, IBV_QPS_RTS,
	     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		     IBV_QP_MAX_QP_RD_ATOMIC);
}

void qp_fail(struct qp *qp)
{
	move(qp, &(struct ibv_qp_attr){ 0 }, IBV_QPS_ERR, 0);
}

void qp_close(struct qp *qp)
{
	require(!ibv_destroy_qp(qp->verbs));
	keel_mlx5_release_qp(&qp->direct);
}

static void transcribe_qp_record(const struct qp *qp)
{
	transcribe("the QP's doorbell record", qp->dv.dbrec, 2 * sizeof(__be32));
}

void qp_post_recv(struct qp *qp, struct ibv_recv_wr *wr)
{
	size_t index = be32toh(qp->dv.dbrec[MLX5_RCV_DBR]), stride = qp->dv.rq.stride;
	struct ibv_recv_wr *bad_wr;

	if (adapter.is_direct)
		keel_mlx5_post_recv(&qp->direct, wr);
	else
		require(!ibv_post_recv(qp->verbs, wr, &bad_wr));
	for (; wr; wr = wr->next, index++)
		transcribe("a receive's WQE",
			   (char *)qp->dv.rq.buf + index % qp->dv.rq.wqe_cnt * stride, stride);
	transcribe_qp_record(qp);
}

static void post_lone(struct qp *qp, const struct ibv_send_wr *wr)
{
	const struct keel_dp_request request = {
		.work = (struct keel_work *)(uintptr_t)wr->wr_id,
		.opcode = wr->opcode,
		.is_inline = wr->send_flags & IBV_SEND_INLINE,
		.signaled = wr->send_flags & IBV_SEND_SIGNALED,
		.solicited = wr->send_flags & IBV_SEND_SOLICITED,
		.fenced = wr->send_flags & IBV_SEND_FENCE,
		.data = (const void *)(uintptr_t)wr->sg_list->addr,
		.len = wr->sg_list->length,
		.lkey = wr->sg_list->lkey,
		.remote_addr = wr->wr.rdma.remote_addr,
		.rkey = wr->opcode == IBV_WR_SEND_WITH_INV ? wr->invalidate_rkey : wr->wr.rdma.rkey,
	};

	keel_mlx5_post(&qp->direct, &request);
}

/* The runs have different QPs and windows. An exclusive or with the right number leaves 0. */
static void fill_mask(__be32 *mask, const struct qp *qp, const struct ibv_send_wr *wr)
{
	struct mlx5_wqe_ctrl_seg *ctrl = memset(mask, 0, MAX_WQE);
	struct mlx5_wqe_raddr_seg *remote = (void *)(ctrl + 1);
	struct mlx5_wqe_mkey_context_seg *context = (void *)((char *)ctrl + BLOCK);

	ctrl->qpn_ds = htobe32(qp->verbs->qp_num << 8);
	if (wr->opcode == IBV_WR_SEND_WITH_INV) {
		ctrl->imm = htobe32(wr->invalidate_rkey);
	} else if (wr->opcode == IBV_WR_RDMA_READ) {
		remote->rkey = htobe32(wr->wr.rdma.rkey);
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		ctrl->imm = htobe32(wr->bind_mw.mw->rkey);
		context->qpn_mkey = ctrl->qpn_ds | htobe32((uint8_t)wr->bind_mw.rkey);
	}
}

/* Transcribes whole blocks, and fills them again. Returns the next WQE's index. */
static size_t take_wqe(const struct qp *qp, size_t index, const __be32 *mask, int filler)
{
	__be32 words[MAX_WQE / sizeof(__be32)];
	size_t len = 0, size = BLOCK;

	for (; len < size; len += BLOCK, index++) {
		char *block = (char *)qp->dv.sq.buf + index % qp->dv.sq.wqe_cnt * BLOCK;

		memcpy((char *)words + len, block, BLOCK);
		memset(block, filler, BLOCK);
		size = (size_t)(uint8_t)be32toh(words[1]) * SEGMENT;
		require(size <= MAX_WQE);
	}
	for (size_t i = 0; i < len / sizeof(__be32); i++)
		words[i] ^= mask[i];
	transcribe("a send's WQE", words, len);
	return index;
}

/* The ring is filled first, which shows each byte that one path writes and the other leaves. */
void qp_post_send(struct qp *qp, struct ibv_send_wr *wr, bool lone)
{
	const size_t ring_size = (size_t)qp->dv.sq.wqe_cnt * BLOCK;
	size_t index = be32toh(qp->dv.dbrec[MLX5_SND_DBR]);
	const uint8_t filler = 0x80 | index;
	_Alignas(BLOCK) __be32 mask[MAX_WQE / sizeof(__be32)] = { 0 };
	uint8_t *ring = memset(qp->dv.sq.buf, filler, ring_size);
	struct ibv_send_wr *bad_wr;

	if (!adapter.is_direct)
		require(!ibv_post_send(qp->verbs, wr, &bad_wr));
	else if (lone)
		post_lone(qp, wr);
	else
		require(!keel_mlx5_post_send(&qp->direct, wr));
	probe->finish_sends(qp->verbs->qp_num);
	for (; wr; wr = wr->next) {
		fill_mask(mask, qp, wr);
		index = take_wqe(qp, index, mask, filler);
	}
	require(ring[0] == filler && !memcmp(ring, ring + 1, ring_size - 1));
	transcribe_qp_record(qp);
	transcribe_stores(qp->dv.bf.reg, mask);
}
