/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's peers, by name and by fi_addr_t. An entry is made when the peer is first named or
 * first heard from, whether or not it is in the AV. The peer itself is made when it is needed, and
 * rdm/sweep.h frees both.
 */
#ifndef KEEL_RDM_PEER_TABLE_H
#define KEEL_RDM_PEER_TABLE_H

#include "rdm/peer.h"

/* After a failure too, keel_peer_table_destroy() is due. It destroys the peers. */
int keel_peer_table_init(struct keel_rdm *rdm, void (*sweep)(struct keel_timer *timer));
void keel_peer_table_destroy(struct keel_rdm *rdm);
/* Has the sweep run, unless the table is empty. */
void keel_peer_table_schedule_sweep(struct keel_rdm *rdm);

/* These make the peer if there is none yet, and give NULL without memory. */
struct keel_peer *keel_peer_get(struct keel_rdm *rdm, const struct keel_name *name, uint8_t context,
				uint8_t role);
struct keel_peer *keel_peer_wake(struct keel_rdm *rdm, struct keel_peer_entry *entry);
/* These return 0, -FI_EINVAL or -FI_ENOMEM. The first ignores the handle's receive context. */
int keel_peer_entry_resolve(struct keel_rdm *rdm, fi_addr_t addr, struct keel_peer_entry **entry);
int keel_peer_resolve(struct keel_rdm *rdm, fi_addr_t addr, struct keel_peer **peer);

/* These poll, so they are not for handlers. The first leaves the entry dormant. */
void keel_peer_free(struct keel_peer *peer);
void keel_peer_entry_free(struct keel_rdm *rdm, struct keel_peer_entry *entry);

static inline struct keel_peer *keel_peer_cached(const struct keel_rdm *rdm, fi_addr_t addr)
{
	const struct keel_peer_table *peers = &rdm->peers;
	unsigned int context;

	if (likely(addr < peers->by_addr.size))
		return peers->by_addr.peer[addr];
	if (!peers->by_context)
		return NULL;
	context = keel_av_context_of(rdm->ep.av, addr);
	return context < KEEL_MAX_CONTEXTS
		       ? keel_peer_cache_get(&peers->by_context[context], addr & peers->index_mask)
		       : NULL;
}

static inline struct keel_peer_entry *keel_peer_entry_cached(const struct keel_rdm *rdm,
							     fi_addr_t addr)
{
	const struct keel_peer_cache *entries = &rdm->peers.entries_by_addr;

	return likely(addr < entries->size)
		       ? entries->peer[addr]
		       : keel_peer_cache_get(entries, addr & rdm->peers.index_mask);
}

#endif
