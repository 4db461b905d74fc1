/* SPDX-License-Identifier: BSD-2-Clause */
/* What one work request does, at both ends. core/transport.h decides when. */
#ifndef KEEL_SIM_CORE_OPERATION_H
#define KEEL_SIM_CORE_OPERATION_H

#include "core/world.h"

struct sim_outcome {
	/* Success; or the error, which for the two that say "retry" is only a reason to wait. */
	enum ibv_wc_status status;
	/* The target has found the request at fault, and fails with it. */
	bool target_fails;
	enum ibv_event_type target_event; /* IBV_EVENT_CQ_ERR, which is 0, for none */
	struct sim_qp *steered_to; /* a frame names no target, so this is the one that fails */
};

/*
 * `target` is NULL if nothing answers. If `arriving` is less than the request's length, only that
 * many bytes are placed, and no receive completes.
 */
struct sim_outcome sim_operate(struct sim_qp *qp, struct sim_send *send, struct sim_qp *target,
			       uint64_t arriving);

/* Places the next bytes of a read, and counts them in `moved`. False if it would fail. */
bool sim_read_slice(struct sim_qp *qp, struct sim_send *read, struct sim_qp *target, uint64_t len);

/* Whether it concerns only this side. */
bool sim_is_local(const struct sim_send *send);
enum ibv_wc_opcode sim_completion_opcode(const struct sim_send *send);

#endif
