/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding out which limit made a driver refuse a resource, since most of them give ENOMEM, and
 * making room if it was that of locked memory. Needs no lock.
 */
#ifndef KEEL_NIC_LIMITS_H
#define KEEL_NIC_LIMITS_H

#include "nic/nic.h"

enum keel_resource {
	KEEL_RESOURCE_MR,
	KEEL_RESOURCE_QP,
	KEEL_RESOURCE_CQ,
	KEEL_RESOURCE_SRQ,
};

/* Names the function that unpins about so many idle bytes, and returns false if it found none. */
void keel_limits_set_reclaim(bool (*reclaim)(size_t bytes));

/*
 * After a creation has failed, with `errno`, which is kept. True if that was for lack of locked
 * memory and some has been freed. `bytes` is what the resource pins.
 */
bool keel_limits_make_room(const struct keel_nic *nic, enum keel_resource resource, size_t bytes);

/*
 * Logs why a creation has failed with the negative errno `error`, unless the adapter has
 * met that limit before. Returns -FI_ENOMEM for any shortage, and otherwise `error`.
 */
int keel_limits_explain(struct keel_nic *nic, enum keel_resource resource, size_t bytes, int error);

#endif
