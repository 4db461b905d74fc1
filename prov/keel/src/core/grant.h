/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A grant records that a peer has been told a region's rkey, and keeps it. The peer has to forget
 * it when the region closes: the adapter may give the rkey, and the application the key, to
 * another. proto/rkey.c makes the grants. Callers hold the worker's lock.
 */
#ifndef KEEL_CORE_GRANT_H
#define KEEL_CORE_GRANT_H

#include "core/worker.h"

struct keel_grant;

struct keel_grant_ops {
	/* Tells the peer. With `awaited`, the grant lasts until the peer has confirmed. */
	void (*revoke)(struct keel_grant *grant, bool awaited);
	/* Ends the connection, on which alone the rkey holds. */
	void (*cut_off)(struct keel_grant *grant);
};

struct keel_grant {
	/* In the worker's table. Once it is revoked, the chain is in the list of whoever waits. */
	struct keel_hash_node by_region;
	const struct keel_grant_ops *ops;
	bool is_revoked;
};

static inline void keel_grant_begin(struct keel_grant *grant, struct keel_worker *worker,
				    const void *region, const struct keel_grant_ops *ops)
{
	grant->ops = ops;
	grant->is_revoked = false;
	keel_hash_insert(&worker->grants, &grant->by_region, (uintptr_t)region);
}

static inline void keel_grant_end(struct keel_grant *grant, struct keel_worker *worker)
{
	if (grant->is_revoked)
		keel_list_detach(&grant->by_region.chain);
	else
		keel_hash_remove(&worker->grants, &grant->by_region);
}

/* Under keel_worker_lock_slow(). With `wait`, no peer can use the region's rkey afterwards. */
void keel_grants_revoke(struct keel_worker *worker, const void *region, bool wait);

#endif
