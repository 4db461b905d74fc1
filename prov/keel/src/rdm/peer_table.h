/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's peers, by name and by fi_addr_t. A peer is made when it is first used or first
 * heard from, whether or not it is in the AV. A sweep, about once a second, runs the keepalives and
 * frees the peers that have gone.
 */
#ifndef KEEL_RDM_PEER_TABLE_H
#define KEEL_RDM_PEER_TABLE_H

#include "rdm/peer.h"

/* After a failure too, keel_peer_table_destroy() is due. It destroys the peers. */
int keel_peer_table_init(struct keel_rdm *rdm);
void keel_peer_table_destroy(struct keel_rdm *rdm);

struct keel_peer *keel_peer_find(const struct keel_rdm *rdm, const struct keel_name *name,
				 bool loopback);
/* Makes the peer if there is none yet. NULL without memory. */
struct keel_peer *keel_peer_get(struct keel_rdm *rdm, const struct keel_name *name, bool loopback);
/* The same for an fi_addr_t. Returns 0, -FI_EINVAL or -FI_ENOMEM. */
int keel_peer_resolve(struct keel_rdm *rdm, fi_addr_t addr, struct keel_peer **peer);

static inline struct keel_peer *keel_peer_cached(const struct keel_rdm *rdm, fi_addr_t addr)
{
	return keel_peer_cache_get(&rdm->peers.by_addr, addr);
}

#endif
