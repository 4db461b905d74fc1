/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/peer_table.h"

#include <stdlib.h>

#include "rdm/lanes.h"
#include "util/lines.h"
#include "util/log.h"

void keel_peer_table_schedule_sweep(struct keel_rdm *rdm)
{
	if (rdm->peers.by_name.count && !keel_timer_running(&rdm->peers.sweep))
		keel_timer_start_aligned(&rdm->peers.sweep, &rdm->ep.worker->reactor,
					 keel_keepalive_interval(rdm->ep.domain));
}

static void look_up_addr(struct keel_rdm *rdm, struct keel_peer_entry *entry)
{
	entry->is_in_av = keel_av_find_source(rdm->ep.av, &entry->name, &entry->source.addr);
}

static struct keel_peer_entry *find(const struct keel_rdm *rdm, const struct keel_name *name,
				    uint8_t context, uint8_t role)
{
	struct keel_list *chain = keel_hash_chain(&rdm->peers.by_name, keel_name_hash(name));
	struct keel_peer_entry *entry;

	keel_list_for_each(entry, chain, by_name.chain) {
		if (entry->context == context && entry->role == role &&
		    !keel_name_compare(&entry->name, name))
			return entry;
	}
	return NULL;
}

static void enter_dormant(struct keel_peer_table *peers, struct keel_peer_entry *entry)
{
	entry->peer = NULL;
	keel_list_append(&peers->dormant, &entry->dormant_node);
	peers->dormant_count++;
}

static void leave_dormant(struct keel_peer_table *peers, struct keel_peer_entry *entry)
{
	keel_list_remove(&entry->dormant_node);
	peers->dormant_count--;
}

/* `origin` is NULL for an entry that is its own. */
static struct keel_peer_entry *add(struct keel_rdm *rdm, const struct keel_name *name,
				   uint8_t context, uint8_t role, struct keel_peer_entry *origin)
{
	struct keel_peer_entry *entry = keel_calloc_lines(sizeof(*entry));

	if (!entry)
		return NULL;
	entry->origin = origin ? origin : entry;
	entry->origin->dependents += origin != NULL;
	entry->name = *name;
	entry->context = context;
	entry->role = role;
	keel_source_init(&entry->source, &rdm->engine);
	keel_session_init(&entry->session, rdm);
	look_up_addr(rdm, entry);
	keel_hash_insert(&rdm->peers.by_name, &entry->by_name, keel_name_hash(name));
	keel_av_add_interest(rdm->ep.av, &entry->av_interest, &rdm->peers.av_observer, name);
	enter_dormant(&rdm->peers, entry);
	keel_peer_table_schedule_sweep(rdm);
	return entry;
}

/* Messages come from the peer's name, whichever of its contexts or of a link's ends takes them. */
static struct keel_peer_entry *find_or_add(struct keel_rdm *rdm, const struct keel_name *name,
					   uint8_t context, uint8_t role)
{
	struct keel_peer_entry *entry = find(rdm, name, context, role), *origin;

	if (entry)
		return entry;
	if (role == KEEL_ROLE_COMPANION || (!role && !context))
		return add(rdm, name, context, role, NULL);
	origin = find(rdm, name, 0, 0);
	if (!origin)
		origin = add(rdm, name, 0, 0, NULL);
	return origin ? add(rdm, name, context, role, origin) : NULL;
}

static void join_sibling(struct keel_peer *peer)
{
	const struct keel_peer_entry *other =
		find(peer->rdm, &peer->name, peer->context, peer->role ^ KEEL_ROLE_COMPANION);

	peer->sibling = other ? other->peer : NULL;
	if (peer->sibling)
		peer->sibling->sibling = peer;
}

struct keel_peer *keel_peer_wake(struct keel_rdm *rdm, struct keel_peer_entry *entry)
{
	struct keel_peer *peer;

	if (entry->peer)
		return entry->peer;
	peer = keel_calloc_lines(sizeof(*peer));
	if (!peer)
		return NULL;
	peer->rdm = rdm;
	peer->entry = entry;
	peer->session = &entry->session;
	peer->name = entry->name;
	peer->context = entry->context;
	peer->role = entry->role;
	peer->cached_as = FI_ADDR_NOTAVAIL;
	keel_cm_init(peer, &entry->origin->source);
	join_sibling(peer);
	leave_dormant(&rdm->peers, entry);
	keel_list_append(&rdm->peers.list, &peer->node);
	entry->peer = peer;
	return peer;
}

struct keel_peer *keel_peer_get(struct keel_rdm *rdm, const struct keel_name *name, uint8_t context,
				uint8_t role)
{
	struct keel_peer_entry *entry = find_or_add(rdm, name, context, role);

	return entry ? keel_peer_wake(rdm, entry) : NULL;
}

int keel_peer_entry_resolve(struct keel_rdm *rdm, fi_addr_t addr, struct keel_peer_entry **entry)
{
	union keel_addr found;
	struct keel_name name;

	*entry = keel_peer_entry_cached(rdm, addr);
	if (*entry)
		return 0;
	if (!keel_av_resolve(rdm->ep.av, addr, &found))
		return -FI_EINVAL;
	name = keel_addr_name(&found);
	*entry = find_or_add(rdm, &name, 0, 0);
	if (!*entry)
		return -FI_ENOMEM;
	rdm->peers.index_mask = rdm->ep.av->index_mask;
	keel_peer_cache_put(&rdm->peers.entries_by_addr, addr & rdm->peers.index_mask, *entry);
	return 0;
}

