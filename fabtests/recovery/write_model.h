/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Endless writes, among messages, reads and atomics, to targets that poll their memory and reset
 * each byte that they find. Two initiators also take turns on one word. No byte may land twice, and
 * all of a write that succeeds must land. A write may fail only with FI_EINTR, and then has no CQ
 * data. The model is the only reader of its nodes' CQs.
 */
#ifndef FABTESTS_WRITE_MODEL_H
#define FABTESTS_WRITE_MODEL_H

#include "recovery.h"

/* The most operations that are in flight from one initiator. */
#define WRITE_MODEL_DEPTH 16

struct write_totals {
	size_t writes;
	size_t interrupted; /* of those, with FI_EINTR */
	size_t turns;	    /* on the shared word */
};

/* Three RDM nodes with ONE_SIDED, which have sent nothing. The target also writes to the first. */
struct write_model *write_model_start(struct node *target, struct node *first, struct node *second,
				      unsigned int seed);

/* Takes what has landed or completed, and posts what fits. False if nothing completed. */
bool write_model_step(struct write_model *model);

/* The number of operations that have ended, for the initiator that has the fewest. */
size_t write_model_done(const struct write_model *model);

/* Waits for what is in flight, and checks that nothing follows. Later steps start more. */
struct write_totals write_model_drain(struct write_model *model);

#endif
