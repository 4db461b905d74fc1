/* SPDX-License-Identifier: BSD-2-Clause */
/* The domain: one adapter, its workers, and what they share. */
#ifndef KEEL_CORE_DOMAIN_H
#define KEEL_CORE_DOMAIN_H

#include <rdma/fi_domain.h>

#include "core/fabric.h"
#include "core/keys.h"
#include "core/worker.h"
#include "mem/mw_bind.h"
#include "util/lines.h"
#include "util/settings.h"

struct keel_eq;

struct keel_domain {
	struct fid_domain fid;
	struct keel_worker worker; /* the default one, and the first of the list */

	/* Every worker reads the rest, so it shares no cache line with what the first writes. */
	alignas(KEEL_CACHE_LINE) struct keel_settings settings;
	struct keel_keys keys; /* changed under all the locks, and so read under any */
	/* Of the info that it was opened with, or NULL; for atomics and shared receive contexts. */
	const struct keel_kind *kind;
	struct keel_fabric *fabric;
	struct keel_eq *eq;   /* for endpoints that are bound to none */
	union keel_addr addr; /* for endpoints whose info names no host */
	bool on_raw_packets;  /* its name ends in KEEL_RAW_DOMAIN_SUFFIX */
	bool is_serialised;   /* FI_THREAD_DOMAIN */
	bool automatic_progress;
	bool has_hmem; /* FI_HMEM */

	alignas(KEEL_CACHE_LINE) atomic_int users; /* objects that are open on it */
	pthread_mutex_t workers_lock;		   /* for adding one */
	pthread_mutex_t rail_mrs_lock; /* any worker may register a region on a spare adapter */
	struct keel_mw_bind mw_bind;
	struct keel_list stats_node; /* core/stats.c owns this */
};

#define keel_workers_for_each(each, domain) \
	for (struct keel_worker * (each) = &(domain)->worker; (each); (each) = (each)->next)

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

/* Whether the caller's structs have the fields of this API version. */
static inline bool keel_domain_has_api(const struct keel_domain *domain, uint32_t version)
{
	return domain->fabric->fid.api_version >= version;
}

/* Around a change to what every worker reads: an AV, or the regions. */
static inline void keel_domain_lock_all(struct keel_domain *domain)
{
	keel_workers_for_each(worker, domain)
		keel_worker_lock_slow(worker);
}

/* The default worker comes last, as its lock keeps the list from growing. */
static inline void keel_domain_unlock_all(struct keel_domain *domain)
{
	for (struct keel_worker *worker = domain->worker.next; worker; worker = worker->next)
		keel_worker_unlock_slow(worker);
	keel_worker_unlock_slow(&domain->worker);
}

#endif
