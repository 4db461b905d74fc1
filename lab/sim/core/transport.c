/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/transport.h"

#include <string.h>
#include <sys/param.h>

#include "core/channel.h"
#include "core/cm.h"
#include "core/operation.h"
#include "core/port.h"
#include "core/queues.h"

enum {
	RNR_RETRY_FOREVER = 7,
	/* Reads longer than this share the wire: a QP moves one slice of them in each run. */
	LONGEST_WHOLE_READ = 64 << 10,
	SHORTEST_SLICE = 256 << 10,
	LONGEST_SLICE = 4 << 20,
	BYTES_IN_MICROSECOND = 2000,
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

static bool pkeys_match(const struct sim_qp *qp, const struct sim_qp *target)
{
	return sim_port_pkeys_match(port_of(qp), qp->attr.pkey_index, port_of(target),
				    target->attr.pkey_index);
}

/* The QP at the other end, if it would take a request and its answer would come back. */
static struct sim_qp *find_peer(const struct sim_qp *qp)
{
	struct sim_qp *target = sim_get(SIM_QP, qp->attr.dest_qp_num);

	if (!sim_qp_listens(target) || target->type != qp->type ||
	    target->attr.dest_qp_num != qp->object.ref)
		return NULL;
	if (is_iwarp(qp))
		return sim_cm_has_path(sim_get(SIM_ID, qp->id)) ? target : NULL;
	if (target->attr.rq_psn != qp->attr.sq_psn || target->ece != qp->ece ||
	    !pkeys_match(qp, target))
		return NULL;
	/* What a QP sends to itself does not leave the adapter, so the network plays no part. */
	if (target == qp)
		return sim_port_is_named_by(port_of(qp), &qp->attr.ah_attr) ? target : NULL;
	if (sim_port_reached(port_of(qp), &qp->attr.ah_attr) != port_of(target) ||
	    sim_port_reached(port_of(target), &target->attr.ah_attr) != port_of(qp))
		return NULL;
	return target;
}

/* A packet is lost if it is too long for either port, or the two QPs cut a message differently. */
static bool is_lost_for_its_size(const struct sim_qp *qp, const struct sim_qp *target, uint64_t len)
{
	enum ibv_mtu own = qp->attr.path_mtu, theirs = target->attr.path_mtu;
	enum ibv_mtu least = MIN(MIN(own, theirs), MIN(sim_mtu_of(qp->object.device),
						       sim_mtu_of(target->object.device)));

	return !is_iwarp(qp) && len > 128U << least && MAX(own, theirs) > least;
}

static struct sim_qp *find_target(const struct sim_qp *qp, const struct sim_send *send)
{
	struct sim_qp *target;

