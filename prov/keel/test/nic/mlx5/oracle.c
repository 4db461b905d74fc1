/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libmlx5 is the oracle for the direct path. The same random requests run through each, and the two
 * transcripts must be equal. One connection lasts, so that its 16-bit counters wrap. The other
 * ends again and again, in one of several errors.
 */
#include <stdlib.h>
#include <string.h>

#include "queues.h"
#include "transcript.h"
#include "util/clock.h"

enum {
	REQUESTS = 100000,
	MAX_MESSAGE = 600,
	SLOT_SIZE = 768, /* a receive's segments, and gaps between them */
	SLOTS = 4 * RECV_DEPTH,
	AREA_SIZE = 2048,
	MAX_UNSIGNALED = 5,
};

enum fault {
	BAD_RKEY,
	BAD_LKEY,
	TOO_LONG,
	UNALIGNED_ATOMIC,
	BIND_BEYOND_REGION,
	OWN_QP_FAILED,
	PEER_QP_FAILED,
	FAULTS
};

struct receive_queue {
	size_t outstanding; /* not yet polled */
	size_t unclaimed;   /* at least so many await a message */
};

struct receive {
	struct keel_work work;
	struct receive_queue *queue; /* NULL if it is free */
	struct ibv_sge sges[MAX_RECV_SGES];
};

struct send {
	struct keel_work work;
	struct end *end;
	size_t number;
};

struct end {
	struct qp qp;
	struct end *peer;
	struct receive_queue own_receives, *receives;
	struct send sends[SEND_DEPTH];
	size_t posted, retired, last_signaled;
	struct ibv_mw *window;	       /* bound by this end, and read and invalidated by its peer */
	struct ibv_mw_bind_info bound; /* its length is 0 unless the window is bound */
};

struct connection {
	struct cq cq;
	struct end ends[2];
};

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[MAX_SEND_SGES];
};

/* What a run has to reach, so that no comparison is of nothing. */
struct coverage {
	bool lone_inline_lens[MAX_INLINE + 1];
	size_t opcodes[IBV_WR_SEND_WITH_INV + 1];
	size_t statuses[IBV_WC_GENERAL_ERR + 1];
	size_t lasting_receives, events, in_cqe, in_buffer;
};

static struct memory {
	_Alignas(uint64_t) uint8_t source[AREA_SIZE], target[AREA_SIZE];
	uint8_t slots[SLOTS][SLOT_SIZE];
} memory;

static struct run {
	unsigned int seed;
	uint64_t random;
	size_t requests;
	struct srq *srq; /* or NULL */
	struct receive_queue shared_receives;
	struct receive receives[SLOTS];
	struct connection lasting, brief;
	struct coverage seen;
} run;

/* SplitMix64 */
static uint64_t random_word(void)
{
	uint64_t word = run.random += 0x9e3779b97f4a7c15;

	word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
	word = (word ^ word >> 27) * 0x94d049bb133111eb;
	return word ^ word >> 31;
}

static uint32_t below(uint32_t limit)
{
	return random_word() % limit;
}

static bool one_in(uint32_t count)
{
	return !below(count);
}

static void transcribe_status(enum ibv_wc_status status)
{
	transcribe_number("a completion's status", status);
	run.seen.statuses[status]++;
}

static void send_done(struct keel_work *work, const struct ibv_wc *wc)
{
	struct send *send = keel_container_of(work, struct send, work);

	transcribe_number("the send that completes", (uintptr_t)send);
	transcribe_status(wc->status);
	send->end->retired = send->number + 1;
}

static struct end *end_numbered(uint32_t qp_num)
{
	for (int i = 0; i < 4; i++) {
		struct end *end = &(i < 2 ? &run.lasting : &run.brief)->ends[i % 2];

		if (end->qp.verbs->qp_num == qp_num)
			return end;
	}
	cr_assert_fail("a completion names QP %#x", qp_num);
	return NULL;
}

static void transcribe_arrival(const struct ibv_wc *wc, const struct end *end)
{
	const uint32_t fields[] = {
		wc->opcode,
		wc->byte_len,
		wc->wc_flags & ~IBV_WC_GRH, /* libmlx5 takes that from data in the CQE */
		wc->wc_flags & IBV_WC_WITH_IMM ? wc->imm_data : 0,
		wc->wc_flags & IBV_WC_WITH_INV ? (wc->invalidated_rkey ^ end->window->rkey) >> 8
					       : 0,
	};

	transcribe("a receive's completion", fields, sizeof(fields));
}

