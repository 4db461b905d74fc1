/* SPDX-License-Identifier: BSD-2-Clause */
/* Waiting for the sends that a closing endpoint has accepted, for every endpoint type. */
#ifndef KEEL_CORE_LINGER_H
#define KEEL_CORE_LINGER_H

#include "core/ep.h"

/* Whether sends are left. It may set `*progress` to a count that changes while they move. */
typedef bool keel_linger_fn(struct keel_ep *ep, uint64_t *progress);

/*
 * Progresses the domain until `has_sends` returns false. Returns false if it gave up, after
 * `timeout` or FI_KEEL_CLOSE_TIMEOUT with no progress. Time in which the process is stopped does
 * not count. The caller has taken the worker's lock with keel_worker_lock_slow().
 */
bool keel_linger(struct keel_ep *ep, uint64_t timeout, keel_linger_fn *has_sends);

/* The time since `*last`, which is updated, for a loop like that. A stop counts as little. */
uint64_t keel_linger_step(uint64_t *last);

/* What fi_close() or fi_shutdown() returns after a loss with this cause, or none. It is logged. */
int keel_linger_result(const union keel_addr *addr, int cause);

#endif