	if (qp->type != IBV_QPT_UD) {
		target = find_peer(qp);
		return target && is_lost_for_its_size(qp, target, send->len) ? NULL : target;
	}
	target = sim_get(SIM_QP, send->wr.wr.ud.remote_qpn);
	if (!sim_qp_listens(target) || target->type != qp->type || !pkeys_match(qp, target))
		return NULL;
	return sim_port_reached(port_of(qp), &send->ah_attr) == port_of(target) ? target : NULL;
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

static bool is_late_read(const struct sim_qp *qp, const struct sim_send *send)
{
	return qp->reads.depth && send->wr.opcode == IBV_WR_RDMA_READ;
}

static struct sim_queue *queue_of(struct sim_qp *qp, const struct sim_send *send)
{
	return is_late_read(qp, send) ? &qp->reads : &qp->sends;
}

static void finish(struct sim_qp *qp, const struct sim_send *send, enum ibv_wc_status status)
{
	sim_complete_send(qp, queue_of(qp, send),
			  (struct ibv_wc){ .status = status,
					   .opcode = sim_completion_opcode(send),
					   .byte_len = send->len });
}

/* iWARP completes a send or a write when TCP has it, whatever becomes of it then. */
static bool completes_unacknowledged(const struct sim_qp *qp, const struct sim_send *send)
{
	enum ibv_wc_opcode kind = sim_completion_opcode(send);

	return is_iwarp(qp) && (kind == IBV_WC_SEND || kind == IBV_WC_RDMA_WRITE);
}

static enum ibv_wc_status status_of_refusal(const struct sim_qp *qp, const struct sim_send *send,
					    enum ibv_wc_status reason)
{
	if (completes_unacknowledged(qp, send))
		return IBV_WC_SUCCESS;
	return sim_profile_of(&qp->object)->flushes_refused ? IBV_WC_WR_FLUSH_ERR : reason;
}

static void fail_fatally(struct sim_qp *qp)
{
	sim_raise(SIM_QP, &qp->object, IBV_EVENT_QP_FATAL);
	sim_qp_fail(qp);
}

static void break_qp(struct sim_qp *qp, struct sim_qp *target)
{
	struct sim_faults *faults = &sim_world->faults;

	sim_world->counts.broken_qps++;
	faults->breaking = 0;
	faults->break_qp = faults->break_again;
	faults->break_again = 0;
	if (qp)
		fail_fatally(qp);
	if (faults->how.both && target && target != qp)
		fail_fatally(target);
}

void sim_transport_end_break(void)
{
	struct sim_qp *qp = sim_get(SIM_QP, sim_world->faults.breaking);

	if (!sim_world->faults.breaking)
		return;
	if (qp && qp->attr.qp_state == IBV_QPS_RTS)
		break_qp(qp, find_peer(qp));
	else
		break_qp(NULL, NULL);
}

void sim_transport_end_overdue_break(void)
{
	const struct sim_faults *faults = &sim_world->faults;
	const struct sim_qp *qp = sim_get(SIM_QP, faults->breaking);

	if (!qp || qp->attr.qp_state != IBV_QPS_RTS || sim_now() >= faults->breaking_deadline)
		sim_transport_end_break();
}

void sim_qp_check_queues(struct sim_qp *qp)
{
	if (qp->attr.qp_state != IBV_QPS_RESET && qp->attr.qp_state != IBV_QPS_ERR &&
	    sim_qp_has_failed_queue(qp))
		fail_fatally(qp);
}

void sim_qp_note_handshake(struct sim_qp *qp)
{
	struct sim_faults *faults = &sim_world->faults;

	if (!qp)
		return;
	sim_qp_check_queues(qp);
	if (qp->type != IBV_QPT_RC || qp->attr.qp_state == IBV_QPS_ERR ||
	    !faults->break_handshake || --faults->break_handshake)
		return;
	sim_world->counts.broken_handshakes++;
	fail_fatally(qp);
}

static uint64_t packet_size(const struct sim_qp *qp)
{
	return is_iwarp(qp) || qp->type != IBV_QPT_RC ? SIM_MTU : 128U << qp->attr.path_mtu;
}

static uint64_t count_packets(const struct sim_qp *qp, uint64_t len)
{
	return len ? howmany(len, packet_size(qp)) : 1;
}

/* Carries out the first `len` bytes of a request, and counts the packets that the target took. */
static struct sim_outcome operate(struct sim_qp *qp, struct sim_send *send, struct sim_qp *target,
				  uint64_t len)
{
	struct sim_outcome outcome = sim_operate(qp, send, target, len);

	if (outcome.status == IBV_WC_RNR_RETRY_EXC_ERR && is_iwarp(qp)) {
		sim_log("sim%u: a message found no receive, which ends the connection",
			qp->object.device);
		return (struct sim_outcome){ IBV_WC_REM_OP_ERR, true, IBV_EVENT_QP_FATAL, NULL };
	}
	if (!outcome.status && target && target != qp && !sim_is_local(send)) {
		port_of(qp)->bytes += MIN(len, send->len);
		port_of(target)->bytes += MIN(len, send->len);
	}
	if (outcome.status || qp->type != IBV_QPT_RC || !target || sim_is_local(send))
		return outcome;
	/*
	 * A read is one packet, with which the target sets aside the numbers of its whole answer.
	 */
	if (send->wr.opcode == IBV_WR_RDMA_READ)
		len = send->len;
	qp->attr.sq_psn = (qp->attr.sq_psn + count_packets(qp, len)) & SIM_PSN_MASK;
	target->attr.rq_psn = qp->attr.sq_psn;
	return outcome;
}

static bool must_wait(const struct sim_outcome *outcome)
{
	return outcome->status == IBV_WC_RETRY_EXC_ERR ||
	       outcome->status == IBV_WC_RNR_RETRY_EXC_ERR;
}

static void fail_target(struct sim_qp *target, const struct sim_outcome *outcome)
{
	if (outcome->steered_to)
		target = outcome->steered_to;
	if (!outcome->target_fails || !target)
		return;
	if (outcome->target_event)
		sim_raise(SIM_QP, &target->object, outcome->target_event);
	sim_qp_fail(target);
}

/* False if the request has to wait. */
static bool conclude(struct sim_qp *qp, const struct sim_send *send, struct sim_qp *target,
		     const struct sim_outcome *outcome)
{
	if (!outcome->status) {
		finish(qp, send, IBV_WC_SUCCESS);
	} else if (must_wait(outcome) && keeps_trying(qp, target, (int)outcome->status)) {
		return false;
	} else {
		finish(qp, send,
		       outcome->target_fails ? status_of_refusal(qp, send, outcome->status)
					     : outcome->status);
		sim_qp_fail(qp);
	}
	fail_target(target, outcome);
	return true;
}

/* The last request of a break never arrives whole. */
static void cut_short(struct sim_qp *qp, struct sim_send *send, struct sim_qp *target)
{
	const struct sim_break *how = &sim_world->faults.how;
	uint64_t packets = MIN(how->packets, count_packets(qp, send->len) - 1);
	struct sim_outcome outcome = { 0 };

	if (how->moment == SIM_BREAK_WITHIN && packets && qp->type == IBV_QPT_RC)
		outcome = operate(qp, send, target, packets * packet_size(qp));
	if (completes_unacknowledged(qp, send) && !qp->unacked_count)
		finish(qp, send, IBV_WC_SUCCESS);
	break_qp(qp, target);
	fail_target(target, &outcome);
}

static void await_next_request(struct sim_qp *qp, const struct sim_send *send)
{
	struct sim_faults *faults = &sim_world->faults;

	if (!faults->breaking)
		faults->breaking_deadline = sim_now() + patience(qp, NULL, IBV_WC_RETRY_EXC_ERR);
	faults->breaking = qp->object.ref;
	sim_lose_acknowledgement(qp, queue_of(qp, send));
}

/* One of the requests that a break covers. False if it has to wait. */
static bool carry_out_doomed(struct sim_qp *qp, struct sim_send *send, struct sim_qp *target)
{
	struct sim_faults *faults = &sim_world->faults;
	bool is_last = qp->type != IBV_QPT_RC || qp->unacked_count + 1 >= faults->how.requests;
	struct sim_outcome outcome;

	if (is_last && faults->how.moment != SIM_BREAK_AFTER) {
		cut_short(qp, send, target);
		return true;
	}
	outcome = operate(qp, send, target, send->len);
	if (must_wait(&outcome) && !qp->unacked_count) {
		/* It has had no effect, so the fault is for the next one that has. */
		faults->break_qp = 1;
		return conclude(qp, send, target, &outcome);
	}
	if (!is_last && !outcome.status) {
		await_next_request(qp, send);
		return true;
	}
	break_qp(qp, outcome.steered_to ? outcome.steered_to : target);
	fail_target(target, &outcome);
	return true;
}

/* False if the request has to wait. */
static bool carry_out(struct sim_qp *qp, struct sim_send *send, struct sim_qp *target)
{
	struct sim_faults *faults = &sim_world->faults;
	struct sim_outcome outcome;

	if (faults->breaking == qp->object.ref ||
	    (!qp->stall && faults->break_qp && !--faults->break_qp))
		return carry_out_doomed(qp, send, target);
	outcome = operate(qp, send, target, send->len);
	return conclude(qp, send, target, &outcome);
}

static bool execute(struct sim_qp *qp, struct sim_send *send, struct sim_qp *target)
{
	bool done;

	sim_world->executing[0] = qp->object.ref;
	sim_world->executing[1] = target ? target->object.ref : 0;
	done = carry_out(qp, send, target);
	sim_world->executing[0] = sim_world->executing[1] = 0;
	return done;
}

static bool can_execute(const struct sim_qp *qp, const struct sim_queue *queue)
{
	return qp->attr.qp_state == IBV_QPS_RTS && queue->taken != queue->posted &&
	       sim_pid_of(&qp->object) && !sim_is_dead(&qp->object);
}

static void make_due(const struct sim_qp *qp)
{
	mark(sim_world->due, qp);
	sim_world->work_is_due = true;
}

/* Whether its next request stands behind a fence, or is one read too many. */
static bool waits_for_reads(const struct sim_qp *qp)
{
	uint32_t in_flight = qp->reads.posted - qp->reads.taken;
	const struct sim_send *next;

	if (!in_flight || qp->sends.taken == qp->sends.posted)
		return false;
	next = sim_queue_slot(&qp->sends, qp->sends.taken);
	return (next->wr.send_flags & IBV_SEND_FENCE) ||
	       (is_late_read(qp, next) && in_flight >= qp->attr.max_rd_atomic);
}

/*
 * siw takes a read's length from a segment that an earlier request left behind: the initiator if
 * the read has none, and the target if it is busy when an empty one comes.
 */
static bool is_misread(const struct sim_qp *qp, const struct sim_send *send,
		       const struct sim_qp *target)
{
	return sim_profile_of(&qp->object)->no_empty_read && send->wr.opcode == IBV_WR_RDMA_READ &&
	       !send->len &&
	       (!send->wr.num_sge || qp->reads.taken != qp->reads.posted ||
		(target && target->sends.taken != target->sends.posted));
}

static void set_read_aside(struct sim_qp *qp, const struct sim_send *send)
{
	memcpy(sim_queue_slot(&qp->reads, qp->reads.posted), send, qp->sends.stride);
	qp->reads.posted++;
	qp->sends.taken++;
	make_due(qp);
}

/* A slice grows with the time since the last, so that reads go on while nobody polls. */
static uint64_t slice_size(const struct sim_qp *qp)
{
	uint64_t earned = qp->sliced_at ? (sim_now() - qp->sliced_at) * BYTES_IN_MICROSECOND : 0;

	return MIN(MAX(earned, SHORTEST_SLICE), LONGEST_SLICE) / MAX(port_of(qp)->slowdown, 1);
}

/* True if the read has used up what was left of the slice, and is not yet complete. */
static bool outlasts_slice(struct sim_qp *qp, struct sim_send *send, struct sim_qp *target,
			   uint64_t *left)
{
	uint64_t rest = send->len - send->moved;

	if (send->wr.opcode != IBV_WR_RDMA_READ || send->len <= LONGEST_WHOLE_READ)
		return false;
	if (*left == UINT64_MAX)
		*left = slice_size(qp);
	if (rest > *left)
		return !*left || sim_read_slice(qp, send, target, *left);
	*left -= rest;
	return false;
}

/* True if it is in the middle of its reads. */
static bool run_sends(struct sim_qp *qp, bool just_posted)
{
	uint64_t left = UINT64_MAX;

	while (can_execute(qp, &qp->sends) && !waits_for_reads(qp)) {
		struct sim_send *send = sim_queue_slot(&qp->sends, qp->sends.taken);
		struct sim_qp *target = find_target(qp, send);

		if (is_misread(qp, send, target)) {
			fail_fatally(qp);
		} else if (is_late_read(qp, send)) {
			set_read_aside(qp, send);
		} else if (just_posted && send->len && !(send->wr.send_flags & IBV_SEND_INLINE)) {
			make_due(qp);
			break;
		} else if (outlasts_slice(qp, send, target, &left)) {
			return true;
		} else if (!execute(qp, send, target)) {
			break;
		}
	}
	return false;
}

/* False if one has to wait. A target sends nothing, not even answers, while it waits for reads. */
static bool answer_reads(struct sim_qp *qp)
{
	while (can_execute(qp, &qp->reads) && qp->reads.taken != qp->reads_due) {
		struct sim_send *read = sim_queue_slot(&qp->reads, qp->reads.taken);
		struct sim_qp *target = find_target(qp, read);

		if (!execute(qp, read, target && waits_for_reads(target) ? NULL : target))
			return false;
	}
	return true;
}

/* True if it is due again at the next run. */
static bool run(struct sim_qp *qp)
{
	bool answered = answer_reads(qp), sliced = run_sends(qp, false);

	qp->sliced_at = sliced ? sim_now() : 0;
	qp->reads_due = qp->reads.posted;
	return sliced || (answered && can_execute(qp, &qp->reads));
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
		run_sends(qp, true);
}

void sim_transport_run(void)
{
	bool more = false;

	if (!sim_world->work_is_due)
		return;
	for (uint32_t word = 0; word * 64 < sim_world->tables[SIM_QP].end; word++) {
		for (uint64_t rest = sim_world->due[word]; rest; rest &= rest - 1) {
			struct sim_qp *qp = sim_at(SIM_QP, word * 64 + __builtin_ctzll(rest));

			/* The mark goes last, in case this process is killed meanwhile. */
			if (qp->object.ref && run(qp))
				more = true;
			else
				sim_world->due[word] &= ~(rest & -rest);
		}
	}
	sim_world->work_is_due = more;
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