static void receive_done(struct keel_work *work, const struct ibv_wc *wc)
{
	struct receive *receive = keel_container_of(work, struct receive, work);
	const struct end *end = end_numbered(wc->qp_num);
	size_t slot = receive - run.receives;

	transcribe_number("the receive that completes", slot);
	transcribe_number("a receive's QP", (uintptr_t)end);
	transcribe_status(wc->status);
	if (!wc->status)
		transcribe_arrival(wc, end);
	transcribe_hash("the received data", memory.slots[slot], SLOT_SIZE);
	run.seen.lasting_receives += end == &run.lasting.ends[1];
	receive->queue->outstanding--;
	receive->queue = NULL;
	if (run.srq)
		srq_learn_order(run.srq);
}

/* For `qp->recv_invalidating` and `qp->recv`, whose owner takes the data out of the CQE. */
static void take_invalidation(struct keel_mlx5_qp *qp, struct keel_work *work, const void *data,
			      size_t len, uint32_t rkey)
{
	const struct ibv_sge *sge = keel_container_of(work, struct receive, work)->sges;
	const struct ibv_wc wc = {
		.opcode = IBV_WC_RECV,
		.byte_len = len,
		.invalidated_rkey = rkey,
		.qp_num = keel_container_of(qp, struct qp, direct)->verbs->qp_num,
		.wc_flags = rkey ? IBV_WC_WITH_INV : 0,
	};

	run.seen.in_cqe += data != NULL;
	run.seen.in_buffer += data == NULL;
	for (size_t done = 0; data && done < len; done += sge++->length)
		memcpy((void *)(uintptr_t)sge->addr, (const char *)data + done,
		       keel_min(len - done, (size_t)sge->length));
	receive_done(work, &wc);
}

static void take_message(struct keel_mlx5_qp *qp, struct keel_work *work, const void *data,
			 size_t len)
{
	take_invalidation(qp, work, data, len, 0);
}

static void drain(struct connection *connection)
{
	while (cq_poll(&connection->cq))
		continue;
}

static void drain_both(void)
{
	drain(&run.brief);
	drain(&run.lasting);
	run.shared_receives.unclaimed = run.shared_receives.outstanding;
}

/* Cuts `len` bytes into segments, with gaps. Short ones come first, to split what a CQE carries. */
static void split(struct ibv_sge *sges, int count, const uint8_t *start, uint32_t len,
		  bool allows_empty)
{
	for (int i = 0; i < count; i++) {
		uint32_t part = i + 1 == count ? len : 1 + below(one_in(2) ? 24 : 200);

		if (i + 1 < count && allows_empty && one_in(6))
			part = 0;
		part = keel_min(part, len);
		start += below(16);
		sges[i] = (struct ibv_sge){ (uintptr_t)start, part, adapter.mr->lkey };
		start += part;
		len -= part;
	}
}

/* libmlx5 posts an SRQ's empty segment as it is, which means 2 GiB. keel leaves it out. */
static void make_receive(struct ibv_recv_wr *wr, struct receive_queue *queue)
{
	size_t slot = below(SLOTS);
	struct receive *receive;

	while (run.receives[slot].queue)
		slot = (slot + 1) % SLOTS;
	receive = &run.receives[slot];
	*receive = (struct receive){ .work.done = receive_done, .queue = queue };
	*wr = (struct ibv_recv_wr){ (uintptr_t)&receive->work, NULL, receive->sges,
				    1 + (int)below(MAX_RECV_SGES) };
	memset(memory.slots[slot], (int)below(256), SLOT_SIZE);
	split(receive->sges, wr->num_sge, memory.slots[slot], MAX_MESSAGE, !run.srq);
	queue->outstanding++;
	queue->unclaimed++;
}

