/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint that an RDM endpoint talks to. Each part belongs to the module of the same name, and
 * the others only read it. Callers hold the worker's lock.
 *
 * Its entry in the table is small, and lasts for as long as anything names the peer. The rest is
 * freed while the peer has no connection and no work, and the entry is then dormant.
 */
#ifndef KEEL_RDM_PEER_H
#define KEEL_RDM_PEER_H

#include "nic/cause.h"
#include "proto/keepalive.h"
#include "rdm/cm.h"
#include "rdm/hosts.h"
#include "rdm/local.h"
#include "rdm/parking.h"
#include "rdm/path_probe.h"
#include "rdm/peer_event.h"
#include "rdm/reconnect.h"
#include "rdm/session.h"

/* What a peer is made again from. rdm/cm.c owns it. */
struct keel_saved_peer {
	bool valid;
	bool parked;
	uint32_t epoch;
	struct keel_remote_state remote;
	struct keel_path path;
	struct keel_first_path first;
	struct keel_peer_event peer_event;
};

/* rdm/peer_table.c owns it. */
struct keel_peer_entry {
	struct keel_source source;
	/* The entry whose source its messages have: this one, or that of the peer's context 0. */
	struct keel_peer_entry *origin;
	struct keel_session session;
	struct keel_peer *peer; /* NULL while it is dormant */
	struct keel_hash_node by_name;
	struct keel_av_interest av_interest;
	struct keel_list dormant_node;
	struct keel_name name;
	uint8_t context, role;
	uint8_t dependents; /* other entries that have it as their origin */
	bool is_in_av;
	struct keel_host *host; /* rdm/path.c; NULL until the peer has sent RAILS */
	uint64_t visit_due;	/* rdm/sweep.c */
	struct keel_saved_peer saved;
};

struct keel_peer {
	struct keel_remote remote;
	struct keel_rdm *rdm;
	struct keel_peer_entry *entry;
	struct keel_session *session; /* the entry's */
	struct keel_list node;
	struct keel_name name;
	uint8_t context; /* of a scalable endpoint, each of which is a peer of its own */
	uint8_t role;	 /* enum keel_role */
	/* Its companion, or the peer whose companion it is, while both are awake; or NULL. */
	struct keel_peer *sibling;
	fi_addr_t cached_as; /* one address at most, so that freeing the peer needs no search */

	struct keel_cm cm;
	struct keel_local local;
	struct keel_reconnect reconnect;
	struct keel_parking parking;
	struct keel_first_path first;	     /* rdm/path.h */
	struct keel_spare_names spare_names; /* rdm/path.h */
	struct keel_path_probe path_probe;
	struct keel_keepalive keepalive; /* rdm/sweep.c */
	struct keel_peer_event peer_event;
	struct keel_lanes *lanes; /* rdm/lanes.h; NULL until there is one */
};

/* The only record of how far the connection is. */
static inline enum keel_channel_state keel_peer_state(const struct keel_peer *peer)
{
	return peer->remote.link.primary.state;
}

static inline uint64_t keel_peer_now(const struct keel_peer *peer)
{
	return keel_reactor_now(&peer->rdm->ep.worker->reactor);
}

static inline bool keel_peer_is_up(const struct keel_peer *peer)
{
	return keel_link_is_up(&peer->remote.link);
}

/* It has no QP, and no attempt is planned. */
static inline bool keel_peer_is_idle(const struct keel_peer *peer)
{
	return keel_peer_state(peer) == KEEL_CHANNEL_CLOSED &&
	       !keel_timer_running(&peer->cm.timer) && !keel_turn_is_waiting(&peer->cm.turn);
}

static inline bool keel_peer_has_failed(const struct keel_peer *peer)
{
	return keel_session_has_failed(peer->session);
}

static inline bool keel_peer_is_shm(const struct keel_peer *peer)
{
	return keel_link_is_shm(&peer->remote.link);
}

static inline bool keel_peer_is_companion(const struct keel_peer *peer)
{
	return peer->role & KEEL_ROLE_COMPANION;
}

static inline bool keel_peer_is_self(const struct keel_peer *peer)
{
	return keel_rdm_is(peer->rdm, &peer->name, peer->context);
}

static inline union keel_addr keel_peer_addr(const struct keel_peer *peer)
{
	union keel_addr addr = peer->rdm->addr;

	keel_addr_rename(&addr, &peer->name);
	return addr;
}

static inline struct keel_addr_text keel_peer_text(const struct keel_peer *peer)
{
	union keel_addr addr = keel_peer_addr(peer);

	return keel_addr_text(&addr);
}

#endif
