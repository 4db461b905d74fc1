/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/peer_table.h"

#include <stdlib.h>

#include "util/lines.h"

/* A peer that a receive waits for usually connects by itself. */
enum {
	SWEEPS_BEFORE_FIRST_CONTACT = 5
};

static void start_sweep(struct keel_rdm *rdm)
{
	if (!keel_timer_running(&rdm->peers.sweep))
		keel_timer_start(&rdm->peers.sweep, &rdm->ep.domain->reactor,
				 keel_keepalive_interval(rdm->ep.domain));
}

static void look_up_addr(struct keel_peer *peer)
{
	peer->remote.own_source.addr = keel_addr_table_find(&peer->rdm->ep.av->table, &peer->name);
}

struct keel_peer *keel_peer_find(const struct keel_rdm *rdm, const struct keel_name *name,
				 bool loopback)
{
	struct keel_list *chain = keel_hash_chain(&rdm->peers.by_name, keel_name_hash(name));
	struct keel_peer *peer;

	keel_list_for_each(peer, chain, by_name.chain) {
		if (peer->loopback == loopback && !keel_name_compare(&peer->name, name))
			return peer;
	}
	return NULL;
}

/* With `self`, it is the accepting end of that peer's link. */
static struct keel_peer *find_or_create(struct keel_rdm *rdm, const struct keel_name *name,
					struct keel_peer *self)
{
	struct keel_peer *peer = keel_peer_find(rdm, name, self);

	if (peer)
		return peer;
	peer = keel_calloc_lines(sizeof(*peer));
	if (!peer)
		return NULL;
	peer->rdm = rdm;
	peer->name = *name;
	peer->loopback = self;
	keel_cm_init(peer, self ? &self->remote : NULL);
	look_up_addr(peer);
	keel_hash_insert(&rdm->peers.by_name, &peer->by_name, keel_name_hash(name));
	keel_av_add_interest(rdm->ep.av, &peer->av_interest, &rdm->peers.av_observer, name);
	keel_list_append(&rdm->peers.list, &peer->node);
	start_sweep(rdm);
	return peer;
}

struct keel_peer *keel_peer_get(struct keel_rdm *rdm, const struct keel_name *name, bool loopback)
{
	struct keel_peer *peer = find_or_create(rdm, name, NULL);

	return peer && loopback ? find_or_create(rdm, name, peer) : peer;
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
	keel_peer_cache_put(&rdm->peers.by_addr, addr, *peer);
	return 0;
}

static void handle_av_change(struct keel_av_observer *observer, fi_addr_t index,
			     const struct keel_name *name)
{
	struct keel_rdm *rdm = keel_container_of(observer, struct keel_rdm, peers.av_observer);
	struct keel_peer *peer = keel_peer_find(rdm, name, false);

	keel_peer_cache_forget(&rdm->peers.by_addr, index);
	if (peer)
		look_up_addr(peer);
}

static void free_peer(struct keel_peer *peer)
{
	keel_hash_remove(&peer->rdm->peers.by_name, &peer->by_name);
	keel_av_remove_interest(peer->rdm->ep.av, &peer->av_interest);
	keel_list_remove(&peer->node);
	free(peer);
}

/* The peer may rely on a live session's sequence numbers. The AV keeps one that was given up. */
static bool can_be_freed(const struct keel_peer *peer)
{
	const struct keel_source *source = peer->remote.source;

	return keel_peer_is_idle(peer) && (!peer->session.peer_id || peer->session.gone_cause) &&
	       source->addr == FI_ADDR_NOTAVAIL && !source->unexpected_bytes &&
	       !keel_remote_has_work(&peer->remote);
}

/* `named`: a receive names the peer. `all_awaited`: one counts for all. */
static void check_alive(struct keel_peer *peer, bool named, bool all_awaited)
{
	struct keel_keepalive *keepalive = &peer->keepalive;
	struct keel_rdm *rdm = peer->rdm;

	if (keel_peer_is_up(peer) && !peer->cm.fatal_cause)
		rdm->totals.probes +=
			keel_keepalive_check(keepalive, &peer->remote, named || all_awaited);
	else if (!named || !keel_peer_is_idle(peer))
		keepalive->idle_since = 0;
	else if (!peer->session.gone_cause &&
		 keel_keepalive_idle_time(keepalive, &peer->remote) >=
			 SWEEPS_BEFORE_FIRST_CONTACT * keel_keepalive_interval(rdm->ep.domain))
		keel_cm_want_connection(peer);
}

static void sweep(struct keel_timer *timer)
{
	struct keel_rdm *rdm = keel_container_of(timer, struct keel_rdm, peers.sweep);
	/* Most programs always have a receive for any source, so it counts only if subscribed. */
	bool all_awaited = keel_recv_awaits_any(&rdm->engine) &&
			   keel_peer_event_is_wanted(rdm, FI_KEEL_PEER_FAILED);
	struct keel_peer *peer, *next;

	keel_list_for_each_safe(peer, next, &rdm->peers.list, node) {
		bool named = keel_source_is_awaited(peer->remote.source);

		if (keel_peer_is_self(peer))
			continue;
		if (named || !can_be_freed(peer)) {
			check_alive(peer, named, all_awaited);
		} else {
			keel_cm_destroy(peer);
			free_peer(peer);
		}
	}
	keel_engine_trim(&rdm->engine);
	keel_rc_close_idle_ifaces(&rdm->engine.links.rc);
	keel_rdm_run_tasks(rdm);
	if (!keel_list_empty(&rdm->peers.list))
		start_sweep(rdm);
}

int keel_peer_table_init(struct keel_rdm *rdm)
{
	struct keel_peer_table *peers = &rdm->peers;

	keel_list_init(&peers->list);
	keel_list_init(&peers->av_observer.node);
	peers->av_observer.changed = handle_av_change;
	keel_timer_init(&peers->sweep, sweep);
	return keel_hash_init(&peers->by_name);
}

void keel_peer_table_destroy(struct keel_rdm *rdm)
{
	struct keel_peer_table *peers = &rdm->peers;
	struct keel_peer *peer, *next;

	keel_timer_stop(&peers->sweep);
	/* In two passes: destroying a QP polls, and a completion may still name any peer. */
	keel_list_for_each(peer, &peers->list, node)
		keel_cm_destroy(peer);
	keel_list_for_each_safe(peer, next, &peers->list, node)
		free_peer(peer);
	keel_hash_destroy(&peers->by_name);
	keel_peer_cache_destroy(&peers->by_addr);
}
