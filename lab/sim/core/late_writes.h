/* SPDX-License-Identifier: BSD-2-Clause */
/* With `late_writes`: bytes that the target's adapter has acknowledged, and its CPU cannot see. */
#ifndef KEEL_SIM_CORE_LATE_WRITES_H
#define KEEL_SIM_CORE_LATE_WRITES_H

#include "core/memory.h"

/* Like sim_copy(), for a write that has come to `target`. `to` has one range at most. */
int sim_write_place(struct sim_qp *target, const struct sim_span *to, const struct sim_span *from);
/* Puts all that the QP holds back into memory, in order. */
void sim_writes_push(struct sim_qp *qp);
/* The same for each QP of a protection domain. */
void sim_writes_push_domain(const struct sim_object *pd);

#endif
