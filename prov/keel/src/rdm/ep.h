/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_EP_RDM: a listener on each rail, one protocol engine, and the peers that it talks to. */
#ifndef KEEL_RDM_EP_H
#define KEEL_RDM_EP_H

#include "core/kind.h"
#include "core/peer_cache.h"
#include "proto/engine.h"

struct keel_peer;
struct keel_rdm;

/* Where the endpoint listens on one rail. */
struct keel_door {
	struct keel_rdm *rdm;
	struct keel_rail rail;
	struct keel_cm_id *listener; /* NULL once its adapter has failed */
};

struct keel_rdm {
	struct keel_ep ep;
	struct keel_peer_cache by_addr; /* it is empty before fi_enable() */
	struct keel_engine engine;

	struct keel_hash by_name;
	struct keel_list peers;
	struct keel_av_observer av_observer;
	struct keel_door doors[KEEL_MAX_RAILS]; /* the first is at `addr` */
	size_t door_count;
	union keel_addr addr;
	uint64_t random; /* the state from which session names and jitter are drawn */
	uint32_t incarnation;
	struct keel_timer patrol;
	struct fi_keel_peer_totals totals;
	bool closing;
};

extern const struct keel_kind keel_rdm_kind;

static inline struct keel_rdm *keel_rdm_of(struct keel_ep *ep)
{
	return keel_container_of(ep, struct keel_rdm, ep);
}

static inline uint64_t keel_rdm_random(struct keel_rdm *rdm)
{
	uint64_t mixed = keel_hash_mix(++rdm->random);

	return keel_hash_mix(mixed ^ mixed >> 32);
}

/* From half of `span` up to all of it, so that the ranks of a job do not act in step. */
static inline uint64_t keel_rdm_jitter(struct keel_rdm *rdm, uint64_t span)
{
	return span - keel_rdm_random(rdm) % (span / 2 + 1);
}

#endif
