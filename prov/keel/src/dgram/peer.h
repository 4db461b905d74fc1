/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The peers of a datagram endpoint, and their routes. A route is resolved on first use, while the
 * sends wait. Nothing tells a sender that a peer has restarted or moved, so a route in use is
 * resolved again while sends go on, on UD less often as it lasts. Callers hold the worker's lock.
 */
#ifndef KEEL_DGRAM_PEER_H
#define KEEL_DGRAM_PEER_H

#include "dgram/ep.h"

enum keel_route_state {
	KEEL_ROUTE_STALE,     /* old or absent: the next send starts a resolution */
	KEEL_ROUTE_RESOLVING, /* an attempt is under way */
	KEEL_ROUTE_BACKOFF,   /* waiting for the next attempt */
	KEEL_ROUTE_FRESH,
};

/* The transport owns it. */
struct keel_dgram_route {
	struct ibv_ah *ah; /* UD only, as are the next two */
	uint32_t qp_num, qkey;
	struct keel_frame_end end; /* the destination, for the headers */
	size_t max_payload;	   /* that the peer can receive */
};

struct keel_dgram_peer {
	struct keel_dgram *dgram;
	enum keel_route_state state;
	bool routed; /* `route` can be used, even while it is resolved again */
	struct keel_dgram_route route;
	struct keel_list waiting; /* sends that need a route; send.c fills and empties it */
	union keel_addr addr;
	struct keel_hash_node by_name;
	struct keel_av_interest av_interest;
	struct keel_list node;	 /* in `peers.all` */
	struct keel_timer timer; /* ends the present state */
	uint64_t resolve_start;	 /* when the present resolution began */
	unsigned int attempts;	 /* in the present resolution */
	unsigned int renewals;	 /* that cost a request, since the route was last new or in doubt */
	int logged_cause;	 /* the last failure logged, so that it is not repeated */
};

/* Call keel_dgram_peers_destroy() even if this fails. */
int keel_dgram_peers_init(struct keel_dgram *dgram, keel_dgram_route_fn *route_done);
void keel_dgram_peers_destroy(struct keel_dgram *dgram);
/* Cancels every resolution, and fails the sends that wait for one. */
void keel_dgram_peers_cancel(struct keel_dgram *dgram, int cause);

/* Finds or creates a peer. Returns NULL if out of memory. */
struct keel_dgram_peer *keel_dgram_peer_get(struct keel_dgram *dgram, const struct keel_name *name);
/* The same for an fi_addr_t. Returns 0, -FI_EINVAL or -FI_ENOMEM. */
int keel_dgram_peer_lookup(struct keel_dgram *dgram, fi_addr_t addr, struct keel_dgram_peer **peer);

/* Starts to resolve a stale route. */
void keel_dgram_peer_resolve(struct keel_dgram_peer *peer);
/* For the transport: how an attempt has ended. */
void keel_dgram_peer_resolved(struct keel_dgram_peer *peer);
void keel_dgram_peer_unresolved(struct keel_dgram_peer *peer, int cause);
/* For the transport: the route is known to be wrong. */
void keel_dgram_peer_unroute(struct keel_dgram_peer *peer);

#endif
