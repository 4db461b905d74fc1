/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/transport.h"

#include "core/channel.h"
#include "core/cm.h"
#include "core/operation.h"
#include "core/port.h"
#include "core/queues.h"

enum {
	RNR_RETRY_FOREVER = 7
};

/* How long TCP, under iWARP, keeps trying. */
#define IWARP_PATIENCE 2000000

static bool is_iwarp(const struct sim_qp *qp)
{
	return sim_profile_of(&qp->object)->link == SIM_IWARP;
}

static void mark(uint64_t *bitmap, const struct sim_qp *qp)
{
	uint32_t place = sim_place(qp->object.ref);

	bitmap[place / 64] |= 1ULL << place % 64;
}

void sim_qp_fail(struct sim_qp *qp)
{
	struct sim_id *id = sim_get(SIM_ID, qp->id);

	qp->id = 0;
	sim_qp_flush(qp);
	if (id)
		sim_cm_disconnect(id);
}

static struct sim_port *port_of(const struct sim_qp *qp)
{
	return sim_port_get(qp->object.device, qp->attr.port_num);
}

/* The QP that would take the request, and whose answer would come back. */
static struct sim_qp *find_target(const struct sim_qp *qp, const struct sim_send *send)
{
	bool datagram = qp->type == IBV_QPT_UD;
	struct sim_qp *target =
		sim_get(SIM_QP, datagram ? send->wr.wr.ud.remote_qpn : qp->attr.dest_qp_num);

	if (!sim_qp_listens(target) || target->type != qp->type)
		return NULL;
	if (datagram)
		return sim_port_reached(port_of(qp), &send->ah_attr) == port_of(target) ? target
											: NULL;
	if (target->attr.dest_qp_num != qp->object.ref)
		return NULL;
	if (is_iwarp(qp))
		return sim_cm_has_path(sim_get(SIM_ID, qp->id)) ? target : NULL;
	if (target->attr.rq_psn != qp->attr.sq_psn ||
	    sim_port_reached(port_of(qp), &qp->attr.ah_attr) != port_of(target) ||
	    sim_port_reached(port_of(target), &target->attr.ah_attr) != port_of(qp))
		return NULL;
	return target;
}

/* In microseconds, from the five-bit code. */
static uint64_t rnr_delay(uint8_t code)
{
	if (code < 2)
		return code ? 10 : 655360;
	return (code % 2 ? 30ULL : 20ULL) << (code / 2 - 1);
}

static uint64_t patience(const struct sim_qp *qp, const struct sim_qp *target, int status)
{
	if (is_iwarp(qp))
		return IWARP_PATIENCE;
	if (status == IBV_WC_RNR_RETRY_EXC_ERR && target)
		return qp->attr.rnr_retry == RNR_RETRY_FOREVER
			       ? INT64_MAX
			       : qp->attr.rnr_retry * rnr_delay(target->attr.min_rnr_timer);
	return qp->attr.timeout ? (qp->attr.retry_cnt + 1) * (4096ULL << qp->attr.timeout) / 1000
				: INT64_MAX;
}

static bool keeps_trying(struct sim_qp *qp, const struct sim_qp *target, int status)
{
	uint64_t now = sim_now();

	if (qp->stall != status) {
		qp->stall = status;
		qp->stall_deadline = now + patience(qp, target, status);
	}
	if (now >= qp->stall_deadline)
		return false;
	mark(sim_world->stalled, qp);
	return true;
}

static void finish(struct sim_qp *qp, const struct sim_send *send, enum ibv_wc_status status)
{
	sim_complete_send(qp, (struct ibv_wc){ .status = status,
					       .opcode = sim_completion_opcode(send),
					       .byte_len = send->len });
}

/* iWARP completes a send or a write when TCP has it, whatever becomes of it then. */
static bool completes_unacknowledged(const struct sim_qp *qp, const struct sim_send *send)
{
	enum ibv_wc_opcode kind = sim_completion_opcode(send);

	return is_iwarp(qp) && (kind == IBV_WC_SEND || kind == IBV_WC_RDMA_WRITE);
}

static void fail_fatally(struct sim_qp *qp)
{
	sim_raise(SIM_QP, &qp->object, IBV_EVENT_QP_FATAL);
	sim_qp_fail(qp);
}

static void break_qp(struct sim_qp *qp, const struct sim_send *send, struct sim_qp *target,
		     bool took_effect)
{
	struct sim_faults *faults = &sim_world->faults;

	sim_world->counts.broken_qps++;
	faults->break_qp = faults->break_again;
	faults->break_again = 0;
	if (!took_effect && completes_unacknowledged(qp, send))
		finish(qp, send, IBV_WC_SUCCESS);
	fail_fatally(qp);
	if (faults->break_both && target && target != qp)
		fail_fatally(target);
}

