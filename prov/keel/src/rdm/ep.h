/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_EP_RDM: one listener, one protocol engine, and a peer for each endpoint that it talks to. */
#ifndef KEEL_RDM_EP_H
#define KEEL_RDM_EP_H

#include "core/kind.h"
#include "core/peer_cache.h"
#include "proto/engine.h"

struct keel_peer;

struct keel_rdm {
	struct keel_ep ep;
	struct keel_peer_cache by_addr; /* it is empty before fi_enable() */
	struct keel_engine engine;

	struct keel_hash by_name;
	struct keel_list peers;
	struct keel_av_observer av_observer;
	struct keel_conn *listener;
	union keel_addr addr;
	uint64_t random; /* the state from which session names and jitter are drawn */
	bool closing;
};

extern const struct keel_kind keel_rdm_kind;

static inline struct keel_rdm *keel_rdm_of(struct keel_ep *ep)
{
	return keel_container_of(ep, struct keel_rdm, ep);
}

#endif
