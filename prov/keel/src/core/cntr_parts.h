/* SPDX-License-Identifier: BSD-2-Clause */
/* A counter that is bound to contexts on other workers than the default one (core/sink.h). */
#ifndef KEEL_CORE_CNTR_PARTS_H
#define KEEL_CORE_CNTR_PARTS_H

#include "core/cntr.h"

/* Gives the counter, or the part of it, that this worker counts on. The caller holds no lock. */
int keel_cntr_get_part(struct keel_cntr *whole, struct keel_worker *worker,
		       struct keel_cntr **part);

#endif
