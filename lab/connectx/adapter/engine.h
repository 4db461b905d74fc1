/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs send queues. It hands the simulator's transport one WQE at a time, with the receive that
 * this needs, and writes the completions out.
 */
#ifndef KEEL_CONNECTX_ADAPTER_ENGINE_H
#define KEEL_CONNECTX_ADAPTER_ENGINE_H

#include "adapter/state.h"

/* Carries out the released work until some has to wait, and flushes a QP that has failed. */
void cx_engine_run(struct sim_qp *qp);
/* The same, for every QP. */
void cx_engine_run_all(void);

/* After a wrong doorbell: fails the QP, and its next WQE with IBV_WC_LOC_QP_OP_ERR. */
void cx_engine_reject(struct sim_qp *qp);

/* The send queue's doorbell record. False if it has gone. */
bool cx_read_send_record(const struct sim_qp *qp, uint16_t *posted);

#endif
