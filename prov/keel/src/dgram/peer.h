/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The peers of a datagram endpoint, and keeping the way to each. A route is found on first use,
 * while the sends wait. Nothing tells a sender that a peer has restarted or moved, so a route that
 * is in use is checked again about once a second, while the sends go on.
 */
#ifndef KEEL_DGRAM_PEER_H
#define KEEL_DGRAM_PEER_H

#include "dgram/ep.h"

enum keel_route_state {
	KEEL_ROUTE_STALE,     /* or there is none: the next send starts a search */
	KEEL_ROUTE_RESOLVING, /* an attempt is under way */
	KEEL_ROUTE_BACKOFF,   /* between two attempts */
	KEEL_ROUTE_FRESH,
};

struct keel_dgram_peer {
	struct keel_dgram *dgram;
	enum keel_route_state state;
	bool routed;
	/* The route, which the transport fills in. */
	struct ibv_ah *ah;
	uint32_t qp_num, qkey;
	struct keel_frame_end end;
	size_t max_payload;

	struct keel_list waiting; /* sends, while it is not routed */
	union keel_addr addr;
	struct keel_hash_node by_name;
	struct keel_list node;
	struct keel_timer timer;
	uint64_t resolve_start;
	unsigned int attempts;
	int logged_cause;
};

/* Success or not, keel_dgram_peers_destroy() is due. */
int keel_dgram_peers_init(struct keel_dgram *dgram);
void keel_dgram_peers_destroy(struct keel_dgram *dgram);
/* Ends every search, and the sends that wait. */
void keel_dgram_peers_cancel(struct keel_dgram *dgram, int cause);

/* Makes the peer if there is none yet. NULL without memory. */
struct keel_dgram_peer *keel_dgram_peer_get(struct keel_dgram *dgram, const struct keel_name *name);
/* The same for a handle. Returns 0, -FI_EINVAL or -FI_ENOMEM. */
int keel_dgram_peer_lookup(struct keel_dgram *dgram, fi_addr_t addr, struct keel_dgram_peer **peer);

/* For a peer that is in doubt. */
void keel_dgram_peer_resolve(struct keel_dgram_peer *peer);
/* For the transport: how an attempt has ended. */
void keel_dgram_peer_resolved(struct keel_dgram_peer *peer);
void keel_dgram_peer_unresolved(struct keel_dgram_peer *peer, int cause);
/* For the transport: the route is known to be wrong. */
void keel_dgram_peer_unroute(struct keel_dgram_peer *peer);

#endif