/* Some lists fill the queue to its last WQE. */
static void provide_receives(struct end *end, size_t needed)
{
	struct receive_queue *queue = end->receives;
	struct ibv_recv_wr wrs[RECV_DEPTH];

	while (queue->unclaimed < needed) {
		size_t count;

		if (queue->outstanding == RECV_DEPTH) {
			drain_both();
			continue;
		}
		count = 1 + below(RECV_DEPTH - queue->outstanding);
		for (size_t i = 0; i < count; i++) {
			make_receive(&wrs[i], queue);
			wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
		}
		if (run.srq)
			srq_post(run.srq, wrs);
		else
			qp_post_recv(&end->qp, wrs);
	}
	queue->unclaimed -= needed;
}

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static enum ibv_wr_opcode choose_opcode(const struct end *end, bool lone)
{
	static const enum ibv_wr_opcode others[] = {
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_CMP_AND_SWP,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
	};

	if (!lone && !end->bound.length && one_in(4))
		return IBV_WR_BIND_MW;
	if (end->peer->bound.length && one_in(8))
		return IBV_WR_SEND_WITH_INV;
	if (one_in(6))
		return others[below(lone ? 2 : 4)];
	if (lone || one_in(2))
		return IBV_WR_SEND;
	return one_in(2) ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM;
}

static void make_bind(struct ibv_send_wr *wr, struct end *end)
{
	end->bound = (struct ibv_mw_bind_info){ .mr = adapter.mr,
						.mw_access_flags = IBV_ACCESS_REMOTE_READ };
	end->bound.addr = (uintptr_t)&memory.source[below(MAX_MESSAGE)];
	end->bound.length = MAX_MESSAGE + below(MAX_MESSAGE);
	wr->bind_mw.mw = end->window;
	wr->bind_mw.rkey = ibv_inc_rkey(end->window->rkey);
	wr->bind_mw.bind_info = end->bound;
}

static void make_atomic(struct ibv_send_wr *wr)
{
	uint64_t *words = (uint64_t *)memory.target;
	uint64_t *word = &words[below(AREA_SIZE / sizeof(*word))];

	wr->num_sge = 1;
	wr->sg_list[0] = (struct ibv_sge){ (uintptr_t)&words[below(AREA_SIZE / sizeof(*word))],
					   sizeof(*word), adapter.mr->lkey };
	wr->wr.atomic.remote_addr = (uintptr_t)word;
	wr->wr.atomic.rkey = adapter.mr->rkey;
	wr->wr.atomic.compare_add = one_in(2) ? *word : random_word();
	wr->wr.atomic.swap = random_word();
}

static void make_transfer(struct ibv_send_wr *wr, struct end *end, bool lone)
{
	const bool reads = wr->opcode == IBV_WR_RDMA_READ, is_inline = !reads && !one_in(3);
	const uint32_t longest = is_inline ? MAX_INLINE : MAX_MESSAGE;
	const uint32_t len = lone + below((one_in(2) ? 64 : longest) + !lone);
	const uint8_t *local = (reads ? memory.target : memory.source) + below(AREA_SIZE / 2);
	struct ibv_mw_bind_info *bound = &end->peer->bound;

	wr->send_flags |= is_inline ? IBV_SEND_INLINE : 0;
	wr->num_sge = lone ? 1 : (int)below(MAX_SEND_SGES + 1);
	split(wr->sg_list, wr->num_sge, local, len, true);
	wr->imm_data = random_word();
	wr->wr.rdma.rkey = adapter.mr->rkey;
	wr->wr.rdma.remote_addr =
		(uintptr_t)(reads ? memory.source : memory.target) + below(AREA_SIZE / 2);
	if (reads && bound->length) {
		wr->wr.rdma.rkey = end->peer->window->rkey;
		wr->wr.rdma.remote_addr = bound->addr;
	} else if (wr->opcode == IBV_WR_SEND_WITH_INV) {
		wr->invalidate_rkey = end->peer->window->rkey;
		bound->length = 0;
	}
	run.seen.lone_inline_lens[lone && is_inline ? len : 0] = true;
}

static void make_request(struct request *request, struct end *end, enum ibv_wr_opcode opcode,
			 bool lone)
{
	struct send *send = &end->sends[end->posted % SEND_DEPTH];
	struct ibv_send_wr *wr = &request->wr;

	*send = (struct send){ { send_done }, end, end->posted++ };
	*wr = (struct ibv_send_wr){ .wr_id = (uintptr_t)&send->work,
				    .sg_list = request->sges,
				    .opcode = opcode };
	if (one_in(3) || end->posted - end->last_signaled > MAX_UNSIGNALED) {
		wr->send_flags |= IBV_SEND_SIGNALED;
		end->last_signaled = end->posted;
	}
	wr->send_flags |= one_in(8) ? IBV_SEND_FENCE : 0;
	wr->send_flags |= one_in(8) ? IBV_SEND_SOLICITED : 0;
	if (opcode == IBV_WR_BIND_MW)
		make_bind(wr, end);
	else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		make_atomic(wr);
	else
		make_transfer(wr, end, lone);
	run.seen.opcodes[opcode]++;
	transcript_set_place(run.seed, ++run.requests);
}