static struct keel_peer_cache *cache_of(struct keel_peer_table *peers, uint8_t context)
{
	return context ? &peers->by_context[context] : &peers->by_addr;
}

static void uncache(const struct keel_peer *peer)
{
	struct keel_peer_table *peers = &peer->rdm->peers;

	if (peer->cached_as != FI_ADDR_NOTAVAIL &&
	    keel_peer_cache_get(cache_of(peers, peer->context), peer->cached_as) == peer)
		keel_peer_cache_forget(cache_of(peers, peer->context), peer->cached_as);
}

int keel_peer_resolve(struct keel_rdm *rdm, fi_addr_t addr, struct keel_peer **peer)
{
	unsigned int context = keel_av_context_of(rdm->ep.av, addr);
	struct keel_peer_table *peers = &rdm->peers;
	struct keel_peer_entry *entry;
	int ret = keel_peer_entry_resolve(rdm, addr, &entry);

	if (ret)
		return ret;
	if (context >= KEEL_MAX_CONTEXTS) {
		keel_warn(EP_DATA, "no endpoint has the receive context %u; the most is %d",
			  context, KEEL_MAX_CONTEXTS - 1);
		return -FI_EINVAL;
	}
	if (context && !peers->by_context)
		peers->by_context = calloc(KEEL_MAX_CONTEXTS, sizeof(*peers->by_context));
	if (context && !peers->by_context)
		return -FI_ENOMEM;
	*peer = context ? keel_peer_get(rdm, &entry->name, context, 0) : keel_peer_wake(rdm, entry);
	if (!*peer)
		return -FI_ENOMEM;

	uncache(*peer);
	(*peer)->cached_as = addr & peers->index_mask;
	keel_peer_cache_put(cache_of(peers, context), (*peer)->cached_as, *peer);
	return 0;
}

static void handle_av_change(struct keel_av_observer *observer, fi_addr_t index,
			     const struct keel_name *name)
{
	struct keel_rdm *rdm = keel_container_of(observer, struct keel_rdm, peers.av_observer);
	struct keel_list *chain = keel_hash_chain(&rdm->peers.by_name, keel_name_hash(name));
	struct keel_peer_entry *entry;

	keel_peer_cache_forget(&rdm->peers.entries_by_addr, index);
	keel_list_for_each(entry, chain, by_name.chain) {
		if (keel_name_compare(&entry->name, name))
			continue;
		look_up_addr(rdm, entry);
		if (!entry->peer || (entry->role & KEEL_ROLE_LOOPBACK))
			continue;
		uncache(entry->peer);
		keel_parking_want(entry->peer, !entry->is_in_av);
	}
	keel_rdm_run_tasks(rdm);
}

static void destroy(struct keel_peer *peer)
{
	keel_cm_destroy(peer);
	keel_lanes_destroy(peer);
}

static void free_destroyed(struct keel_peer *peer)
{
	if (peer->sibling)
		peer->sibling->sibling = NULL;
	keel_lanes_free(peer);
	uncache(peer);
	keel_list_remove(&peer->node);
	enter_dormant(&peer->rdm->peers, peer->entry);
	free(peer);
}

void keel_peer_free(struct keel_peer *peer)
{
	destroy(peer);
	free_destroyed(peer);
}

void keel_peer_entry_free(struct keel_rdm *rdm, struct keel_peer_entry *entry)
{
	if (entry->peer)
		keel_peer_free(entry->peer);
	leave_dormant(&rdm->peers, entry);
	keel_hash_remove(&rdm->peers.by_name, &entry->by_name);
	keel_av_remove_interest(rdm->ep.av, &entry->av_interest);
	keel_hosts_put(&rdm->hosts, entry->host);
	entry->origin->dependents -= entry->origin != entry;
	free(entry);
}

int keel_peer_table_init(struct keel_rdm *rdm, void (*sweep)(struct keel_timer *timer))
{
	struct keel_peer_table *peers = &rdm->peers;

	keel_list_init(&peers->list);
	keel_list_init(&peers->dormant);
	keel_list_init(&peers->av_observer.node);
	peers->av_observer.changed = handle_av_change;
	keel_timer_init(&peers->sweep, sweep);
	return keel_hash_init(&peers->by_name) || keel_hash_init(&rdm->hosts) ? -FI_ENOMEM : 0;
}

void keel_peer_table_destroy(struct keel_rdm *rdm)
{
	struct keel_peer_table *peers = &rdm->peers;
	struct keel_peer_entry *entry, *next_entry;
	struct keel_peer *peer, *next;

	keel_timer_stop(&peers->sweep);
	/* In two passes: destroying a QP polls, and a completion may still name any peer. */
	keel_list_for_each(peer, &peers->list, node)
		destroy(peer);
	keel_list_for_each_safe(peer, next, &peers->list, node)
		free_destroyed(peer);
	while (!keel_list_empty(&peers->dormant)) {
		keel_list_for_each_safe(entry, next_entry, &peers->dormant, dormant_node) {
			if (!entry->dependents)
				keel_peer_entry_free(rdm, entry);
		}
	}
	for (size_t i = 0; peers->by_context && i < KEEL_MAX_CONTEXTS; i++)
		keel_peer_cache_destroy(&peers->by_context[i]);
	free(peers->by_context);
	keel_hash_destroy(&peers->by_name);
	keel_hash_destroy(&rdm->hosts);
	keel_peer_cache_destroy(&peers->by_addr);
	keel_peer_cache_destroy(&peers->entries_by_addr);
}
