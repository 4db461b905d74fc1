/* SPDX-License-Identifier: BSD-2-Clause */
/* The domain: one adapter, any spare adapters, and one lock for all that is opened on them. */
#ifndef KEEL_CORE_DOMAIN_H
#define KEEL_CORE_DOMAIN_H

#include <rdma/fi_domain.h>

#include "core/admission.h"
#include "core/auto_progress.h"
#include "core/fabric.h"
#include "core/rails.h"
#include "mem/mw_bind.h"
#include "mem/reg.h"
#include "util/clock.h"
#include "util/hash.h"
#include "util/settings.h"

struct keel_eq;

/* The application's regions. core/mr.c owns this. */
struct keel_regions {
	struct keel_hash by_desc; /* each a struct keel_region */
	struct keel_hash by_id;	  /* those that peers can name by key */
	uint32_t last_id;
	/* Those again, by address. Any change empties it, and the next search fills it. */
	struct keel_ranges by_addr;
};

/* Copies and completions that wait for the application's next poll. core/deferred.c owns this. */
struct keel_deferred {
	struct keel_list items;
	size_t bytes; /* of those copies */
	struct keel_task task;
	void (*forget_sink)(struct keel_deferred *deferred, const void *sink); /* may be NULL */
};

struct keel_domain {
	struct fid_domain fid;
	struct keel_reactor reactor; /* has the domain's lock */
	struct keel_auto_progress auto_progress;
	struct keel_poller poller;
	struct keel_nic nic;	     /* its own adapter; `rails` has the spares */
	struct keel_reg_ctx reg_ctx; /* registrations on `nic` */
	struct keel_mw_bind mw_bind;
	struct keel_rails rails;
	struct keel_admission admission;
	struct keel_regions regions;
	struct keel_deferred deferred;
	bool manual_progress;
	struct fi_keel_domain_totals totals; /* but for what each keel_reg_ctx counts itself */
	/* Of the info that it was opened with, or NULL; for atomics and shared receive contexts. */
	const struct keel_kind *kind;
	struct keel_settings settings;
	struct keel_adapter_observer observer; /* of `nic` */
	struct keel_list endpoints;	       /* those that are enabled */
	struct keel_fabric *fabric;
	struct keel_eq *eq;   /* for endpoints that are bound to none */
	union keel_addr addr; /* for endpoints whose info names no host */
	bool on_raw_packets;  /* its name ends in KEEL_RAW_DOMAIN_SUFFIX */
	atomic_int users;     /* objects that are open on it */
};

int keel_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		     void *context);

/* NULL unless `fid` is a domain of keel's. */
const union keel_addr *keel_domain_addr(const struct fid_domain *fid);
/* Whether `fid` is a domain of keel's, and the one that an info with this name opens. */
bool keel_domain_has_name(const struct fid_domain *fid, const char *name);

static inline struct keel_domain *keel_domain_of(struct fid_domain *fid)
{
	return keel_container_of(fid, struct keel_domain, fid);
}

static inline struct keel_auto_progress *keel_auto_progress_of(struct keel_poller *poller)
{
	return &keel_container_of(poller, struct keel_domain, poller)->auto_progress;
}

/* Around a data-path call, which the threading model covers. */
static inline void keel_domain_lock(struct keel_domain *domain)
{
	keel_lock_fast(&domain->reactor.lock);
}

static inline void keel_domain_unlock(struct keel_domain *domain)
{
	keel_unlock_fast(&domain->reactor.lock);
}

/* Around a control call, which any thread may make at any time. */
static inline void keel_domain_lock_slow(struct keel_domain *domain)
{
	keel_lock_slow(&domain->reactor.lock);
}

static inline void keel_domain_unlock_slow(struct keel_domain *domain)
{
	keel_unlock_slow(&domain->reactor.lock);
}

/* For a CQ or a counter that is closed, with no lock held. */
static inline void keel_domain_forget_sink(struct keel_domain *domain, const void *sink)
{
	keel_domain_lock_slow(domain);
	if (domain->deferred.forget_sink)
		domain->deferred.forget_sink(&domain->deferred, sink);
	keel_domain_unlock_slow(domain);
}

/* One poll on the application's behalf. The caller holds the lock. */
static inline void keel_domain_progress(struct keel_domain *domain)
{
	keel_auto_progress_note_poll(&domain->auto_progress);
	keel_poller_poll(&domain->poller);
}

/* The same within a call that posts work, which is no answer to a wait descriptor. */
static inline void keel_domain_make_room(struct keel_domain *domain)
{
	keel_auto_progress_ignore_wakeup(&domain->auto_progress);
	keel_domain_progress(domain);
}

/*
 * Under keel_domain_lock_slow(): unlocks for the control thread, then drains the CQs. The pause is
 * brief, and longer for a caller that has already `waited` long.
 */
static inline void keel_domain_pause(struct keel_domain *domain, uint64_t waited)
{
	const uint64_t shortest = KEEL_MILLISECOND / 4, longest = 10 * KEEL_MILLISECOND;

	keel_domain_unlock_slow(domain);
	keel_sleep(keel_min(shortest + waited / 64, longest));
	keel_domain_lock_slow(domain);
	keel_poller_drain(&domain->poller);
}

#endif