static void post(struct end *end, struct request *requests, size_t count, bool lone)
{
	size_t receives = 0;

	for (size_t i = 0; i < count; i++) {
		requests[i].wr.next = i + 1 < count ? &requests[i + 1].wr : NULL;
		receives += takes_receive(requests[i].wr.opcode);
	}
	provide_receives(end->peer, receives);
	qp_post_send(&end->qp, &requests->wr, lone);
	for (size_t i = 0; i < count; i++) {
		if (requests[i].wr.opcode == IBV_WR_BIND_MW)
			end->window->rkey = requests[i].wr.bind_mw.rkey;
	}
	transcribe_hash("the memory that RDMA reaches", memory.target, AREA_SIZE);
}

static void post_some(struct connection *connection, struct end *end)
{
	const bool lone = !one_in(3);
	const size_t count = lone || one_in(2) ? 1 : 2 + below(MAX_LIST - 1);
	struct request requests[MAX_LIST];

	if (end->posted + count - end->retired > SEND_DEPTH)
		drain(connection);
	require(end->posted + count - end->retired <= SEND_DEPTH);
	for (size_t i = 0; i < count; i++)
		make_request(&requests[i], end, choose_opcode(end, lone), lone);
	post(end, requests, count, lone);
}

static void connect_ends(struct connection *connection)
{
	for (int i = 0; i < 2; i++) {
		struct end *end = &connection->ends[i];

		*end = (struct end){ .peer = &connection->ends[!i],
				     .receives =
					     run.srq ? &run.shared_receives : &end->own_receives,
				     .window = ibv_alloc_mw(adapter.pd, IBV_MW_TYPE_2) };
		require(end->window);
		qp_open(&end->qp, &connection->cq, run.srq);
	}
	for (int i = 0; i < 2; i++)
		qp_connect(&connection->ends[i].qp, &connection->ends[!i].qp);
}

static void close_ends(struct connection *connection)
{
	for (int i = 0; i < 2; i++)
		qp_fail(&connection->ends[i].qp);
	drain_both();
	for (int i = 0; i < 2; i++) {
		require(!connection->ends[i].own_receives.outstanding);
		require(!ibv_dealloc_mw(connection->ends[i].window));
		qp_close(&connection->ends[i].qp);
	}
}

static void make_faulty(struct request *request, struct end *end, enum fault fault, bool lone)
{
	static const enum ibv_wr_opcode opcodes[FAULTS] = {
		[BAD_RKEY] = IBV_WR_RDMA_WRITE,
		[BAD_LKEY] = IBV_WR_SEND,
		[TOO_LONG] = IBV_WR_SEND,
		[UNALIGNED_ATOMIC] = IBV_WR_ATOMIC_FETCH_AND_ADD,
		[BIND_BEYOND_REGION] = IBV_WR_BIND_MW,
		[OWN_QP_FAILED] = IBV_WR_SEND,
		[PEER_QP_FAILED] = IBV_WR_RDMA_READ,
	};
	struct ibv_send_wr *wr = &request->wr;

	make_request(request, end, opcodes[fault], lone || fault <= TOO_LONG);
	switch (fault) {
	case BAD_RKEY:
		wr->wr.rdma.rkey ^= 1;
		break;
	case BAD_LKEY:
		wr->send_flags &= ~IBV_SEND_INLINE;
		wr->sg_list->lkey ^= 1;
		break;
	case TOO_LONG:
		wr->send_flags &= ~IBV_SEND_INLINE;
		wr->sg_list->length = MAX_MESSAGE + 1;
		break;
	case UNALIGNED_ATOMIC:
		wr->wr.atomic.remote_addr++;
		break;
	case BIND_BEYOND_REGION:
		wr->bind_mw.bind_info.length = sizeof(memory) + 1;
		break;
	default:
		qp_fail(fault == OWN_QP_FAILED ? &end->qp : &end->peer->qp);
	}
}

