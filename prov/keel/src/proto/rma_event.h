/* SPDX-License-Identifier: BSD-2-Clause */
/* What the target's application sees of a peer's write, read or atomic: counts and CQ data. */
#ifndef KEEL_PROTO_RMA_EVENT_H
#define KEEL_PROTO_RMA_EVENT_H

#include "core/mr.h"
#include "proto/op.h"

/* One operation counts once on each counter, however many of its segments lead there. */
void keel_rma_event_count(struct keel_ep *ep, struct keel_mr *const *regions, size_t count,
			  uint64_t rights, int cause);

/* Does nothing if the header has no CQ data. */
void keel_rma_event_report_data(struct keel_remote *remote, const struct keel_header *header,
				size_t len, uint64_t flags);

/* Reports the CQ data that has come while the engine had no CQ, or with none drops it. */
void keel_rma_event_flush_early_data(struct keel_engine *engine);

#endif
