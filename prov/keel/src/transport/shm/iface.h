/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A domain's shared memory, and polling it. A poll reads the rings of a few busy peers, and one
 * word of the doorbell for all the others. Callers hold the worker's lock.
 */
#ifndef KEEL_TRANSPORT_SHM_IFACE_H
#define KEEL_TRANSPORT_SHM_IFACE_H

#include "transport/shm/state.h"

/* The poller's iface, which is made for its first user. Returns 0 or a negative errno. */
int keel_shm_iface_get(struct keel_poller *poller, struct keel_reg_ctx *reg_ctx,
		       struct keel_shm_iface **iface);
/* Takes NULL. */
void keel_shm_iface_put(struct keel_shm_iface *iface);

/* The rest is for channels. This gives one a bit in the doorbell, or -FI_ENOSPC. */
int keel_shm_iface_add(struct keel_shm_iface *iface, struct keel_shm_channel *channel);
void keel_shm_iface_remove(struct keel_shm_channel *channel);
/* Acts on all that the peer may have rung for. Returns the records that it has passed up. */
int keel_shm_visit(struct keel_shm_channel *channel);

#endif
