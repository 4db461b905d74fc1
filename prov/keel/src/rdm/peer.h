/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint that an RDM endpoint talks to. Each part belongs to the module of the same name, and
 * the others only read it. Callers hold the domain's lock.
 */
#ifndef KEEL_RDM_PEER_H
#define KEEL_RDM_PEER_H

#include "nic/cause.h"
#include "proto/keepalive.h"
#include "rdm/cm.h"
#include "rdm/path_probe.h"
#include "rdm/peer_event.h"
#include "rdm/reconnect.h"
#include "rdm/session.h"

struct keel_peer {
	struct keel_remote remote;
	struct keel_rdm *rdm;
	struct keel_hash_node by_name;
	struct keel_av_interest av_interest;
	struct keel_list node;
	struct keel_name name;
	bool loopback; /* the accepting end of the endpoint's link to itself */

	struct keel_cm cm;
	struct keel_session session;
	struct keel_reconnect reconnect;
	struct keel_spare_names spare_names; /* rdm/path.h */
	struct keel_path_probe path_probe;
	struct keel_keepalive keepalive; /* rdm/peer_table.c */
	struct keel_peer_event peer_event;
};

/* The only record of how far the connection is. */
static inline enum keel_channel_state keel_peer_state(const struct keel_peer *peer)
{
	return peer->remote.link.primary.state;
}

static inline uint64_t keel_peer_now(const struct keel_peer *peer)
{
	return keel_reactor_now(&peer->rdm->ep.domain->reactor);
}

static inline bool keel_peer_is_up(const struct keel_peer *peer)
{
	return keel_link_is_up(&peer->remote.link);
}

/* It has no QP, and no attempt is planned. */
static inline bool keel_peer_is_idle(const struct keel_peer *peer)
{
	return keel_peer_state(peer) == KEEL_CHANNEL_CLOSED && !keel_timer_running(&peer->cm.timer);
}

static inline bool keel_peer_has_failed(const struct keel_peer *peer)
{
	return peer->session.gone_cause && peer->session.gone_cause != KEEL_CAUSE_PEER_CLOSED;
}

static inline bool keel_peer_is_self(const struct keel_peer *peer)
{
	return !keel_name_compare(&peer->rdm->name, &peer->name);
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