/* The requests behind the faulty one are flushed, and so are the QPs' own receives. */
static void break_brief_connection(void)
{
	const enum fault fault = below(FAULTS);
	const bool lone = fault != UNALIGNED_ATOMIC && fault != BIND_BEYOND_REGION && one_in(2);
	/* A timer ends the retries, and would race with the release of a later WQE. */
	const size_t count = lone || fault == PEER_QP_FAILED ? 1 : 1 + below(MAX_LIST);
	const uint64_t deadline = keel_now() + 20000 * KEEL_MILLISECOND;
	struct end *end = &run.brief.ends[0];
	struct request requests[MAX_LIST];

	drain_both();
	/* A QP that has failed would flush later receives at no certain time. */
	provide_receives(end->peer, MAX_LIST);
	end->peer->receives->unclaimed += MAX_LIST;
	make_faulty(requests, end, fault, lone);
	for (size_t i = 1; i < count; i++)
		make_request(&requests[i], end, IBV_WR_RDMA_WRITE, false);
	post(end, requests, count, lone);
	while (end->retired < end->posted) {
		require(keel_now() < deadline);
		cq_poll(&run.brief.cq);
	}
	close_ends(&run.brief);
	connect_ends(&run.brief);
}

static void take_step(void)
{
	struct connection *connection = one_in(20) ? &run.brief : &run.lasting;
	struct end *end = &connection->ends[one_in(20)];

	end->peer->qp.direct.recv = one_in(2) && run.srq ? take_message : NULL;
	end->peer->qp.direct.recv_invalidating =
		end->peer->qp.direct.recv ? take_invalidation : NULL;
	post_some(connection, end);
	for (uint32_t polls = below(4); polls; polls--)
		cq_poll(&connection->cq);
	if (one_in(30))
		cq_arm(&connection->cq, one_in(2));
	if (one_in(30))
		run.seen.events += cq_take_events(&connection->cq);
	if (one_in(200))
		break_brief_connection();
}

static void check_coverage(void)
{
	static const enum ibv_wc_status statuses[] = {
		IBV_WC_LOC_LEN_ERR,   IBV_WC_LOC_PROT_ERR,   IBV_WC_WR_FLUSH_ERR,
		IBV_WC_MW_BIND_ERR,   IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR,
		IBV_WC_RETRY_EXC_ERR,
	};
	const struct coverage *seen = &run.seen;

	for (size_t len = 1; len <= MAX_INLINE; len++)
		require(seen->lone_inline_lens[len]);
	for (size_t opcode = 0; opcode < KEEL_ARRAY_SIZE(seen->opcodes); opcode++)
		require(seen->opcodes[opcode] || opcode == IBV_WR_LOCAL_INV);
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(statuses); i++)
		cr_assert(seen->statuses[statuses[i]], "no %s", ibv_wc_status_str(statuses[i]));
	cr_assert_gt(seen->lasting_receives, UINT16_MAX, "only %zu", seen->lasting_receives);
	cr_assert_gt(run.lasting.ends[0].posted, UINT16_MAX);
	cr_assert_gt(seen->events, 100);
	cr_assert(!run.srq || !adapter.is_direct || (seen->in_cqe && seen->in_buffer));
}

static void run_requests(unsigned int seed, bool shares_receives)
{
	static struct srq srq;

	run = (struct run){ .seed = seed, .random = seed, .srq = shares_receives ? &srq : NULL };
	for (size_t i = 0; i < sizeof(memory); i++)
		((uint8_t *)&memory)[i] = random_word();
	if (run.srq)
		srq_open(run.srq);
	cq_open(&run.lasting.cq);
	cq_open(&run.brief.cq);
	connect_ends(&run.lasting);
	connect_ends(&run.brief);
	while (run.requests < REQUESTS)
		take_step();
	check_coverage();
	close_ends(&run.brief);
	close_ends(&run.lasting);
	cq_close(&run.brief.cq);
	cq_close(&run.lasting.cq);
	if (run.srq)
		srq_close(run.srq);
}

static void compare_paths(bool shares_receives)
{
	const char *chosen = getenv("FABTESTS_SEED");
	const unsigned int seed = chosen ? strtoul(chosen, NULL, 0) : 1U + shares_receives;

	/* libmlx5 would print each CQE that has an error. */
	require(!setenv("MLX5_DEBUG_FILE", "/dev/null", 1));
	adapter_open(&memory, sizeof(memory));
	run_requests(seed, shares_receives);
	transcript_start_comparing();
	adapter_take_direct_path();
	run_requests(seed, shares_receives);
	transcript_end();
	adapter_close();
}

Test(own_receives, the_direct_path_writes_and_reads_what_libmlx5_does)
{
	compare_paths(false);
}

Test(shared_receives, the_direct_path_writes_and_reads_what_libmlx5_does)
{
	compare_paths(true);
}
