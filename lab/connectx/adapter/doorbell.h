/* SPDX-License-Identifier: BSD-2-Clause */
/* Trapped stores to a doorbell page: checks each against the ring and the record, and acts. */
#ifndef KEEL_CONNECTX_ADAPTER_DOORBELL_H
#define KEEL_CONNECTX_ADAPTER_DOORBELL_H

#include "adapter/state.h"

/* The last doorbell in one BlueFlame buffer. It is in the memory of the process that rings. */
struct cx_blueflame {
	sim_ref qp;	  /* 0 if there was none, or a wrong one */
	uint32_t missing; /* a bit for each 8 bytes of the WQE's blocks that the copy lacks */
	uint16_t index, size;
	uint8_t wqe[CX_BLUEFLAME_SIZE]; /* as it was in the ring */
};

/* `buffers` are the page's CX_BLUEFLAME_BUFFERS. */
void cx_doorbell_store(uint32_t page, struct cx_blueflame *buffers, size_t offset, const void *data,
		       size_t len);

/*
 * A doorbell of 8 bytes looks like the start of a BlueFlame copy, so its work waits a moment for
 * the rest. This releases all that has waited.
 */
void cx_doorbell_release_waiting(void);
/* The same for one QP, which its owner is about to change, and so is not writing a copy for. */
void cx_doorbell_settle(struct sim_qp *qp);

#endif
