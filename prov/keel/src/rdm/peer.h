/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The endpoints that an RDM endpoint talks to, by name and by fi_addr_t. A peer is made when it is
 * first used or first heard from, whether or not it is in the AV. Callers are inside the gate.
 */
#ifndef KEEL_RDM_PEER_H
#define KEEL_RDM_PEER_H

#include "nic/cause.h"
#include "rdm/news.h"
#include "rdm/outage.h"
#include "rdm/patrol.h"
#include "rdm/scout.h"

enum keel_peer_state {
	KEEL_PEER_IDLE,	      /* no QP, and no need of one */
	KEEL_PEER_WAITING,    /* no QP; the timer starts the next attempt */
	KEEL_PEER_CONNECTING, /* our request is out */
	KEEL_PEER_ACCEPTING,  /* we have answered the peer's */
	KEEL_PEER_UP,
	KEEL_PEER_STOPPING, /* the QP is being retired */
};

struct keel_peer {
	struct keel_link link;
	struct keel_rdm *rdm;
	struct keel_hash_node by_name;
	struct keel_list node;
	struct keel_name name;
	bool mirror; /* the accepting end of the endpoint's link to itself */

	enum keel_peer_state state;
	struct keel_cm_id *cm_id;
	struct keel_path path;	    /* of the connection, or of the next attempt */
	struct keel_cm_id *request; /* it is answered when the old QP is gone */
	struct keel_path request_path;
	struct keel_terms terms; /* of the request that was answered */
	struct keel_timer timer;
	uint64_t session, its_session;
	uint32_t incarnation; /* its last, or 0 */
	uint32_t epoch;
	bool heard;  /* a message has come on the connection that is being accepted */
	bool sought; /* it is to be connected, or found to have failed, even with no work for it */
	bool in_trouble;  /* as is to be told once the QP is gone, unless a goodbye turns up */
	bool knows_doors; /* this session has told it of ours */
	int fatal_cause;  /* ends the session when the QP is gone */
	int gone_cause;	  /* why it was last given up; 0 once it is back */

	size_t spare_door_count;
	struct keel_name spare_doors[KEEL_MAX_RAILS - 1];
	struct keel_outage outage;
	struct keel_scout scout;
	struct keel_pulse pulse;
	struct keel_news news;
};

struct keel_peer *keel_peer_find(const struct keel_rdm *rdm, const struct keel_name *name,
				 bool mirror);
/* Makes the peer if there is none yet. NULL without memory. */
struct keel_peer *keel_peer_get(struct keel_rdm *rdm, const struct keel_name *name, bool mirror);
/* The same for a handle. Returns 0, -FI_EINVAL or -FI_ENOMEM. */
int keel_peer_resolve(struct keel_rdm *rdm, fi_addr_t addr, struct keel_peer **peer);
/* No message that waits, no receive and no handle may lead to it. */
void keel_peer_destroy(struct keel_peer *peer);

void keel_peer_note_av_change(struct keel_av_observer *observer, fi_addr_t index,
			      const struct keel_name *name);

union keel_addr keel_peer_addr(const struct keel_peer *peer);
struct keel_addr_text keel_peer_text(const struct keel_peer *peer);
bool keel_peer_is_self(const struct keel_peer *peer);

static inline bool keel_peer_has_failed(const struct keel_peer *peer)
{
	return peer->gone_cause && peer->gone_cause != KEEL_CAUSE_PEER_CLOSED;
}

static inline struct keel_peer *keel_peer_cached(const struct keel_rdm *rdm, fi_addr_t addr)
{
	return keel_peer_cache_get(&rdm->by_addr, addr);
}

#endif
