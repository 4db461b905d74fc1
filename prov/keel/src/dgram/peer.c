/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/peer.h"

#include <stdlib.h>

#include "nic/cause.h"
#include "util/clock.h"
#include "util/log.h"

#define FIRST_FRESH_FOR KEEL_SECOND
#define MOST_DOUBLINGS 3
#define LONGEST_ATTEMPT (2 * KEEL_SECOND)
#define LONGEST_RESOLUTION (8 * KEEL_SECOND)
/* How long to retry a refusal: a listener is briefly absent while it starts or rebinds. */
#define REFUSAL_LIMIT (2 * KEEL_SECOND)
#define FIRST_BACKOFF (KEEL_MILLISECOND / 2)
#define LONGEST_BACKOFF (200 * KEEL_MILLISECOND)

static void set_state(struct keel_dgram_peer *peer, enum keel_route_state state, uint64_t duration)
{
	peer->state = state;
	keel_timer_start(&peer->timer, &peer->dgram->ep.worker->reactor, duration);
}

static void mark_stale(struct keel_dgram_peer *peer)
{
	peer->state = KEEL_ROUTE_STALE;
	keel_timer_stop(&peer->timer);
}

/* It ends on a whole second, when the process's other timers wake the thread anyway. */
static void mark_fresh(struct keel_dgram_peer *peer)
{
	uint64_t span = keel_max(FIRST_FRESH_FOR << keel_min(peer->renewals, MOST_DOUBLINGS),
				 peer->dgram->peers.by_name.count * KEEL_SECOND /
					 peer->dgram->transport->renewals_per_second);
	uint64_t now = keel_now();

	set_state(peer, KEEL_ROUTE_FRESH,
		  keel_round_up(now + span - KEEL_SECOND / 2, KEEL_SECOND) - now);
}

/* Attempts start on the control thread, so that a send makes no call to rdma_cm or rtnetlink. */
void keel_dgram_peer_resolve(struct keel_dgram_peer *peer)
{
	peer->resolve_start = keel_now();
	peer->attempts = 0;
	set_state(peer, KEEL_ROUTE_BACKOFF, 0);
}

void keel_dgram_peer_resolved(struct keel_dgram_peer *peer)
{
	peer->routed = true;
	peer->logged_cause = KEEL_CAUSE_NONE;
	mark_fresh(peer);
	peer->dgram->peers.route_done(peer, KEEL_CAUSE_NONE);
}

void keel_dgram_peer_unroute(struct keel_dgram_peer *peer)
{
	peer->routed = false;
	peer->renewals = 0;
	peer->dgram->transport->drop_route(peer);
	if (peer->state == KEEL_ROUTE_FRESH)
		mark_stale(peer);
}

static bool is_final(int cause)
{
	return cause == KEEL_CAUSE_CSUM_MISMATCH || cause == KEEL_CAUSE_VERSION ||
	       cause == KEEL_CAUSE_FOREIGN || cause == KEEL_CAUSE_PROTOCOL;
}

static bool is_worth_another_attempt(const struct keel_dgram_peer *peer, int cause)
{
	uint64_t limit = cause == KEEL_CAUSE_NO_LISTENER ? REFUSAL_LIMIT : LONGEST_RESOLUTION;

	return !is_final(cause) && !keel_list_empty(&peer->waiting) &&
	       keel_now() - peer->resolve_start <
		       keel_min(limit, peer->dgram->ep.domain->settings.peer_timeout);
}

void keel_dgram_peer_unresolved(struct keel_dgram_peer *peer, int cause)
{
	keel_cm_id_suspect_path(NULL, cause);
	peer->renewals = 0;
	if (is_final(cause) || cause == KEEL_CAUSE_NO_LISTENER)
		keel_dgram_peer_unroute(peer);
	/* A missing reply does not prove that an existing route is wrong. */
	if (peer->routed) {
		mark_fresh(peer);
	} else if (is_worth_another_attempt(peer, cause)) {
		set_state(peer, KEEL_ROUTE_BACKOFF,
			  keel_min(FIRST_BACKOFF << keel_min(peer->attempts, 16), LONGEST_BACKOFF));
	} else {
		mark_stale(peer);
		if (cause != peer->logged_cause && !keel_list_empty(&peer->waiting)) {
			peer->logged_cause = cause;
			keel_warn(EP_DATA, "datagrams for %s fail: %s",
				  keel_addr_text(&peer->addr).text, keel_cause_text(cause));
		}
		peer->dgram->peers.route_done(peer, cause);
	}
}

