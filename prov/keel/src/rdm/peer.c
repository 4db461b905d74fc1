/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/peer.h"

#include <stdlib.h>

#include "rdm/connect.h"
#include "util/lines.h"

struct keel_peer *keel_peer_find(const struct keel_rdm *rdm, const struct keel_name *name,
				 bool mirror)
{
	struct keel_list *chain = keel_hash_chain(&rdm->by_name, keel_name_hash(name));
	struct keel_peer *peer;

	keel_list_for_each(peer, chain, by_name.chain) {
		if (peer->mirror == mirror && !keel_name_compare(&peer->name, name))
			return peer;
	}
	return NULL;
}

static struct keel_peer *find_or_create(struct keel_rdm *rdm, const struct keel_name *name,
					bool mirror)
{
	struct keel_peer *peer = keel_peer_find(rdm, name, mirror);

	if (peer)
		return peer;
	peer = keel_calloc_lines(sizeof(*peer));
	if (!peer)
		return NULL;
	peer->rdm = rdm;
	peer->name = *name;
	peer->mirror = mirror;
	keel_connect_init(peer);
	peer->link.addr = keel_addr_table_find(&rdm->ep.av->table, name);
	keel_hash_insert(&rdm->by_name, &peer->by_name, keel_name_hash(name));
	keel_list_append(&rdm->peers, &peer->node);
	keel_patrol_start(rdm);
	return peer;
}

struct keel_peer *keel_peer_get(struct keel_rdm *rdm, const struct keel_name *name, bool mirror)
{
	struct keel_peer *origin = find_or_create(rdm, name, false), *peer;

	if (!origin || !mirror)
		return origin;
	peer = find_or_create(rdm, name, true);
	if (peer)
		peer->link.origin = &origin->link;
	return peer;
}

int keel_peer_resolve(struct keel_rdm *rdm, fi_addr_t addr, struct keel_peer **peer)
{
	union keel_addr found;
	struct keel_name name;

	*peer = keel_peer_cached(rdm, addr);
	if (*peer)
		return 0;
	if (!keel_av_resolve(rdm->ep.av, addr, &found))
		return -FI_EINVAL;
	name = keel_addr_name(&found);
	*peer = keel_peer_get(rdm, &name, false);
	if (!*peer)
		return -FI_ENOMEM;
	keel_peer_cache_put(&rdm->by_addr, addr, *peer);
	return 0;
}

void keel_peer_destroy(struct keel_peer *peer)
{
	keel_hash_remove(&peer->rdm->by_name, &peer->by_name);
	keel_list_remove(&peer->node);
	free(peer);
}

void keel_peer_note_av_change(struct keel_av_observer *observer, fi_addr_t index,
			      const struct keel_name *name)
{
	struct keel_rdm *rdm = keel_container_of(observer, struct keel_rdm, av_observer);
	struct keel_peer *peer = keel_peer_find(rdm, name, false);

	keel_peer_cache_forget(&rdm->by_addr, index);
	if (peer)
		peer->link.addr = keel_addr_table_find(&rdm->ep.av->table, name);
}

union keel_addr keel_peer_addr(const struct keel_peer *peer)
{
	union keel_addr addr = peer->rdm->addr;

	keel_addr_rename(&addr, &peer->name);
	return addr;
}

struct keel_addr_text keel_peer_text(const struct keel_peer *peer)
{
	union keel_addr addr = keel_peer_addr(peer);

	return keel_addr_text(&addr);
}

bool keel_peer_is_self(const struct keel_peer *peer)
{
	struct keel_name own = keel_addr_name(&peer->rdm->addr);

	return !keel_name_compare(&own, &peer->name);
}
