/* SPDX-License-Identifier: BSD-2-Clause */
/* Receive WQEs. They have no doorbell: the adapter reads the record when a message needs one. */
#ifndef KEEL_CONNECTX_ADAPTER_RECEIVE_H
#define KEEL_CONNECTX_ADAPTER_RECEIVE_H

#include "adapter/state.h"
#include "core/memory.h"

/* A message that will ride in its CQE, and so must leave the receive's buffer as it was. */
struct cx_scatter {
	struct sim_span buffer;
	uint32_t len; /* 0 if it will not */
	uint8_t before[CX_MAX_SCATTER];
};

/* Makes sure that the simulator holds the QP's next receive, with its index as `wr_id`. */
bool cx_receive_fetch(struct sim_qp *qp);

/* Before and after the simulator delivers `len` bytes to a receive that has been fetched. */
void cx_scatter_begin(struct cx_scatter *scatter, struct sim_qp *qp, uint64_t len);
void cx_scatter_end(const struct cx_scatter *scatter, struct cx_arrival *arrival);

#endif
