/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_EP_RDM: a listener on each rail, one protocol engine, and the peers that it talks to. */
#ifndef KEEL_RDM_EP_H
#define KEEL_RDM_EP_H

#include "core/exit.h"
#include "core/hmem_calls.h"
#include "core/peer_cache.h"
#include "proto/engine.h"
#include "transport/shm/listener.h"

struct keel_peer;
struct keel_rdm;

/* Where the endpoint listens on one rail. rdm/listener.c owns it. */
struct keel_rdm_listener {
	struct keel_rdm *rdm;
	struct keel_rail rail;
	/* NULL once its adapter has failed. Only context 0 listens; the others just connect from
	 * it. */
	struct keel_cm_id *cm_id;
	struct keel_name name; /* at which peers find the endpoint */
};

/* rdm/peer_table.c owns it. */
struct keel_peer_table {
	struct keel_peer_cache by_addr;		/* of struct keel_peer; empty before fi_enable() */
	struct keel_peer_cache entries_by_addr; /* of struct keel_peer_entry */
	/* For handles with a receive context above 0: a cache of peers for each. Or NULL. */
	struct keel_peer_cache *by_context;
	fi_addr_t index_mask;	  /* the AV's, once an entry is cached */
	struct keel_hash by_name; /* every entry */
	struct keel_list list;	  /* every peer */
	struct keel_list dormant; /* the entries that have no peer */
	size_t dormant_count;
	struct keel_av_observer av_observer;
	struct keel_timer sweep; /* rdm/sweep.c has its callback */
};

/* The lanes that this endpoint has opened, to all peers. rdm/lane.c owns it. */
struct keel_lane_totals {
	size_t open, connecting;
	uint32_t last_epoch;
	unsigned int warned; /* a bit for each listener, until a lane works there again */
};

struct keel_rdm_shm {
	bool is_permitted; /* by the setting and the option */
	struct keel_shm_listener
		listener;	/* rdm/listener.c; shared memory is used while it is open */
	uint64_t errors_logged; /* rdm/local.c */
};

/* The contexts of a scalable endpoint, for its listeners. The first context's lock covers this. */
struct keel_rdm_group {
	struct keel_rdm *first;
	struct keel_rdm *enabled[KEEL_MAX_CONTEXTS];
	size_t count, rx_count;
	struct fid *fid; /* which its events name */
};

struct keel_rdm {
	struct keel_ep ep;
	struct keel_peer_table peers;
	struct keel_engine engine;
	struct keel_hash hosts;				    /* rdm/hosts.h */
	struct keel_rdm_listener listeners[KEEL_MAX_RAILS]; /* the first is at `addr` */
	size_t listener_count;
	struct keel_rdm_shm shm;
	struct keel_lane_totals lanes;
	union keel_addr addr;
	struct keel_name name;	      /* of `addr` */
	struct keel_rdm_group *group; /* NULL on a plain endpoint */
	uint8_t context;
	uint64_t random;      /* the state from which session ids and jitter are drawn */
	uint32_t incarnation; /* tells this endpoint from an earlier one at the same address */
	struct fi_keel_peer_totals totals; /* each is counted by the module that sees the event */
	struct keel_exit_hook exit_hook;
	struct keel_hmem_guard guard;
	bool destroying; /* so no connection is made any more */
};

/* The caller holds no lock. */
static inline void keel_rdm_group_set(struct keel_rdm_group *group, uint8_t context,
				      struct keel_rdm *rdm)
{
	keel_worker_lock_slow(group->first->ep.worker);
	group->enabled[context] = rdm;
	keel_worker_unlock_slow(group->first->ep.worker);
}

static inline bool keel_rdm_is(const struct keel_rdm *rdm, const struct keel_name *name,
			       uint8_t context)
{
	return rdm->context == context && !keel_name_compare(&rdm->name, name);
}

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

static inline struct keel_admission *keel_rdm_admission(const struct keel_rdm *rdm)
{
	return &rdm->ep.worker->admission;
}

static inline void keel_rdm_run_tasks(struct keel_rdm *rdm)
{
	keel_poller_run_tasks(&rdm->ep.worker->poller);
}

#endif
