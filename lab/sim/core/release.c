/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/release.h"

#include <errno.h>
#include <signal.h>

#include "core/cm.h"
#include "core/memory.h"
#include "core/queues.h"

static void orphan_windows(const struct sim_qp *qp)
{
	struct sim_mr *window;

	sim_for_each(SIM_MR, window) {
		if (window->qp == qp->object.ref)
			window->qp = SIM_DESTROYED_QP;
	}
}

static void release_qp(struct sim_qp *qp)
{
	const sim_ref cqs[] = { qp->send_cq, qp->recv_cq };
	struct sim_id *id = sim_get(SIM_ID, qp->id);

	qp->id = 0;
	if (id)
		sim_cm_disconnect(id);
	for (size_t i = 0; i < SIM_COUNT_OF(cqs); i++) {
		struct sim_cq *cq = sim_get(SIM_CQ, cqs[i]);

		if (cq && sim_profile_of(&qp->object)->discards_completions)
			sim_cq_purge(cq, qp->object.ref);
	}
	if (qp->has_bound)
		orphan_windows(qp);
	sim_device_of(&qp->object)->qp_count--;
	sim_block_free(&qp->late_writes);
	sim_block_free(&qp->sends.slots);
	sim_block_free(&qp->reads.slots);
	sim_block_free(&qp->recvs.slots);
}

void sim_release(enum sim_kind kind, struct sim_object *object)
{
	switch (kind) {
	case SIM_ID:
		sim_cm_destroy((struct sim_id *)object);
		return;
	case SIM_QP:
		release_qp((struct sim_qp *)object);
		break;
	case SIM_SRQ:
		sim_block_free(&((struct sim_srq *)object)->queue.slots);
		break;
	case SIM_MR:
		sim_window_unbind((struct sim_mr *)object);
		break;
	case SIM_CQ:
		sim_cq_purge((struct sim_cq *)object, 0);
		sim_block_free(&((struct sim_cq *)object)->entries);
		break;
	case SIM_CHANNEL:
		sim_block_free(&((struct sim_channel *)object)->events);
		break;
	default:
		break;
	}
	sim_forget(kind, object);
}

void sim_release_context(const struct sim_context *context)
{
	struct sim_object *object;

	for (enum sim_kind kind = SIM_QP; kind < SIM_CHANNEL; kind++) {
		sim_for_each(kind, object) {
			if (object->context == context->object.ref)
				sim_release(kind, object);
		}
	}
}

void sim_release_process(struct sim_process *process)
{
	struct sim_object *object;
	struct sim_qp *qp;

	/* Its memory has gone, though after exec() its pid has not. */
	sim_for_each(SIM_QP, qp) {
		if (qp->object.process == process->object.ref)
			qp->late_size = 0;
	}
	/* Nothing is to be signalled to it any more: its pid may soon be another's. */
	sim_for_each(SIM_CHANNEL, object) {
		if (object->process == process->object.ref)
			sim_release(SIM_CHANNEL, object);
	}
	for (enum sim_kind kind = SIM_ID; kind < SIM_PROCESS; kind++) {
		sim_for_each(kind, object) {
			if (object->process == process->object.ref)
				sim_release(kind, object);
		}
	}
	sim_forget(SIM_PROCESS, &process->object);
}

void sim_release_the_dead(void)
{
	struct sim_process *process;

	sim_for_each(SIM_PROCESS, process) {
		if (kill(process->pid, 0) && errno == ESRCH)
			sim_release_process(process);
	}
}
