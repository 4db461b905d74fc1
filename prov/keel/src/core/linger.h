/* SPDX-License-Identifier: BSD-2-Clause */
/* Waiting for the sends that a closing endpoint has accepted, for every endpoint type. */
#ifndef KEEL_CORE_LINGER_H
#define KEEL_CORE_LINGER_H

#include "core/ep.h"

/* Whether sends are left. It may set `*progress` to a count that changes while they move. */
typedef bool keel_linger_fn(struct keel_ep *ep, uint64_t *progress);

/*
 * Progresses the domain until `has_sends` returns false. Returns false if it gave up: after
 * `timeout` or FI_KEEL_CLOSE_TIMEOUT with no progress, or after FI_KEEL_PEER_TIMEOUT in all.
 * The caller has taken the domain's lock with keel_domain_lock_slow().
 */
bool keel_linger(struct keel_ep *ep, uint64_t timeout, keel_linger_fn *has_sends);

#endif
