/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A worker is one lock and all that it covers: a poller, timers, registrations, and the endpoints
 * that use them. A domain has a default one, and one for each further context index of its scalable
 * endpoints. They last until the domain closes.
 */
#ifndef KEEL_CORE_WORKER_H
#define KEEL_CORE_WORKER_H

#include "core/admission.h"
#include "core/auto_progress.h"
#include "core/rails.h"
#include "mem/reg.h"
#include "util/clock.h"
#include "util/hash.h"

/* For each direction of a scalable endpoint, and so the most workers of a domain. */
#define KEEL_MAX_CONTEXTS 64

struct keel_domain;

/* The application's regions, as one worker's transfers find them. core/mr*.c own this. */
struct keel_regions {
	struct keel_hash by_desc; /* each a struct keel_region */
	/* Those that peers can reach. Any change empties it, and the next search fills it. */
	struct keel_ranges by_addr;
};

/* Copies and completions that wait for the application's next poll. core/deferred.c owns this. */
struct keel_deferred {
	struct keel_list items;
	size_t bytes; /* of those copies */
	struct keel_task task;
	void (*forget_sink)(struct keel_deferred *deferred, const void *sink); /* may be NULL */
};

/* core/trigger.c owns this. Only the default worker uses it. */
struct keel_triggers {
	struct keel_list waiting, due; /* for their counters; for the task */
	struct keel_hash by_handle;    /* both of those */
	struct keel_task start;
	bool urgent;
};

struct keel_worker {
	struct keel_reactor reactor; /* has the lock */
	struct keel_auto_progress auto_progress;
	struct keel_poller poller;
	struct keel_nic nic;	     /* the domain's own adapter; `rails` has the spares */
	struct keel_reg_ctx reg_ctx; /* registrations on `nic` */
	struct keel_reg_ctx
		*last_copier; /* core/hmem.c: the last to stand in for another, or NULL */
	struct keel_rails rails;
	struct keel_admission admission;
	struct keel_regions regions;
	struct keel_hash grants; /* core/grant.h */
	struct keel_deferred deferred;
	struct keel_triggers triggers;
	bool manual_progress;
	struct fi_keel_domain_totals totals;   /* but for what each keel_reg_ctx counts itself */
	struct keel_adapter_observer observer; /* of `nic` */
	struct keel_list endpoints;	       /* those that are enabled */
	struct keel_domain *domain;
	unsigned int index;
	struct keel_worker *_Atomic next; /* set once, under the default worker's lock */
};

/* Callers of these three hold no worker's lock. The first opens the default one. */
int keel_workers_open(struct keel_domain *domain, const char *device);
void keel_workers_close(struct keel_domain *domain);

/* Opens the worker with this index, unless that was done before. */
int keel_workers_get(struct keel_domain *domain, unsigned int index, struct keel_worker **worker);

static inline struct keel_auto_progress *keel_auto_progress_of(struct keel_poller *poller)
{
	return &keel_container_of(poller, struct keel_worker, poller)->auto_progress;
}

/* Around a data-path call, which the threading model covers. */
static inline void keel_worker_lock(struct keel_worker *worker)
{
	keel_lock_fast(&worker->reactor.lock);
}

static inline void keel_worker_unlock(struct keel_worker *worker)
{
	keel_unlock_fast(&worker->reactor.lock);
}

/* Around a control call, which any thread may make at any time. */
static inline void keel_worker_lock_slow(struct keel_worker *worker)
{
	keel_lock_slow(&worker->reactor.lock);
}

static inline void keel_worker_unlock_slow(struct keel_worker *worker)
{
	keel_unlock_slow(&worker->reactor.lock);
}

/* For a CQ or a counter that is closed, with no lock held. */
static inline void keel_worker_forget_sink(struct keel_worker *worker, const void *sink)
{
	keel_worker_lock_slow(worker);
	if (worker->deferred.forget_sink)
		worker->deferred.forget_sink(&worker->deferred, sink);
	keel_worker_unlock_slow(worker);
}

/* One poll on the application's behalf. The caller holds the lock. */
static inline void keel_worker_progress(struct keel_worker *worker)
{
	keel_auto_progress_note_poll(&worker->auto_progress);
	keel_poller_poll(&worker->poller);
}

/* The same within a call that posts work, which is no answer to a wait descriptor. */
static inline void keel_worker_make_room(struct keel_worker *worker)
{
	keel_auto_progress_ignore_wakeup(&worker->auto_progress);
	keel_worker_progress(worker);
}

/*
 * Under keel_worker_lock_slow(): unlocks for the control thread, then drains the CQs. The pause is
 * brief, and longer for a caller that has already `waited` long.
 */
static inline void keel_worker_pause(struct keel_worker *worker, uint64_t waited)
{
	const uint64_t shortest = KEEL_MILLISECOND / 4, longest = 10 * KEEL_MILLISECOND;

	keel_worker_unlock_slow(worker);
	keel_sleep(keel_min(shortest + waited / 64, longest));
	keel_worker_lock_slow(worker);
	keel_poller_drain(&worker->poller);
}

#endif
