/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/engine.h"

#include "adapter/cqe.h"
#include "adapter/dma.h"
#include "adapter/receive.h"
#include "adapter/report.h"
#include "adapter/wqe.h"
#include "core/channel.h"
#include "core/queues.h"
#include "core/transport.h"

bool cx_read_send_record(const struct sim_qp *qp, uint16_t *posted)
{
	uint32_t word;
	bool read = cx_read_record(&qp->object, cx_qp_of(qp->object.ref)->receives.record,
				   MLX5_SND_DBR, &word);

	*posted = word;
	return read;
}

static void publish(const struct sim_qp *qp)
{
	cx_cq_publish(qp->recv_cq);
	cx_cq_publish(qp->send_cq);
}

static bool is_busy(const struct sim_qp *qp)
{
	return qp->sends.taken != qp->sends.posted;
}

static void end_send(struct sim_qp *qp, enum ibv_wc_status status)
{
	sim_complete_send(qp, &qp->sends, (struct ibv_wc){ .status = status });
}

static void fail_send(struct sim_qp *qp)
{
	end_send(qp, IBV_WC_LOC_QP_OP_ERR);
	sim_qp_fail(qp);
}

/* Moves the next WQE to the simulator, and ends it there if it is not for the transport. */
static bool fetch_send(struct sim_qp *qp, struct cx_sends *sends)
{
	struct sim_send *send = sim_queue_slot(&qp->sends, qp->sends.posted);
	uint16_t released = sends->released - sends->fetched;
	const char *flaw;
	struct cx_wqe wqe;

	if (!released || !cx_wqe_read(&wqe, qp, sends->fetched))
		return false;
	flaw = wqe.blocks > released ? "it ends beyond the doorbell record" : NULL;
	flaw = cx_wqe_decode(&wqe, qp, send) ?: flaw;
	sends->fetched += wqe.blocks < released ? wqe.blocks : released;
	qp->sends.posted++;
	sim_world->counts.posts++;
	sim_world->counts.wqe_blocks += wqe.blocks;
	if (sends->rejected && !sends->blamed) {
		sends->blamed = true;
		fail_send(qp);
	} else if (qp->attr.qp_state == IBV_QPS_ERR) {
		sim_qp_flush(qp);
	} else if (flaw) {
		cx_report("QP %#x: WQE %u, with opcode %#x, is malformed: %s", qp->object.ref,
			  wqe.index, cx_ctrl_opcode(&wqe.ctrl), flaw);
		fail_send(qp);
	} else if (cx_ctrl_opcode(&wqe.ctrl) == MLX5_OPCODE_NOP) {
		end_send(qp, IBV_WC_SUCCESS);
	}
	return true;
}

static bool carries_message(const struct sim_send *send)
{
	return send->wr.opcode == IBV_WR_SEND || send->wr.opcode == IBV_WR_SEND_WITH_IMM ||
	       send->wr.opcode == IBV_WR_SEND_WITH_INV;
}

/* Also for an arrival that a killed process has left behind. */
static void end_arrival(struct cx_arrival *arrival)
{
	const struct sim_qp *target = cx_find_qp(arrival->qp);

	if (target)
		publish(target);
	arrival->qp = 0;
}

static void flush_receives(struct sim_qp *qp)
{
	while (!qp->srq && cx_receive_fetch(qp)) {
		sim_qp_flush(qp);
		publish(qp);
	}
}

static void transmit(struct sim_qp *qp)
{
	const struct sim_send *send = sim_queue_slot(&qp->sends, qp->sends.taken);
	struct sim_qp *target = cx_find_qp(qp->type == IBV_QPT_UD ? send->wr.wr.ud.remote_qpn
								  : qp->attr.dest_qp_num);
	struct cx_arrival *arrival = &cx_state()->arrival;
	struct cx_scatter scatter = { .len = 0 };
	bool receives = (carries_message(send) || send->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) &&
			target && sim_qp_listens(target) && cx_receive_fetch(target);

	end_arrival(arrival);
	if (receives) {
		publish(target);
		*arrival = (struct cx_arrival){ .qp = target->object.ref,
						.solicited =
							send->wr.send_flags & IBV_SEND_SOLICITED };
		if (carries_message(send))
			cx_scatter_begin(&scatter, target, send->len);
	}
	sim_transport_kick(qp);
	sim_transport_run();
	if (!is_busy(qp))
		cx_scatter_end(&scatter, arrival);
	end_arrival(arrival);
	if (!target)
		return;
	publish(target);
	/* At a later tick, these completions would have no fixed place among the sender's. */
	if (target->attr.qp_state == IBV_QPS_ERR)
		flush_receives(target);
}

void cx_engine_run(struct sim_qp *qp)
{
	struct cx_sends *sends = &cx_qp_of(qp->object.ref)->sends;

	if (qp->attr.qp_state < IBV_QPS_RTS || sim_is_dead(&qp->object))
		return;
	/* Its doorbells can no longer be trusted to say what there is to flush. */
	if (sends->rejected && !cx_read_send_record(qp, &sends->released))
		return;
	while (is_busy(qp) || fetch_send(qp, sends)) {
		if (is_busy(qp))
			transmit(qp);
		publish(qp);
		if (is_busy(qp))
			return;
	}
	if (qp->attr.qp_state == IBV_QPS_ERR)
		flush_receives(qp);
	publish(qp);
}

void cx_engine_run_all(void)
{
	struct sim_qp *qp;

	end_arrival(&cx_state()->arrival);
	sim_for_each(SIM_QP, qp) {
		if (cx_find_qp(qp->object.ref))
			cx_engine_run(qp);
	}
}

void cx_engine_reject(struct sim_qp *qp)
{
	struct cx_sends *sends = &cx_qp_of(qp->object.ref)->sends;

	if (sends->rejected)
		return;
	sends->rejected = true;
	sends->blamed = is_busy(qp);
	sim_raise(SIM_QP, &qp->object, IBV_EVENT_QP_FATAL);
	if (is_busy(qp))
		fail_send(qp);
	else
		sim_qp_fail(qp);
	cx_engine_run(qp);
}
