/* SPDX-License-Identifier: BSD-2-Clause */
/* A CQ that is bound to contexts on other workers than the default one (core/sink.h). */
#ifndef KEEL_CORE_CQ_PARTS_H
#define KEEL_CORE_CQ_PARTS_H

#include "core/cq.h"

/* Gives the CQ, or the part of it, that this worker writes to. The caller holds no worker's lock.
 */
int keel_cq_get_part(struct keel_cq *whole, struct keel_worker *worker, struct keel_cq **part);

#endif
