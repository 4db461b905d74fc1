/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/doorbell.h"

#include <string.h>
#include <sys/param.h>

#include "adapter/cqe.h"
#include "adapter/engine.h"
#include "adapter/report.h"
#include "adapter/wqe.h"

enum {
	DOORBELL_SIZE = 8,
	/* In microseconds. The long wait outlasts a writer's being preempted between two stores. */
	WAIT_FOR_LIKELY_COPY = 50000,
	WAIT_FOR_UNLIKELY_COPY = 500,
};

#define reject(qp, format, ...)                                                \
	do {                                                                   \
		cx_report("QP %#x: " format, (qp)->object.ref, ##__VA_ARGS__); \
		cx_engine_reject(qp);                                          \
	} while (0)

static struct cx_sends *sends_of(const struct sim_qp *qp)
{
	return &cx_qp_of(qp->object.ref)->sends;
}

static bool is_on_page(const struct sim_qp *qp, uint32_t page)
{
	return qp && cx_find_qp(qp->object.ref) && cx_qp_of(qp->object.ref)->page == page &&
	       qp->object.context == cx_state()->pages[page].context;
}

/* A store that names no QP was meant for one whose record is ahead of its doorbells. */
static void reject_unannounced(uint32_t page)
{
	struct sim_qp *qp;
	uint16_t posted;

	sim_for_each(SIM_QP, qp) {
		if (is_on_page(qp, page) && cx_read_send_record(qp, &posted) &&
		    posted != sends_of(qp)->announced)
			cx_engine_reject(qp);
	}
}

static void release(struct sim_qp *qp)
{
	struct cx_sends *sends = sends_of(qp);

	sends->copying = false;
	sends->released = sends->announced;
	cx_engine_run(qp);
}

static void release_uncopied(struct sim_qp *qp)
{
	struct cx_sends *sends = sends_of(qp);

	sends->omits_copies |= sends->expects_copy;
	release(qp);
}

void cx_doorbell_settle(struct sim_qp *qp)
{
	struct cx_sends *sends = sends_of(qp);

	if (sends->copying && !sends->rejected)
		reject(qp, "a BlueFlame copy stopped short of its WQE's last 64-byte block");
	else if (sends->released != sends->announced)
		release_uncopied(qp);
}

void cx_doorbell_release_waiting(void)
{
	uint64_t now = sim_now();
	struct sim_qp *qp;

	sim_for_each(SIM_QP, qp) {
		if (cx_find_qp(qp->object.ref) && !sends_of(qp)->copying &&
		    now >= sends_of(qp)->copy_deadline)
			cx_doorbell_settle(qp);
	}
}

static uint32_t word_bits(size_t offset, size_t len)
{
	return (uint32_t)(((1ULL << len / DOORBELL_SIZE) - 1) << offset / DOORBELL_SIZE);
}

/* A doorbell is the first 8 bytes of the last WQE that the record counts. */
static bool check_doorbell(struct sim_qp *qp, const struct mlx5_wqe_ctrl_seg *doorbell,
			   struct cx_wqe *wqe)
{
	uint16_t index = cx_ctrl_index(doorbell), posted;
	const struct cx_qp *rings = cx_qp_of(qp->object.ref);

	if (!cx_wqe_read(wqe, qp, index) || !cx_read_send_record(qp, &posted))
		reject(qp, "a doorbell rang, but the send ring or its record cannot be read");
	else if (memcmp(doorbell, &wqe->ctrl, DOORBELL_SIZE) != 0)
		reject(qp, "the doorbell is %08x %08x, but WQE %u in the ring begins %08x %08x",
		       be32toh(doorbell->opmod_idx_opcode), be32toh(doorbell->qpn_ds), index,
		       be32toh(wqe->ctrl.opmod_idx_opcode), be32toh(wqe->ctrl.qpn_ds));
	else if (posted != (uint16_t)(index + wqe->blocks))
		reject(qp, "the doorbell's WQE ends at block %u, but the doorbell record is %u",
		       (uint16_t)(index + wqe->blocks), posted);
	else if ((uint16_t)(posted - rings->sends.fetched) > rings->send_ring.count)
		reject(qp, "the doorbell record is %u, more than a ring ahead of block %u", posted,
		       rings->sends.fetched);
	return !rings->sends.rejected;
}

static void await_copy(struct sim_qp *qp, struct cx_blueflame *buffer, const struct cx_wqe *wqe)
{
	struct cx_sends *sends = sends_of(qp);
	bool alone = wqe->index == sends->released;

	memcpy(buffer->wqe, wqe->bytes, wqe->size);
	buffer->missing = word_bits(DOORBELL_SIZE, wqe->blocks * CX_BLOCK_SIZE - DOORBELL_SIZE);
	sends->expects_copy = alone && wqe->size > sizeof(wqe->ctrl) && !sends->omits_copies;
	sends->copy_deadline =
		sim_now() + (sends->expects_copy ? WAIT_FOR_LIKELY_COPY : WAIT_FOR_UNLIKELY_COPY);
	/* Only the last WQE can have a copy. */
	if (!alone && sends->released != sends->announced) {
		sends->released = wqe->index;
		cx_engine_run(qp);
	}
}

static void begin_doorbell(uint32_t page, struct cx_blueflame *buffer, const void *data)
{
	struct mlx5_wqe_ctrl_seg doorbell = { 0 };
	struct cx_sends *sends;
	struct sim_qp *qp;
	struct cx_wqe wqe;

	memcpy(&doorbell, data, DOORBELL_SIZE);
	qp = cx_find_qp(cx_ctrl_qp(&doorbell));
	buffer->qp = 0;
	sim_world->counts.doorbells++;
	if (!is_on_page(qp, page)) {
		cx_report("a doorbell names QP %#x, which is not on that doorbell page",
			  cx_ctrl_qp(&doorbell));
		reject_unannounced(page);
		return;
	}
	sends = sends_of(qp);
	cx_doorbell_settle(qp);
	if (sends->rejected || !check_doorbell(qp, &doorbell, &wqe))
		return;
	*buffer =
		(struct cx_blueflame){ .qp = qp->object.ref, .index = wqe.index, .size = wqe.size };
	sends->announced = wqe.index + wqe.blocks;
	if (wqe.size <= CX_BLUEFLAME_SIZE && cx_state()->pages[page].blueflame)
		await_copy(qp, buffer, &wqe);
	else
		release(qp);
}

static void continue_copy(struct cx_blueflame *buffer, size_t offset, const uint8_t *data,
			  size_t len)
{
	struct sim_qp *qp = cx_find_qp(buffer->qp);

	if (!qp || sends_of(qp)->rejected)
		return;
	if (!buffer->missing || offset + len > roundup((size_t)buffer->size, CX_BLOCK_SIZE)) {
		reject(qp, "the store at byte %zu of the BlueFlame buffer is no part of WQE %u",
		       offset, buffer->index);
		return;
	}
	for (size_t at = offset; at < MIN(offset + len, buffer->size); at++) {
		if (data[at - offset] == buffer->wqe[at])
			continue;
		reject(qp,
		       "the BlueFlame copy of WQE %u has %#04x at byte %zu, but the ring has %#04x",
		       buffer->index, data[at - offset], at, buffer->wqe[at]);
		return;
	}
	buffer->missing &= ~word_bits(offset, len);
	sends_of(qp)->copying = true;
	if (!buffer->missing)
		release(qp);
}

static void arm_cq(uint32_t page, const void *data)
{
	uint32_t words[2];
	struct sim_cq *cq;

	memcpy(words, data, sizeof(words));
	cq = sim_get(SIM_CQ, be32toh(words[1]));
	if (!cq || cq->object.context != cx_state()->pages[page].context)
		cx_report("a doorbell arms CQ %#x, which is not this context's", be32toh(words[1]));
	else
		cx_cq_arm(cq, be32toh(words[0]));
}

void cx_doorbell_store(uint32_t page, struct cx_blueflame *buffers, size_t offset, const void *data,
		       size_t len)
{
	size_t nth = (offset - CX_BLUEFLAME_OFFSET) / CX_BLUEFLAME_SIZE;
	size_t start = offset % CX_BLUEFLAME_SIZE, skipped = start ? 0 : DOORBELL_SIZE;

	if (offset == MLX5_CQ_DOORBELL && len == DOORBELL_SIZE) {
		arm_cq(page, data);
		return;
	}
	if (nth >= CX_BLUEFLAME_BUFFERS || offset % DOORBELL_SIZE || len % DOORBELL_SIZE) {
		cx_report("a store of %zu bytes at %#zx of a doorbell page is no doorbell", len,
			  offset);
		reject_unannounced(page);
		return;
	}
	if (!start)
		begin_doorbell(page, &buffers[nth], data);
	if (len > skipped)
		continue_copy(&buffers[nth], start + skipped, (const uint8_t *)data + skipped,
			      len - skipped);
}
