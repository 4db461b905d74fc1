/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/sampling.h"

#include <infiniband/mlx5dv.h>

#include "adapter/cqe.h"
#include "adapter/dma.h"
#include "adapter/engine.h"

/* No doorbell is 0, because no QP or CQ has that number. */
static bool take_doorbell(uint32_t page, size_t offset)
{
	uint64_t *word = &cx_state()->page_memory[page][offset / sizeof(*word)];

	return __atomic_exchange_n(word, 0, __ATOMIC_SEQ_CST);
}

static void release_qps(uint32_t page)
{
	struct sim_qp *qp;
	uint16_t posted;

	sim_for_each(SIM_QP, qp) {
		struct cx_qp *rings = cx_qp_of(qp->object.ref);

		if (!cx_find_qp(qp->object.ref) || rings->page != page ||
		    !cx_read_send_record(qp, &posted))
			continue;
		rings->sends.released = rings->sends.announced = posted;
		cx_engine_run(qp);
	}
}

static void arm_cqs(sim_ref context)
{
	struct sim_cq *cq;
	uint32_t arming;

	sim_for_each(SIM_CQ, cq) {
		const struct cx_cq *rings = cx_cq_of(cq->object.ref);

		if (cq->object.context == context && rings->ref == cq->object.ref &&
		    cx_read_record(&cq->object, rings->record, 1, &arming) &&
		    arming != rings->last_arming)
			cx_cq_arm(cq, arming);
	}
}

void cx_sample_pages(pid_t except)
{
	for (uint32_t page = 0; page < cx_state()->page_end; page++) {
		const struct cx_page *owner = &cx_state()->pages[page];
		const struct sim_context *context = sim_get(SIM_CONTEXT, owner->context);
		bool rung = false;

		if (!owner->sampled || !context || sim_pid_of(&context->object) == except)
			continue;
		for (size_t nth = 0; nth < CX_BLUEFLAME_BUFFERS; nth++)
			rung |= take_doorbell(page, CX_BLUEFLAME_OFFSET + nth * CX_BLUEFLAME_SIZE);
		if (rung)
			release_qps(page);
		if (take_doorbell(page, MLX5_CQ_DOORBELL))
			arm_cqs(owner->context);
	}
}