void sim_qp_note_handshake(struct sim_qp *qp)
{
	struct sim_faults *faults = &sim_world->faults;

	if (!qp || qp->type != IBV_QPT_RC || qp->attr.qp_state == IBV_QPS_ERR ||
	    !faults->break_handshake || --faults->break_handshake)
		return;
	sim_world->counts.broken_handshakes++;
	fail_fatally(qp);
}

/* False if the request has to wait. */
static bool carry_out(struct sim_qp *qp, struct sim_send *send, struct sim_qp *target)
{
	struct sim_faults *faults = &sim_world->faults;
	bool doomed = !qp->stall && faults->break_qp && !--faults->break_qp;
	struct sim_outcome outcome;
	bool must_wait;

	if (doomed && !faults->break_after) {
		break_qp(qp, send, target, false);
		return true;
	}
	outcome = sim_operate(qp, send, target);
	if (outcome.steered_to)
		target = outcome.steered_to;
	if (outcome.status == IBV_WC_RNR_RETRY_EXC_ERR && is_iwarp(qp)) {
		sim_log("sim%u: a message found no receive, which ends the connection",
			qp->object.device);
		outcome = (struct sim_outcome){ IBV_WC_REM_OP_ERR, true, IBV_EVENT_QP_FATAL, NULL };
	}
	must_wait = outcome.status == IBV_WC_RETRY_EXC_ERR ||
		    outcome.status == IBV_WC_RNR_RETRY_EXC_ERR;
	/* It has had no effect, so the fault is for the next one that has. */
	if (doomed && must_wait)
		faults->break_qp = 1;
	if (doomed && !must_wait) {
		break_qp(qp, send, target, true);
	} else if (!outcome.status) {
		if (qp->type == IBV_QPT_RC && target && !sim_is_local(send))
			target->attr.rq_psn = qp->attr.sq_psn =
				(qp->attr.sq_psn + 1) & SIM_PSN_MASK;
		finish(qp, send, IBV_WC_SUCCESS);
	} else if (must_wait && keeps_trying(qp, target, (int)outcome.status)) {
		return false;
	} else {
		bool unnoticed = outcome.target_fails && completes_unacknowledged(qp, send);

		finish(qp, send, unnoticed ? IBV_WC_SUCCESS : outcome.status);
		sim_qp_fail(qp);
	}
	if (outcome.target_fails && target) {
		if (outcome.target_event)
			sim_raise(SIM_QP, &target->object, outcome.target_event);
		sim_qp_fail(target);
	}
	return true;
}

static void run(struct sim_qp *qp, bool just_posted)
{
	while (qp->attr.qp_state == IBV_QPS_RTS && qp->sends.taken != qp->sends.posted &&
	       sim_pid_of(&qp->object) && !sim_is_dead(&qp->object)) {
		struct sim_send *send = sim_queue_slot(&qp->sends, qp->sends.taken);
		struct sim_qp *target = find_target(qp, send);
		bool done;

		if (just_posted && send->len && !(send->wr.send_flags & IBV_SEND_INLINE)) {
			mark(sim_world->due, qp);
			sim_world->work_is_due = true;
			return;
		}
		sim_world->executing[0] = qp->object.ref;
		sim_world->executing[1] = target ? target->object.ref : 0;
		done = carry_out(qp, send, target);
		sim_world->executing[0] = sim_world->executing[1] = 0;
		if (!done)
			return;
	}
}

void sim_transport_abandon(void)
{
	for (size_t i = 0; i < SIM_COUNT_OF(sim_world->executing); i++) {
		struct sim_qp *qp = sim_get(SIM_QP, sim_world->executing[i]);

		sim_world->executing[i] = 0;
		if (qp)
			fail_fatally(qp);
	}
}

void sim_transport_kick(struct sim_qp *qp)
{
	if (qp->attr.qp_state == IBV_QPS_ERR)
		sim_qp_flush(qp);
	else
		run(qp, true);
}

void sim_transport_run(void)
{
	if (!sim_world->work_is_due)
		return;
	for (uint32_t word = 0; word * 64 < sim_world->tables[SIM_QP].end; word++) {
		while (sim_world->due[word]) {
			struct sim_qp *qp =
				sim_at(SIM_QP, word * 64 + __builtin_ctzll(sim_world->due[word]));

			/* The mark goes last, in case this process is killed meanwhile. */
			if (qp->object.ref)
				run(qp, false);
			sim_world->due[word] &= sim_world->due[word] - 1;
		}
	}
	sim_world->work_is_due = false;
}

void sim_transport_retry(void)
{
	for (uint32_t word = 0; word * 64 < sim_world->tables[SIM_QP].end; word++) {
		if (sim_world->stalled[word]) {
			sim_world->work_is_due = true;
			sim_world->due[word] |= sim_world->stalled[word];
			sim_world->stalled[word] = 0;
		}
	}
}
