/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/grant.h"

/* A peer that runs answers within milliseconds, whether or not its application polls. */
#define PATIENCE KEEL_SECOND
/* A few round trips, which a sleep would outlast many times. */
#define SPIN (KEEL_MILLISECOND / 20)

static struct keel_grant *grant_of(struct keel_list *chain)
{
	return keel_container_of(chain, struct keel_grant, by_region.chain);
}

static void await_peers(struct keel_worker *worker, struct keel_list *revoked)
{
	uint64_t start = keel_reactor_now(&worker->reactor), waited = 0;

	while (!keel_list_empty(revoked) && waited < PATIENCE) {
		if (waited < SPIN)
			keel_poller_drain(&worker->poller);
		else
			keel_worker_pause(worker, waited);
		waited = keel_reactor_now(&worker->reactor) - start;
	}
	while (!keel_list_empty(revoked)) {
		struct keel_grant *grant = grant_of(keel_list_pop(revoked));

		grant->ops->cut_off(grant);
	}
	keel_poller_run_tasks(&worker->poller);
}

void keel_grants_revoke(struct keel_worker *worker, const void *region, bool wait)
{
	struct keel_hash_node *node;
	struct keel_list revoked;

	keel_list_init(&revoked);
	while ((node = keel_hash_find(&worker->grants, (uintptr_t)region))) {
		struct keel_grant *grant = grant_of(&node->chain);

		keel_hash_remove(&worker->grants, node);
		keel_list_append(&revoked, &node->chain);
		grant->is_revoked = true;
		grant->ops->revoke(grant, wait);
	}
	keel_poller_run_tasks(&worker->poller);
	if (!keel_list_empty(&revoked))
		await_peers(worker, &revoked);
}
