/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * While no port is up, no adapter can copy or flush device memory. Work that needs that stalls, in
 * one line for each endpoint, for up to FI_KEEL_PEER_TIMEOUT.
 */
#ifndef KEEL_PROTO_STALL_H
#define KEEL_PROTO_STALL_H

#include "core/hmem.h"
#include "proto/engine.h"

void keel_stalls_init(struct keel_stalls *stalls);

/* Work that has to stay in order then joins the line without trying. */
static inline bool keel_is_stalled(const struct keel_engine *engine)
{
	return !keel_list_empty(&engine->stalls.tasks);
}

/*
 * Takes a result of core/hmem.h. Returns -FI_EAGAIN if the task is to run again later, and
 * otherwise an enum keel_cause. The caller keeps `*since` for it, and starts that at 0.
 */
int keel_stall(struct keel_engine *engine, struct keel_task *task, uint64_t *since, int result);

/* For FI_INJECT, which has to copy within the call. Returns 0, or the call's error. */
int keel_stall_gather(struct keel_engine *engine, void *to, struct keel_described vector,
		      size_t len);

#endif
