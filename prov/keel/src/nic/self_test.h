/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tries, on a loopback QP, what no device attribute promises and what is too costly to find out on
 * a connection. The results are in `nic->self_test`. Callers hold the worker's lock.
 */
#ifndef KEEL_NIC_SELF_TEST_H
#define KEEL_NIC_SELF_TEST_H

#include "nic/nic.h"
#include "util/addr.h"

/*
 * `addr` is one of the adapter's. It also opens the scratch byte. Repeating it does nothing, unless
 * the last run was cut short, as by a port that was down.
 */
void keel_self_test_run(struct keel_nic *nic, const union keel_addr *addr);

/* Whether only the self-test can tell if the inline space that the device grants is of any use. */
static inline bool keel_self_test_decides_inline(const struct keel_nic *nic)
{
	return nic->caps.max_inline == KEEL_INLINE_UNKNOWN && !nic->caps.iwarp;
}

static inline bool keel_self_test_allows_inline(const struct keel_nic *nic)
{
	return !keel_self_test_decides_inline(nic) || nic->self_test.sends_inline;
}

#endif
