/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A pool of type 2 memory windows that are not bound, since allocating one is a system call.
 * Callers hold the worker's lock.
 */
#ifndef KEEL_MEM_WINDOWS_H
#define KEEL_MEM_WINDOWS_H

#include "nic/nic.h"

struct keel_windows {
	struct ibv_mw **idle;
	size_t count, room;
	size_t taken; /* and not yet put back or closed */
};

/* NULL if the adapter has none. */
struct ibv_mw *keel_windows_get(struct keel_windows *windows, const struct keel_nic *nic);
void keel_windows_put(struct keel_windows *windows, struct ibv_mw *window);
/* In place of putting back one that may still be bound. */
void keel_windows_close(struct keel_windows *windows, struct ibv_mw *window);
void keel_windows_destroy(struct keel_windows *windows);

/* For a caller that has seen that one is idle. */
static inline struct ibv_mw *keel_windows_pop(struct keel_windows *windows)
{
	windows->taken++;
	return windows->idle[--windows->count];
}

#endif
