/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints that are still open when the process exits, and may have sends that have not left. */
#ifndef KEEL_CORE_EXIT_H
#define KEEL_CORE_EXIT_H

#include "core/ep.h"

struct keel_exit_hook {
	struct keel_list node;
	struct keel_ep *ep;
	/*
	 * For an enabled endpoint, under keel_worker_lock_slow(). All endpoints are stopped before
	 * any lingers, because that polls for all, and their buffers may have gone with main().
	 */
	void (*stop)(struct keel_ep *ep);
	void (*linger)(struct keel_ep *ep);
};

/* Callers hold no worker's lock. Removing a hook that is zeroed does nothing. */
void keel_exit_add(struct keel_exit_hook *hook, struct keel_ep *ep,
		   void (*stop)(struct keel_ep *ep), void (*linger)(struct keel_ep *ep));
void keel_exit_remove(struct keel_exit_hook *hook);
void keel_exit_run_hooks(void);

#endif
