/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A domain's pool, for payloads that are too long for a ring. A channel fills one block after
 * another, and holds each until its peer has read past it.
 */
#ifndef KEEL_TRANSPORT_SHM_POOL_H
#define KEEL_TRANSPORT_SHM_POOL_H

#include "transport/shm/state.h"

void keel_shm_pool_init(struct keel_shm_pool *pool, char *bytes);
void keel_shm_pool_destroy(struct keel_shm_pool *pool);

/*
 * The offset of `len` bytes, up to a block's, for the channel's next record, which takes one slot.
 * Negative if the channel has had its share.
 */
ssize_t keel_shm_pool_get(struct keel_shm_channel *channel, size_t len);
/* For a channel that closes. Its connection is closed when the peer needs no block any more. */
void keel_shm_pool_leave(struct keel_shm_channel *channel);

#endif