static void handle_timer(struct keel_timer *timer)
{
	struct keel_dgram_peer *peer = keel_container_of(timer, struct keel_dgram_peer, timer);

	if (peer->state == KEEL_ROUTE_BACKOFF) {
		peer->attempts++;
		set_state(peer, KEEL_ROUTE_RESOLVING, LONGEST_ATTEMPT);
		peer->dgram->transport->resolve(peer);
	} else if (peer->state == KEEL_ROUTE_RESOLVING) {
		peer->dgram->transport->cancel_resolve(peer);
		keel_dgram_peer_unresolved(peer, KEEL_CAUSE_NO_ANSWER);
	} else {
		mark_stale(peer);
	}
}

struct keel_dgram_peer *keel_dgram_peer_get(struct keel_dgram *dgram, const struct keel_name *name)
{
	struct keel_list *chain = keel_hash_chain(&dgram->peers.by_name, keel_name_hash(name));
	struct keel_dgram_peer *peer;

	keel_list_for_each(peer, chain, by_name.chain) {
		struct keel_name its = keel_addr_name(&peer->addr);

		if (!keel_name_compare(&its, name))
			return peer;
	}
	peer = calloc(1, dgram->transport->peer_size);
	if (!peer)
		return NULL;
	peer->dgram = dgram;
	peer->addr = dgram->local.addr;
	keel_addr_rename(&peer->addr, name);
	keel_list_init(&peer->waiting);
	keel_timer_init(&peer->timer, handle_timer);
	keel_hash_insert(&dgram->peers.by_name, &peer->by_name, keel_name_hash(name));
	keel_av_add_interest(dgram->ep.av, &peer->av_interest, &dgram->peers.av_observer, name);
	keel_list_append(&dgram->peers.all, &peer->node);
	return peer;
}

int keel_dgram_peer_lookup(struct keel_dgram *dgram, fi_addr_t addr, struct keel_dgram_peer **peer)
{
	union keel_addr found;
	struct keel_name name;

	*peer = keel_peer_cache_get(&dgram->peers.by_addr, addr);
	if (likely(*peer))
		return 0;
	if (!keel_av_resolve(dgram->ep.av, addr, &found))
		return -FI_EINVAL;
	name = keel_addr_name(&found);
	*peer = keel_dgram_peer_get(dgram, &name);
	if (!*peer)
		return -FI_ENOMEM;
	keel_peer_cache_put(&dgram->peers.by_addr, addr, *peer);
	return 0;
}

static void note_av_change(struct keel_av_observer *observer, fi_addr_t index,
			   const struct keel_name *name)
{
	keel_peer_cache_forget(
		&keel_container_of(observer, struct keel_dgram_peers, av_observer)->by_addr, index);
}

int keel_dgram_peers_init(struct keel_dgram *dgram, keel_dgram_route_fn *route_done)
{
	dgram->peers.route_done = route_done;
	dgram->peers.av_observer.changed = note_av_change;
	keel_list_init(&dgram->peers.av_observer.node);
	keel_list_init(&dgram->peers.all);
	return keel_hash_init(&dgram->peers.by_name);
}

void keel_dgram_peers_cancel(struct keel_dgram *dgram, int cause)
{
	struct keel_dgram_peer *peer;

	keel_list_for_each(peer, &dgram->peers.all, node) {
		dgram->transport->cancel_resolve(peer);
		keel_dgram_peer_unroute(peer);
		mark_stale(peer);
		dgram->peers.route_done(peer, cause);
	}
}

void keel_dgram_peers_destroy(struct keel_dgram *dgram)
{
	struct keel_dgram_peer *peer, *next;

	keel_list_for_each_safe(peer, next, &dgram->peers.all, node) {
		keel_av_remove_interest(dgram->ep.av, &peer->av_interest);
		free(peer);
	}
	keel_hash_destroy(&dgram->peers.by_name);
	keel_hash_destroy(&dgram->peers.by_qp_num);
	keel_peer_cache_destroy(&dgram->peers.by_addr);
}
